"""Everything that is printed. Text from a sandbox or a repository never reaches a terminal as control codes."""

import json
import logging
import os
import sys
from collections.abc import Callable, Sequence
from typing import IO

import click

from patchlab.errors import PatchlabError
from patchlab.evidence.printable import escaped

_ERASE_LINE = "\r\x1b[K"


def colours(stream: IO[str]) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(text: str = "", colour: str | None = None, *, bold: bool = False) -> None:
    """One line on stderr."""
    _handler.clear_progress()
    _write(sys.stderr, text, colour, bold)


def answer(text: str, colour: str | None = None) -> None:
    """One line on stdout."""
    _write(sys.stdout, text, colour, False)


def _write(stream: IO[str], text: str, colour: str | None, bold: bool) -> None:
    line = escaped(text)
    if (colour or bold) and colours(stream):
        line = click.style(line, fg=colour, bold=bold or None)
    stream.write(line + "\n")


def answer_json(value: object) -> None:
    sys.stdout.write(json.dumps(value, indent=2) + "\n")


def answer_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The headings appear only on a terminal, so that a pipe gets nothing but rows."""
    cells = [[escaped(cell) for cell in row] for row in [*([headings] if sys.stdout.isatty() else []), *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        answer("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def show_error(error: PatchlabError, *, as_json: bool) -> None:
    for line in error.details.splitlines():
        say(f"  | {line}")
    say(f"Error: {error.message}", "red")
    say(error.hint)
    if as_json:
        details = {"details": error.details} if error.details else {}
        answer_json({"error": {"code": error.code, "message": error.message, "hint": error.hint, **details}})


class _Handler(logging.Handler):
    """On a terminal, each line of a build's progress takes the place of the one before."""

    showing_progress = False

    def emit(self, record: logging.LogRecord) -> None:
        self.clear_progress()
        if record.levelno == logging.DEBUG:
            for line in self.format(record).split("\n"):
                say(f"patchlab[verbose]: {line}")
        elif record.levelno > logging.INFO:
            say(f"Warning: {record.getMessage()}", "yellow")
        elif record.name != "patchlab.progress":
            say(record.getMessage())
        elif colours(sys.stderr) and not is_verbose():
            width = (os.get_terminal_size(2).columns or 80) - 4
            sys.stderr.write(click.style(f"  {escaped(record.getMessage())[:width]}", dim=True))
            sys.stderr.flush()
            self.showing_progress = True
        elif is_verbose() or record.getMessage().startswith("STEP "):
            say(f"  {record.getMessage()[:200]}")

    def clear_progress(self) -> None:
        if self.showing_progress:
            sys.stderr.write(_ERASE_LINE)
            self.showing_progress = False


_handler = _Handler()


def start_logging(verbose: bool) -> None:
    verbose = verbose or os.environ.get("PATCHLAB_VERBOSE", "").lower() not in ("", "0", "false", "off")
    logger = logging.getLogger("patchlab")
    logger.setLevel(logging.DEBUG if verbose or is_verbose() else logging.INFO)
    logger.addHandler(_handler)


def filter_log(test: Callable[[logging.LogRecord], bool]) -> None:
    _handler.addFilter(test)


def is_verbose() -> bool:
    return logging.getLogger("patchlab").level == logging.DEBUG
