"""What the project's code does during a test: the steps from line to line that it takes, and the values it returns."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from types import CodeType, FrameType
from typing import Any

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_ITEMS = 20
_MAX_EVENTS = 5000


def _summary(value: Any, depth: int = 2) -> object:
    """It calls none of the project's methods, and holds no address."""
    kind = type(value)
    if any(kind is one for one in _PLAIN):
        return hex(value) if kind is int else value  # `repr` refuses a very long integer.
    if depth and (kind is list or kind is tuple or kind is dict):
        return tuple(_summary(one, depth - 1) for one in islice(value.items() if kind is dict else value, _ITEMS))
    return kind.__name__


@contextmanager
def observed(path_of: Callable[[CodeType], str]) -> Iterator[set[int]]:
    """Afterwards the set has a checksum of each event. Lines are counted from the first of their function."""
    events: set[tuple[object, ...]] = set()

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        code, last = frame.f_code, 0
        if len(events) > _MAX_EVENTS or not (path := path_of(code)):
            return None

        def on_step(frame: FrameType, event: str, argument: object) -> Any:
            nonlocal last
            if event == "line":
                line = (frame.f_lineno or 0) - code.co_firstlineno
                events.add((path, code.co_name, last, line))
                last = line
            elif event == "return":
                events.add((path, code.co_name, _summary(argument)))
            return on_step

        return on_step

    checksums: set[int] = set()
    sys.settrace(on_call)
    try:
        yield checksums
    finally:
        sys.settrace(None)
    checksums.update(zlib.crc32(ascii(one).encode()) for one in events)
