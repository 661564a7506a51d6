"""What a route is given, and the ways in which it can answer."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from patchlab import events
from patchlab.api.client import Patchlab
from patchlab.api.lab import Lab
from patchlab.api.review import Review
from patchlab.errors import PatchlabError, UsageError, explained
from patchlab.web.operations import Done, Operation, Operations, Outcome
from patchlab.web.rendering import render
from patchlab.web.screens import Screens

_QUICK_SECONDS = 0.8  # What ends within this time shows no progress.


@dataclass(frozen=True)
class Site:
    """What a server holds between requests."""

    scratch: Path
    operations: Operations = field(default_factory=Operations)
    screens: Screens = field(default_factory=Screens)
    reviews: deque[Review] = field(default_factory=lambda: deque(maxlen=8))  # The latest that were opened.


class Call:
    def __init__(self, request: Request, body: bytes) -> None:
        self.request = request
        self.site: Site = request.app.state.site
        self._fields = QueryParams(body) if request.method == "POST" else request.query_params
        self._warnings: list[str] = []
        self.client = Patchlab(on_event=self._note, interactive=True)

    @cached_property
    def lab(self) -> Lab:
        return self.client.lab(self.request.path_params["lab"])

    def text(self, name: str) -> str:
        return self._fields.get(name, "")

    def word(self, name: str) -> str | None:
        return self.text(name).strip() or None

    def lines(self, name: str) -> list[str]:
        """Of all the fields with this name, without the empty ones."""
        return [line.strip() for text in self._fields.getlist(name) for line in text.split("\n") if line.strip()]

    def numbers(self, name: str, below: int = 10**9) -> list[int]:
        words = [word for line in self.lines(name) for word in line.split()]
        if wrong := [word for word in words if not (word.isdecimal() and len(word) < 10 and int(word) < below)]:
            raise UsageError(f"'{wrong[0]:.40}' is not a number that `{name}` can have.", "Open the page afresh.")
        return [*map(int, words)]

    def number(self, name: str, below: int = 10**9) -> int | None:
        return next(iter(self.numbers(name, below)), None)

    def required_number(self, name: str, below: int = 10**9) -> int:
        if (number := self.number(name, below)) is None:
            raise UsageError(f"The request lacks `{name}`.", "Open the page afresh.")
        return number

    def page(self, template: str, /, **values: object) -> Response:
        """A whole page. `done` in its address names the operation that has led to it."""
        operation = self.site.operations.find(self.text("done"))
        done = operation.outcome if operation and isinstance(operation.outcome, Done) else None
        warnings = [*(operation.warnings if operation else ()), *self._warnings]
        return self.part(template, done=done, warnings=[*dict.fromkeys(warnings)], **values)

    def part(self, template: str, /, **values: object) -> Response:
        """For the page's script to put in place."""
        return HTMLResponse(render(template, **values))

    def start(self, title: str, work: Callable[[Operation], Outcome]) -> Response:
        return self.follow(self.site.operations.start(title, work))

    def start_in_lab(self, title: str, work: Callable[[Operation, Lab], Outcome]) -> Response:
        lab_id = self.lab.id
        return self.start(title, lambda operation: work(operation, Lab(operation.client, lab_id)))

    def follow(self, operation: Operation) -> Response:
        """The dialog with an operation's progress, question or outcome."""
        has_paused = operation.pause(_QUICK_SECONDS)
        return self.part("dialogs/operation.html", operation=operation, has_paused=has_paused)

    def _note(self, event: events.Event) -> None:
        if isinstance(event, events.Warning):
            self._warnings.append(event.message)


def as_route(method: str, path: str, answer: Callable[[Call], Response]) -> Route:
    def answer_or_explain(call: Call) -> Response:
        try:
            return answer(call)
        except Exception as failure:
            error = explained(failure)
        is_part = "patchlab-part" in call.request.headers
        response = call.part("dialogs/error.html", error=error) if is_part else call.page("error.html", error=error)
        response.status_code = 404 if error.code.startswith("unknown_") else 500 if error.code == "internal" else 400
        return response

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(answer_or_explain, Call(request, await request.body()))

    return Route(path, endpoint, methods=[method])


def no_such_page(_call: Call) -> Response:
    raise PatchlabError("unknown_page", "There is no such page.", "Choose one from the menu.")
