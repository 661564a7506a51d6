"""The line that shows, on a terminal, what is being built and for how long."""

import re
import threading
import time
from typing import TYPE_CHECKING

from patchlab import events
from patchlab.api.text import escaped

if TYPE_CHECKING:
    from rich.live import Live


class ProgressLine:
    def __init__(self) -> None:
        self._live: Live | None = None
        self._lock = threading.RLock()  # Builds run side by side.
        self._steps: dict[str, tuple[str, float]] = {}  # By image: what to call it, and when it began.
        self._output = ""

    def note(self, event: events.Event) -> None:
        """Follow which steps are running. A pull, and a step that fails, have no event for their end."""
        with self._lock:
            steps = {name: step for name, step in self._steps.items() if step[0] != "pull"}
            if isinstance(event, events.BuildOutput):
                self._output = event.line
            elif isinstance(event, events.ImageStarted):
                word = "pull" if event.action == "pull" else re.sub(r".*/|:.*", "", event.name)
                self._steps = steps | {event.name: (word, time.monotonic())}
            elif isinstance(event, events.ImageReady):
                self._steps = {name: step for name, step in steps.items() if name != event.name}
            elif not isinstance(event, events.Info | events.Waiting):
                self._steps = {}

    def text(self) -> str:
        steps = ", ".join(f"{word} {time.monotonic() - began:.0f} s" for word, began in self._steps.values())
        return escaped(f"  {steps} | {self._output}" if steps else f"  {self._output}")

    def show(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        with self._lock:
            if not self._live:
                self._live = Live(
                    console=Console(stderr=True),
                    get_renderable=lambda: Text(self.text(), "dim", no_wrap=True, overflow="ellipsis"),
                    refresh_per_second=4,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._live.start(refresh=True)

    def clear(self) -> None:
        with self._lock:
            if live := self._live:
                self._live = None
                live.stop()

    @property
    def has_steps(self) -> bool:
        return bool(self._steps)
