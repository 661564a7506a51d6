"""What the user has set going from a page. Each runs in a thread, and goes on when the page is left."""

import secrets
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from patchlab import events
from patchlab.api.client import Patchlab
from patchlab.api.jobs import Job
from patchlab.errors import (
    ConsentRequired,
    HostsUnknown,
    Loss,
    PatchlabError,
    TokenConsentRequired,
    UsageError,
    WorkWouldBeLost,
    explained,
)

T = TypeVar("T")
Question = ConsentRequired | HostsUnknown | WorkWouldBeLost
_MOST_KEPT = 100


@dataclass(frozen=True)
class Done:
    """The browser goes to the `url`, and shows the `message` there."""

    message: str
    url: str


@dataclass(frozen=True)
class Dialog:
    """The browser stays where it is, and shows this template."""

    template: str
    values: Mapping[str, object]


Outcome = Done | Dialog


class Operation:
    """As with the command line, the work is begun again after each question that it raises."""

    def __init__(self, title: str, work: Callable[["Operation"], Outcome]) -> None:
        self.id, self.title, self._work = secrets.token_hex(8), title, work
        self.client = Patchlab(on_event=self._note, interactive=True)
        self.outcome: Outcome | None = None
        self.error: PatchlabError | None = None
        self.question: Question | None = None
        self.round = 0  # An answer names it, so that it cannot settle a later question.
        self.accepted_losses: dict[Loss, bool] = {}
        self.is_seen = False  # Whether a page has shown its end.
        self.job: Job[Any] | None = None
        self._lock, self._is_cancelled = threading.Lock(), False
        self._begin()

    @property
    def is_running(self) -> bool:
        return not self._paused.is_set()

    @property
    def progress(self) -> list[str]:
        return [*self._progress]

    def finish(self, job: Job[T]) -> T:
        self.job = job
        if self._is_cancelled:
            job.cancel(stop_tool=False)
        return job.result()

    def pause(self, seconds: float | None) -> bool:
        """Wait until it ends or has a question, and say whether it has."""
        return self._paused.wait(seconds)

    def cancel(self) -> None:
        """A tool that has started goes on."""
        self._is_cancelled = True
        if self.job:
            self.job.cancel(stop_tool=False)

    def answer(self, round_: int, *, yes: bool, hosts: Sequence[str]) -> None:
        with self._lock:
            if round_ != self.round or not (question := self.question):
                return
            goes_on = _settle(question, self.accepted_losses, yes=yes, hosts=hosts)
            self.question = None
            if goes_on:
                self._begin()
            else:
                self.error = PatchlabError("declined", "You said no, so nothing more was done.", "")

    def _begin(self) -> None:
        self.round, self._paused = self.round + 1, threading.Event()
        self.warnings: list[str] = []
        self.last_output = ""
        self._progress: deque[str] = deque(maxlen=200)
        threading.Thread(target=self._run, name="patchlab-operation").start()

    def _run(self) -> None:
        try:
            self.outcome = self._work(self)
        except (ConsentRequired, HostsUnknown, WorkWouldBeLost) as question:
            if isinstance(question, ConsentRequired) and question.strict:
                self.error = question
            else:
                self.question = question
        except Exception as failure:
            self.error = explained(failure)
        self._paused.set()

    def _note(self, event: events.Event) -> None:
        if isinstance(event, events.BuildOutput | events.Output):
            self.last_output = str(event)[-200:].strip() or self.last_output
            return
        self.last_output = ""
        self._progress.append(str(event))
        if isinstance(event, events.Warning):
            self.warnings.append(event.message)


class Operations:
    def __init__(self) -> None:
        self._all: list[Operation] = []
        self._lock = threading.Lock()

    def start(self, title: str, work: Callable[[Operation], Outcome]) -> Operation:
        with self._lock:
            older = [one for one in self._all[:-_MOST_KEPT] if one.is_running]
            self._all = [*older, *self._all[-_MOST_KEPT:], operation := Operation(title, work)]
        return operation

    def find(self, operation_id: str) -> Operation | None:
        return next((one for one in self._all if one.id == operation_id), None)

    def unfinished(self) -> list[Operation]:
        """With those whose end nobody has seen."""
        return [one for one in self._all if one.is_running or one.question or not one.is_seen]

    def end(self) -> None:
        for operation in self._all:
            operation.cancel()
        for operation in self._all:
            operation.pause(None)


def _settle(question: Question, losses: dict[Loss, bool], *, yes: bool, hosts: Sequence[str]) -> bool:
    """Returns whether the work is to be tried again."""
    if isinstance(question, WorkWouldBeLost):
        losses.update(dict.fromkeys(question.losses, yes))
    elif isinstance(question, HostsUnknown):
        if yes:
            _remember_hosts(question, hosts)
    elif yes:
        question.grant()
    elif isinstance(question, TokenConsentRequired):
        question.refuse()
    elif question.optional:
        question.decline()
    return yes or (isinstance(question, ConsentRequired) and question.optional)


def _remember_hosts(question: HostsUnknown, hosts: Sequence[str]) -> None:
    hint = "Write such as api.example.com, or * for every public host."
    if not hosts:
        raise UsageError("No host was given.", hint)
    try:
        question.remember(hosts)
    except ValueError as error:
        raise UsageError(f"{error}.", hint) from error
