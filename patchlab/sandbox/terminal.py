"""A tool's terminal: what its output says about it, and having it drawn again."""

import os
import re
import termios
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from patchlab.context import Streams
from patchlab.engine.engine import Engine
from patchlab.errors import PatchlabError

DETACHED_SIZE = (40, 120)  # Rows and columns. Podman would leave both at 0.
PASTE_MODE = 2004

_TITLE = re.compile(rb"\x1b\][02];([^\x07\x1b]{0,500})(?:\x07|\x1b\\)")
_MODES = re.compile(rb"\x1b\[\?([0-9;]{1,50})([hl])")
_LONGEST_CODE = 510
# The alternate screen, mouse reports, focus reports and bracketed paste. Detaching turns them off.
_RESTORED_MODES = (1047, 1049, 1000, 1002, 1003, 1006, 1004, PASTE_MODE)
_RESIZE_SECONDS = 0.25  # Two changes of size in a shorter time may reach a tool as none.


def titles_in(output: Iterable[bytes]) -> Iterator[tuple[str, int]]:
    """Each title that the output sets, with the number of bytes up to its end."""
    return ((match[1].decode(errors="replace"), end) for match, end in _matches(_TITLE, output))


def modes_after(output: Iterable[bytes]) -> list[int]:
    """Which of the terminal's modes the output leaves turned on."""
    is_on: dict[int, bool] = {}
    for match, _ in _matches(_MODES, output):
        numbers = (int(word) for word in match[1].split(b";") if word)
        is_on |= {number: match[2] == b"h" for number in numbers if number in _RESTORED_MODES}
    return [number for number in _RESTORED_MODES if is_on.get(number)]


def _matches(pattern: re.Pattern[bytes], output: Iterable[bytes]) -> Iterator[tuple[re.Match[bytes], int]]:
    """A code may be split among pieces."""
    rest, total = b"", 0
    for piece in output:
        text, used, total = rest + piece, 0, total + len(piece)
        for match in pattern.finditer(text):
            used = match.end()
            yield match, total - len(text) + used
        rest = text[used:][-_LONGEST_CODE:]


@contextmanager
def redrawing(engine: Engine, container: str, streams: Streams) -> Iterator[None]:
    """For a block that attaches. A tool draws its whole screen when the size changes, so this changes it and back."""
    over, writing = threading.Event(), threading.Lock()

    def redraw() -> None:
        with suppress(PatchlabError, OSError, termios.error):
            modes = modes_after(engine.containers.output(container))
            # Podman makes the terminal raw just before it connects.
            while termios.tcgetattr(streams.stdin)[3] & termios.ICANON:
                if over.wait(0.02):
                    return
            with writing:
                if not over.is_set():
                    os.write(streams.stdout, b"".join(b"\x1b[?%dh" % mode for mode in modes))
            for narrower in (1, 0):
                over.wait(_RESIZE_SECONDS)
                columns, rows = os.get_terminal_size(streams.stdin)
                if columns > 1:
                    engine.containers.resize(container, rows, columns - narrower)

    threading.Thread(target=redraw, daemon=True).start()
    try:
        yield
    finally:
        with writing:
            over.set()
