"""A test's old and new text, side by side."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from patchlab.evidence.printable import escaped
from patchlab.evidence.report import ChangedTest


class Row(NamedTuple):
    old: str | None
    new: str | None

    @property
    def mark(self) -> str:
        """The marks of sdiff."""
        return " " if self.old == self.new else "<" if self.new is None else ">" if self.old is None else "|"


def alike(changes: Iterable[ChangedTest]) -> list[list[ChangedTest]]:
    """Group the tests that one edit changed, so that it is shown once."""
    groups = defaultdict(list)
    for one in changes:
        groups[one.old, one.new].append(one)
    return list(groups.values())


def remark(change: ChangedTest) -> str:
    words = [change.kind, *([f"now {change.new_id}"] if change.new_id else [])]
    return ", ".join([*words, "accepted" if change.accepted else "not accepted"])


def rows(change: ChangedTest) -> Iterator[Row]:
    old, new = change.old.splitlines(), change.new.splitlines()
    for _, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes():
        yield from (Row(*pair) for pair in zip_longest(old[start:end], new[new_start:new_end]))


def side_by_side(change: ChangedTest, width: int) -> Iterator[str]:
    """Long lines are folded, since what differs is often at the end."""
    table = [(row.mark, *(escaped((text or "").expandtabs(4)) for text in row)) for row in rows(change)]
    if not table:
        return
    room = max(10, (width - 3) // 2)
    left = min(room, max(3, *(len(old) for _, old, _ in table)))
    for mark, old, new in [(" ", "Old", "New"), *table]:
        for one, other in zip_longest(_folded(old, left), _folded(new, room), fillvalue=""):
            yield f"{one:{left}} {mark} {other}".rstrip()


def _folded(line: str, width: int) -> list[str]:
    return [line[start : start + width] for start in range(0, len(line) or 1, width)]
