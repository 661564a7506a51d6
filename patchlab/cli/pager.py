"""Showing a patch on a terminal: coloured, paged, and with control codes made visible."""

import os
import sys
from collections.abc import Iterator
from typing import IO

import click

from patchlab.api.text import escaped
from patchlab.cli.output import colours

_COLOURS = {"diff ": "yellow", "+++ ": "yellow", "--- ": "yellow", "@@": "cyan", "+": "green", "-": "red"}


def colour_of(line: str) -> str | None:
    return next((colour for start, colour in _COLOURS.items() if line.startswith(start)), None)


def page_patch(patch: IO[bytes]) -> None:
    coloured = colours(sys.stdout)

    def lines() -> Iterator[str]:
        for raw in patch:
            line = escaped(raw.decode(errors="surrogateescape").removesuffix("\n"), keep="\t")
            colour = colour_of(line)
            yield (click.style(line, fg=colour) if colour and coloured else line) + "\n"

    os.environ.setdefault("LESS", "FRX")  # As git does: a short patch is simply printed.
    click.echo_via_pager(lines(), color=coloured)
