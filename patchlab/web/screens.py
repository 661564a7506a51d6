"""What a lab's tool has printed, as a terminal would show it. Tools that fill the screen draw it piece by piece."""

import itertools
import re
import threading
import time
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress

import pyte
from pyte.screens import Char

from patchlab.api.lab import Lab
from patchlab.api.page_parts import DETACHED_SIZE
from patchlab.errors import PatchlabError

Line = list[tuple[str, str]]  # Each piece's classes, and its text.

_EARLIER_LINES = 500
_PENDING_BYTES = 2**17  # Drawing is slow, so a flood is cut to its end.
_UNWATCHED_SECONDS = 120
_COLOURS = ("red", "green", "brown", "blue", "magenta", "cyan")
_CODE = re.compile(rb"(\x1b\[[0-9;?]*[a-zA-Z@`])")
# Keyboard protocols and questions to the terminal, which pyte would print or fail on.
_UNKNOWN_CODES = re.compile(
    rb"\x1b\[(?:[<=>][0-9;]*[a-zA-Z]|\?[0-9;$]*[a-gi-km-zA-Z]|[0-9;]*:[0-9;:]*m)|\x1b[P_][^\x1b]*\x1b\\"
)


class _Terminal(pyte.Screen):
    def __init__(self) -> None:
        self.earlier: deque[Mapping[int, Char]] = deque(maxlen=_EARLIER_LINES)
        super().__init__(DETACHED_SIZE[1], DETACHED_SIZE[0])

    def index(self) -> None:
        if self.cursor.y == (self.margins.bottom if self.margins else self.lines - 1):
            self.earlier.append(self.buffer[self.margins.top if self.margins else 0])
        super().index()

    def linefeed(self) -> None:
        """A tool without a terminal prints no carriage return."""
        self.index()
        self.carriage_return()


class Screen:
    """A thread collects the output, and it is drawn only when somebody looks."""

    def __init__(self, output: Iterable[bytes]) -> None:
        self._terminal, self._pending, self._lock = _Terminal(), bytearray(), threading.Lock()
        self._stream, self._lines = pyte.ByteStream(self._terminal), list[Line]()
        self._looked = time.monotonic()
        self._thread = threading.Thread(target=self._collect, args=(output,), daemon=True)
        self._thread.start()
        self._thread.join(0.3)

    @property
    def is_following(self) -> bool:
        return self._thread.is_alive()

    @property
    def is_watched(self) -> bool:
        return time.monotonic() - self._looked < _UNWATCHED_SECONDS

    def lines(self) -> list[Line]:
        with self._lock:
            self._looked = time.monotonic()
            if self._pending:
                for piece in _CODE.split(_UNKNOWN_CODES.sub(b"", self._pending)):
                    with suppress(Exception):  # The codes are the sandbox's, and pyte fails on some.
                        self._stream.feed(piece)
                self._pending.clear()
                terminal = self._terminal
                self._lines = [*map(_line, [*terminal.earlier, *(terminal.buffer[n] for n in range(terminal.lines))])]
                while self._lines and not self._lines[-1]:
                    self._lines.pop()
            return self._lines

    def _collect(self, output: Iterable[bytes]) -> None:
        with suppress(PatchlabError, OSError):  # The lab's page says what has become of it.
            for piece in output:
                if not self.is_watched:
                    return
                with self._lock:
                    self._pending += piece
                    del self._pending[:-_PENDING_BYTES]


class Screens:
    def __init__(self) -> None:
        self._screens: dict[tuple[object, ...], Screen] = {}

    def lines(self, lab: Lab, session: int | None) -> list[Line]:
        details = lab.inspect(fetch=False)
        is_live = details.status == "running" and session is None
        key = (lab.id, session, details.container, None if is_live else details.updated)
        self._screens = screens = {name: one for name, one in [*self._screens.items()] if one.is_watched}
        if key not in screens or (is_live and not screens[key].is_following):
            screens[key] = Screen(lab.logs(session=session, follow=is_live))
        return screens[key].lines()


def _line(cells: Mapping[int, Char]) -> Line:
    used = max((column + 1 for column, cell in cells.items() if cell.data != " " or cell.reverse), default=0)
    groups = itertools.groupby((cells[column] for column in range(used)), _classes)
    return [(classes, "".join(cell.data for cell in group)) for classes, group in groups]


def _classes(cell: Char) -> str:
    colour = cell.fg.removeprefix("bright")
    return " ".join([colour] * (colour in _COLOURS) + ["bold"] * cell.bold + ["reverse"] * cell.reverse)
