"""A file's hunks as the rows of a table, unified or side by side, a portion at a time."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from patchlab.api import views
from patchlab.api.review import ReviewedFile
from patchlab.web.highlighting import highlighted

PORTION = 400  # Rows.

_HEADING = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_KINDS: dict[str, Literal["same", "removed", "added"]] = {" ": "same", "-": "removed", "+": "added"}


@dataclass(slots=True)
class Line:
    kind: Literal["same", "removed", "added"]
    old: int | None
    new: int | None
    text: str
    counterpart: str | None = None  # The line that it replaces, or is replaced by.
    lacks_newline: bool = False
    html: str = ""


@dataclass(frozen=True, slots=True)
class Heading:
    text: str
    hunk: str | None  # Its id, if it can be chosen apart from the rest of the file.


Row = Heading | tuple[Line | None, ...]  # One line, or two side by side.


@dataclass(frozen=True)
class Portion:
    file: ReviewedFile
    hunks: Sequence[views.Hunk]
    start: int
    rows: list[Row]
    next: int | None  # Where the next portion starts.


def portion_of(file: ReviewedFile, hunks: Sequence[views.Hunk], start: int, *, split: bool) -> Portion:
    rows = [*itertools.islice(_rows(hunks, split=split), start, start + PORTION + 1)]
    for _, group in itertools.groupby(rows[:PORTION], type):
        shown = [row for row in group if isinstance(row, tuple)]
        _highlight(file.path, [line for row in shown if (line := row[0]) and line.kind != "added"])
        _highlight(file.path, [line for row in shown if (line := row[-1]) and line.kind != "removed"])
    return Portion(file, hunks, start, rows[:PORTION], start + PORTION if rows[PORTION:] else None)


def _highlight(path: str, side: Sequence[Line]) -> None:
    for line, html in zip(side, highlighted(path, [(one.text, one.counterpart) for one in side]), strict=True):
        line.html = html


def _rows(hunks: Sequence[views.Hunk], *, split: bool) -> Iterator[Row]:
    for hunk in hunks:
        own_id = hunk.id if len(hunks) > 1 else None
        if hunk.kind == "mode":
            yield Heading(f"The mode changes from {hunk.old_mode} to {hunk.new_mode}", own_id)
        for text in filter(None, re.split(r"(?m)^(?=@@)", hunk.text or "")):
            heading, *body = text.removesuffix("\n").split("\n")
            yield Heading(heading, own_id)
            for is_same, group in itertools.groupby(_lines(heading, body), lambda line: line.kind == "same"):
                if is_same:
                    yield from ((line, line) if split else (line,) for line in group)
                else:
                    yield from _changed_rows([*group], split=split)


def _lines(heading: str, body: Sequence[str]) -> Iterator[Line]:
    match = _HEADING.match(heading)
    assert match
    old, new = itertools.count(int(match[1])), itertools.count(int(match[2]))
    for text, following in itertools.zip_longest(body, body[1:], fillvalue=""):
        if kind := _KINDS.get(text[:1]):  # The others say that the line before them has no newline.
            numbers = (None if kind == "added" else next(old), None if kind == "removed" else next(new))
            yield Line(kind, *numbers, text[1:], lacks_newline=following.startswith("\\"))


def _changed_rows(lines: Sequence[Line], *, split: bool) -> Iterator[Row]:
    removed, added = ([one for one in lines if one.kind == kind] for kind in ("removed", "added"))
    if len(removed) == len(added):
        for old, new in zip(removed, added, strict=True):
            old.counterpart, new.counterpart = new.text, old.text
    return itertools.zip_longest(removed, added) if split else ((one,) for one in lines)
