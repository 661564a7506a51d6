"""The table of labs that `list` and `wait` print."""

import shutil
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from patchlab.api import views
from patchlab.api.text import escaped
from patchlab.cli.output import answer_table, say
from patchlab.cli.refusals import describe_refusals
from patchlab.errors import counted

_TASK_LENGTH = 72


def show_labs(labs: Sequence[views.LabSummary]) -> None:
    """A terminal gets what fits on a line. A pipe gets every column."""
    if sys.stdout.isatty():
        _show_briefly(labs)
    else:
        answer_table([], [_whole_row(lab) for lab in labs])
    sys.stdout.flush()
    for line in (line for lab in labs for line in describe_refusals(lab)):
        say(line, None if line.startswith(" ") else "yellow")


def change_text(lab: views.LabSummary) -> str:
    if not (change := lab.change):
        return "?"
    return f"{counted(change.files, 'file')} +{change.added} -{change.removed}" if change.files else "-"


def task_text(lab: views.LabSummary, length: int) -> str:
    line = escaped((lab.task or "").strip().partition("\n")[0][: length + 1].rstrip())
    return line if len(line) <= length else f"{line[: length - 3]}..."


def _whole_row(lab: views.LabSummary) -> list[str]:
    created = datetime.fromisoformat(lab.created).astimezone().strftime("%Y-%m-%d %H:%M")
    return [
        *(lab.id, lab.name or "-", lab.state, lab.work, lab.tool, created, " ".join(lab.roots)),
        *(lab.activity or "-", lab.base_branch or "-", change_text(lab), task_text(lab, _TASK_LENGTH) or "-"),
    ]


def _show_briefly(labs: Sequence[views.LabSummary]) -> None:
    table: dict[str, list[str]] = {
        "ID": [lab.id for lab in labs],
        "NAME": [lab.name or "-" for lab in labs],
        "STATUS": [lab.progress for lab in labs],
        "WORK": [lab.work for lab in labs],
        "CHANGE": [change_text(lab) for lab in labs],
        "TOOL": [lab.tool for lab in labs],
        "BASE": [lab.base_branch or "-" for lab in labs],
    }
    if not all(lab.is_here for lab in labs):
        table["REPOSITORY"] = [",".join(Path(root).name for root in lab.roots) for lab in labs]
    used = sum(max(len(heading), *(len(cell) for cell in cells)) + 2 for heading, cells in table.items())
    room = max(20, shutil.get_terminal_size().columns - used)
    table["TASK"] = [task_text(lab, room) or "-" for lab in labs]
    answer_table([*table], [*zip(*table.values(), strict=True)])
