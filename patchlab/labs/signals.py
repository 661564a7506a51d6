"""From a tool's hooks and titles to its activity. Both come from the sandbox, so only fixed words leave here."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager

from patchlab.records.activity import Activity
from patchlab.records.lab import Signals

SETTLE_SECONDS = 0.5  # A shorter pause is no end of a turn. Tools make those between steps.
LONG_AGO = -math.inf

_WORDS: dict[str, Activity] = {"ready": "idle", "working": "working", "waiting": "waiting", "idle": "idle"}


class Tracker:
    """Hooks miss an interruption and a dialog's answer, which titles show. But a user's settings can change titles."""

    def __init__(self, signals: Signals) -> None:
        self._patterns = {_WORDS[word]: re.compile(pattern) for word, pattern in signals.titles.items()}
        self._hook: Activity | None = None
        self._title: Activity | None = None
        self._titles_work = False
        self._last_worked = LONG_AGO
        self.has_ended = False
        self.is_starting = signals.has_hooks  # A title may show a tool's start as work.

    def hear(self, word: str, now: float) -> None:
        with self._changing(now):
            self._hook = _WORDS.get(word, self._hook)
            self.has_ended = word == "ended"
            self.is_starting &= word not in ("working", "waiting", "idle")

    def see(self, title: str, now: float) -> None:
        with self._changing(now):
            self._title = next((name for name, one in self._patterns.items() if one.search(title)), self._title)
            self._titles_work |= self._title == "working"

    def activity(self, now: float) -> Activity | None:
        if self.has_ended:
            return None
        return "working" if now < self._last_worked + SETTLE_SECONDS else self._present()

    def _present(self) -> Activity | None:
        if not self._titles_work:
            return self._hook or self._title
        if (self._title, self._hook) == ("idle", "waiting") and "waiting" not in self._patterns:
            return "waiting"
        return self._title

    @contextmanager
    def _changing(self, now: float) -> Iterator[None]:
        before = self._present()
        yield
        if "working" in (before, self._present()):
            self._last_worked = max(self._last_worked, now)
