"""Writing down each test's result as it comes, and cutting short what hangs."""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# Taken out of the environment, so that what the tests start is left alone.
SETTINGS = {
    name: os.environ.pop(f"PATCHLAB_{name.upper()}", "")
    for name in ("results", "whole", "hang_after", "mode", "folder")
}
os.environ["PYTEST_PLUGINS"] = os.environ.get("PYTEST_PLUGINS", "").rpartition(",")[0]
HANG_AFTER = float(SETTINGS["hang_after"] or 0)
LOADING = 3 * HANG_AFTER

# Saved now, since tests may mock them.
_results = os.open(SETTINGS["results"] or os.devnull, os.O_WRONLY | os.O_APPEND)
_write, _encode = os.write, json.dumps
hangs: list[FrameType | None] = []


class Hung(BaseException):
    pass


def write(**facts: object) -> None:
    _write(_results, _encode(facts).encode() + b"\n")


def _on_alarm(number: int, frame: FrameType | None) -> None:
    hangs.append(frame)
    raise Hung("This seems to hang, so it was cut short. --hang-after gives it longer.")


def arm(seconds: float) -> None:
    """The alarm repeats, in case the code catches every exception."""
    if seconds:
        signal.signal(signal.SIGALRM, _on_alarm)
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)


@contextmanager
def watching(seconds: float) -> Iterator[None]:
    arm(seconds)
    try:
        yield
    finally:
        arm(0)
