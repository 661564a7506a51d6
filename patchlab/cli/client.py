"""The commands' way into the API: a client whose events are shown, and waiting for its jobs."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from patchlab import Job, Patchlab, Streams, events
from patchlab.cli.main import Terminated
from patchlab.cli.output import colours, is_verbose, progress_line, say

T = TypeVar("T")


class EventPrinter:
    """It shows events on stderr."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shown: list[events.Event] = []
        self._repeating: list[events.Event] = []

    def __call__(self, event: events.Event) -> None:
        with self._lock:
            progress_line.note(event)
            self._print(event)
            is_busy = progress_line.has_steps or isinstance(event, events.BuildOutput)
            if is_busy and colours(sys.stderr) and not is_verbose():
                progress_line.show()

    def _print(self, event: events.Event) -> None:
        if isinstance(event, events.BuildOutput):
            if is_verbose():
                say(f"  {event.line[:200]}")
        elif _is_cached_image(event) and any(map(_is_cached_image, self._shown)) and not is_verbose():
            pass
        elif event in self._repeating:
            self._repeating.remove(event)
        elif not isinstance(event, events.SessionEnded):
            self._shown.append(event)
            say(str(event), "yellow" if isinstance(event, events.Warning) else None)

    def expect_repeats(self) -> None:
        """A call that starts again after a question would say the same things again."""
        self._repeating = [*self._shown]


def _is_cached_image(event: events.Event) -> bool:
    """Only the first of these is shown."""
    return isinstance(event, events.ImageReady) and event.cached


show_event = EventPrinter()


def client(*, to_stderr: bool = False, on_event: Callable[[events.Event], None] = show_event) -> Patchlab:
    """`to_stderr` sends what a sandbox prints there, which leaves stdout to the answer."""
    return Patchlab(on_event=on_event, streams=Streams.inherited(to_stderr=to_stderr), interactive=True)


def finish(job: Job[T]) -> T:
    """Wait for a job. Ctrl-C cancels it. So do SIGTERM and SIGHUP, but those leave a lab's tool running."""
    try:
        return job.result()
    except KeyboardInterrupt:
        job.cancel()
        return job.result()
    except Terminated:
        job.cancel(stop_tool=False)
        with suppress(Exception):
            job.result()
        raise
    finally:
        progress_line.clear()
