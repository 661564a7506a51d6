"""Showing how a `bench` command is getting on."""

import logging
import time

from patchlab.cli.output import filter_log, is_verbose, say

_ROUTINE = ("Using cached", "Image built", "Installing changed")


class Progress:
    """A line for each piece of work. What every sandbox would say again is said once."""

    def __init__(self) -> None:
        self._started, self._said = time.monotonic(), set[str]()
        filter_log(self._is_news)

    def _is_news(self, record: logging.LogRecord) -> bool:
        text = record.getMessage().partition(" Log: ")[0]  # That file goes with its scratch folder.
        record.msg, record.args = text, ()
        if is_verbose() or record.name == "patchlab.progress":
            return True
        known = text in self._said or text.startswith(_ROUTINE)
        self._said.add(text)
        return not known

    def __call__(self, done: int, total: int, name: str, good: bool, line: str) -> None:
        place = f"[{done:>{len(str(total))}}/{total}, {duration(time.monotonic() - self._started)}]"
        say(f"{place} {name}  {line[:300]}", "green" if good else None)


def duration(seconds: float) -> str:
    minutes = int(seconds // 60)
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}:{int(seconds % 60):02}"
