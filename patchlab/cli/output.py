"""Everything that is printed. Text from a sandbox or a repository never reaches a terminal as control codes."""

import json
import os
import sys
from collections.abc import Sequence
from typing import IO

import click

from patchlab.api.text import escaped, is_enabled
from patchlab.api.views import to_json
from patchlab.cli.progress import ProgressLine
from patchlab.errors import PatchlabError


def colours(stream: IO[str]) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(text: str = "", colour: str | None = None, *, bold: bool = False, keep: str = "") -> None:
    """One line on stderr. `keep` has the control characters that are not escaped."""
    progress_line.clear()
    _write(sys.stderr, text, colour, bold, keep)


def answer(text: str, colour: str | None = None) -> None:
    """One line on stdout."""
    _write(sys.stdout, text, colour, False)


def _write(stream: IO[str], text: str, colour: str | None, bold: bool, keep: str = "") -> None:
    line = escaped(text, keep)
    if (colour or bold) and colours(stream):
        line = click.style(line, fg=colour, bold=bold or None)
    stream.write(line + "\n")


def answer_json(value: object) -> None:
    json.dump(to_json(value), sys.stdout, indent=2)
    sys.stdout.write("\n")


def answer_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """A terminal gets headings, and a last column that fits its width. A pipe gets nothing but rows."""
    cells = [[escaped(cell) for cell in row] for row in rows]
    if sys.stdout.isatty():
        from rich.console import Console
        from rich.table import Column, Table

        console = Console(markup=False, emoji=False, highlight=False)
        columns = [Column(heading, no_wrap=True) for heading in headings[:-1]]
        table = Table(*columns, Column(headings[-1], overflow="fold"), box=None, pad_edge=False, header_style="")
        for row in cells:
            table.add_row(*row)
        needed = sum(max(map(len, column)) + 2 for column in [*zip(headings, *cells, strict=True)][:-1])
        console.width = max(console.width, needed + 20)  # No id or name is ever cut short.
        console.print(table)
        return
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        answer("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def show_error(error: PatchlabError, *, as_json: bool) -> None:
    for line in error.details.splitlines():
        say(f"  | {line}")
    say(f"Error: {error.message}", "red")
    say(error.hint)
    if as_json:
        answer_json(error_json(error))


def error_json(error: PatchlabError) -> dict[str, object]:
    details = {"details": error.details} if error.details else {}
    return {"error": {"code": error.code, "message": error.message, "hint": error.hint, **details}}


class _DebugLog:
    """`logging` is slow to load, and `list` does without it."""

    is_on = False

    def write(self, text: str) -> None:
        for line in text.removesuffix("\n").split("\n"):
            say(f"patchlab[verbose]: {line}")


progress_line, _debug_log = ProgressLine(), _DebugLog()


def start_logging(verbose: bool) -> None:
    if not _debug_log.is_on and (verbose or is_enabled(os.environ, "PATCHLAB_VERBOSE")):
        import logging

        _debug_log.is_on = True
        logging.getLogger("patchlab").setLevel(logging.DEBUG)
        logging.getLogger("patchlab").addHandler(logging.StreamHandler(_debug_log))


def is_verbose() -> bool:
    return _debug_log.is_on
