"""Asking a call that runs in another thread to end early."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from patchlab.errors import PatchlabError


class Cancelled(BaseException):
    """Unwinds a cancelled call. It is no Exception, so that code which carries on after a failure lets it through."""


class Cancellation:
    """A call checks this only where it would wait long, so its clean-up is never interrupted."""

    def __init__(self) -> None:
        self.stops_tool = True  # False leaves a lab's tool running.
        self._requested = threading.Event()
        self._interrupts: list[Callable[[], object]] = []

    @property
    def requested(self) -> bool:
        return self._requested.is_set()

    def cancel(self, *, stop_tool: bool = True) -> None:
        self.stops_tool = stop_tool
        self._requested.set()
        for interrupt in [*self._interrupts]:
            with suppress(PatchlabError, OSError):
                interrupt()

    def check(self) -> None:
        if self.requested:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        if self._requested.wait(seconds):
            raise Cancelled

    @contextmanager
    def on_cancel(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """For a block that waits on something else. Cancelling calls `interrupt`, which must end that wait."""
        self._interrupts.append(interrupt)
        try:
            if self.requested:
                interrupt()
            yield
        finally:
            self._interrupts.remove(interrupt)
