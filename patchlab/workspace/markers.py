"""Finding the conflict markers that a tool's own merge, rebase or stash has left in files."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from patchlab.workspace.store import Change, Entry, Store, is_file

# The attribute conflict-marker-size can make them longer.
_MARKER = re.compile(rb"(?m)^(?:(<{7,}|>{7,}) .*|(={7,})\r?)$")
_BINARY_WITHIN = 8000  # As far as git looks for a NUL.
_LONGEST_LINE = 4096


def newly_marked(store: Store, changes: Sequence[Change]) -> list[str]:
    """The files that gain a whole set of markers. One that had them before, under any name, gains none."""
    after = _count(store, {change.path: change.new for change in changes})
    if not after:
        return []
    removed = {change.path for change in changes if not change.new}
    before = _count(store, {c.path: c.old for c in changes if c.path in after or c.path in removed})
    moved = sum((sets for path, sets in before.items() if path in removed), Counter[bytes]())
    return [c.path for c in changes if c.path in after and after[c.path] - (before.get(c.path) or moved)]


def _count(store: Store, entries: dict[str, Entry | None]) -> dict[str, Counter[bytes]]:
    files = {path: entry.oid for path, entry in entries.items() if entry and is_file(entry)}
    contents = zip(files, store.contents(list(files.values())), strict=True)
    return {path: sets for path, pieces in contents if (sets := Counter(_sets(pieces)))}


def _sets(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """The closing line of each whole set."""
    start = next(pieces, b"")
    if b"\0" in start[:_BINARY_WITHIN]:
        return
    expected = b""
    for text in _whole_lines(itertools.chain([start], pieces)):
        for found in _MARKER.finditer(text) if expected or b"<<<<<<<" in text else ():
            marker = found[1] or found[2]
            if marker.startswith(b"<"):
                expected = b"=" * len(marker)
            elif marker == expected and marker.startswith(b"="):
                expected = b">" * len(marker)
            elif marker == expected:
                expected = b""
                yield found[0].rstrip()


def _whole_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        text, _, rest = (rest[:_LONGEST_LINE] + piece).rpartition(b"\n")
        yield text
    yield rest
