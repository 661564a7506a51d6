"""Running builds at the same time. They end together: if one fails, or the call is cancelled."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from patchlab import events
from patchlab.cancellation import Cancellation, Cancelled
from patchlab.context import Context

T = TypeVar("T")


class Builds:
    def __init__(self, context: Context, pool: ThreadPoolExecutor) -> None:
        self._context, self._pool = context, pool
        self.cancellation = Cancellation()
        self.failures: list[BaseException] = []  # The first is the cause.

    def start(self, build: Callable[[Context], T], name: str = "") -> Future[T]:
        """The `name` goes before each line of its log."""

        def emit(event: events.Event) -> None:
            is_line = name and isinstance(event, events.BuildOutput)
            self._context.emit(events.BuildOutput(f"{name}: {event}") if is_line else event)

        def run() -> T:
            try:
                with replace(self._context, emit=emit, cancellation=self.cancellation) as own:
                    vars(own)["configuration"] = self._context.configuration  # Reading it again would warn again.
                    result = build(own)
                    self._context.engine.images.use.take_over(own.engine.images.use)
                    return result
            except BaseException as error:
                self.failures += [] if isinstance(error, Cancelled) else [error]
                self.cancellation.cancel()
                raise

        return self._pool.submit(run)


@contextmanager
def side_by_side(context: Context) -> Iterator[Builds]:
    """After the block, every build that it started has succeeded."""
    pool = ThreadPoolExecutor(4)
    builds = Builds(context, pool)
    with context.cancellation.on_cancel(builds.cancellation.cancel):
        try:
            yield builds
            pool.shutdown()
        except BaseException:
            builds.cancellation.cancel()
            pool.shutdown()
            raise
    context.cancellation.check()
    if builds.failures:
        raise builds.failures[0]
