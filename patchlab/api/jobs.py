"""Long operations. Each runs in a thread of its own, which the caller can follow, wait for and cancel."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Generic, TypeVar

from patchlab.api import views
from patchlab.cancellation import Cancelled
from patchlab.context import Context
from patchlab.errors import PatchlabError, explaining_system_errors
from patchlab.events import BuildOutput, Event, Output

T = TypeVar("T")

_MAX_OUTPUT_EVENTS = 2000  # Of up to 8 KiB each.


class JobCancelled(PatchlabError):
    """If a lab's tool had started, it was stopped and its work recorded, and `session` says where."""

    def __init__(self, session: views.Session | None = None) -> None:
        super().__init__("cancelled", "It was cancelled.", "Any work in a sandbox is kept.")
        self.session = session


@contextmanager
def one_call(context: Context) -> Iterator[Context]:
    """Every expected failure leaves as a PatchlabError, and the connection to Podman is closed."""
    try:
        with context, explaining_system_errors():
            yield context
    except Cancelled:
        raise JobCancelled from None


class Job(Generic[T]):
    """It has started by the time you get it. Python does not exit before it has ended."""

    def __init__(self, context: Context, work: Callable[[Context], T]) -> None:
        self._cancellation, self._on_event = context.cancellation, context.emit
        self._changed = threading.Condition()
        self._events: dict[int, Event] = {}  # By number.
        self._output: deque[int] = deque()
        self._count = 0
        self._outcome: tuple[T] | BaseException | None = None
        threading.Thread(target=self._run, args=(replace(context, emit=self._emit), work), name="patchlab-job").start()

    def done(self) -> bool:
        return self._outcome is not None

    def events(self) -> Iterator[Event]:
        """From the first, until the job ends. Of the output that nobody has read yet, only the latest is kept."""
        for number in itertools.count():
            with self._changed:
                while number == self._count and not self.done():
                    self._changed.wait()
                if number == self._count:
                    return
                event = self._events.get(number)
            if event:
                yield event

    def result(self, timeout: float | None = None) -> T:
        """Wait, and return its result or raise its error. A TimeoutError leaves it running."""
        with self._changed:
            self._changed.wait_for(self.done, timeout)
        if self._outcome is None:
            raise TimeoutError(f"The job has not ended after {timeout} s.")
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome[0]

    def cancel(self, *, stop_tool: bool = True) -> None:
        """Ask it to end. `result()` waits for its clean-up, and raises JobCancelled unless it had all but finished.

        With `stop_tool=False`, a tool that has started in a lab goes on running.
        """
        self._cancellation.cancel(stop_tool=stop_tool)

    def _run(self, context: Context, work: Callable[[Context], T]) -> None:
        outcome: tuple[T] | BaseException
        try:
            with one_call(context):
                outcome = (work(context),)
        except BaseException as error:
            outcome = error
        with self._changed:
            self._outcome = outcome
            self._changed.notify_all()

    def _emit(self, event: Event) -> None:
        with self._changed:
            self._events[self._count] = event
            if isinstance(event, Output | BuildOutput):
                self._output.append(self._count)
                if len(self._output) > _MAX_OUTPUT_EVENTS:
                    del self._events[self._output.popleft()]
            self._count += 1
            self._changed.notify_all()
        self._on_event(event)
