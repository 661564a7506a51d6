"""Lists of changed files, in which a rename takes one line."""

from collections.abc import Sequence
from typing import NamedTuple

from patchlab.api import views
from patchlab.cli.output import say

MARKS = {"added": ("+", "green"), "modified": ("~", "yellow"), "deleted": ("-", "red"), "renamed": (">", "cyan")}
_MAX_LISTED = 20


class Row(NamedTuple):
    status: str
    name: str
    lines: tuple[int, int] | None = None


def file_rows(changes: Sequence[views.FileChange], *, in_workspace: bool = False) -> list[Row]:
    names = {(one.repository, one.path): one.workspace_path if in_workspace else one.path for one in changes}
    return [
        _row(
            one.status, names[one.repository, one.path], names.get((one.repository, one.renamed_from or "")), one.lines
        )
        for one in changes
        if not one.renamed_to
    ]


def applied_rows(applied: views.AppliedRepository) -> list[Row]:
    sources, pairs = set(applied.renames.values()), zip(applied.statuses, applied.files, strict=True)
    return [_row(status, path, applied.renames.get(path)) for status, path in pairs if path not in sources]


def show_changes(rows: Sequence[Row]) -> None:
    for row in rows[:_MAX_LISTED]:
        mark, colour = MARKS[row.status]
        say(f"  {mark} {row.name}", colour)
    if len(rows) > _MAX_LISTED:
        say(f"  and {len(rows) - _MAX_LISTED:,} more")


def _row(status: str, name: str, old_name: str | None, lines: tuple[int, int] | None = None) -> Row:
    return Row("renamed", f"{old_name} -> {name}", lines) if old_name else Row(status, name, lines)
