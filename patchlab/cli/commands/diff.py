import click

from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer, answer_json, say
from patchlab.cli.summary import MARKS
from patchlab.errors import counted


@patchlab_command()
@lab_argument
@click.option("--stat", is_flag=True, help="Count the lines that were added and removed.")
@click.option("--session", type=int, metavar="N", help="Only what this session did, applied or not.")
@json_option
def command(lab: str | None, stat: bool, session: int | None, as_json: bool) -> None:
    """List the files of LAB's unapplied work, extracted or not: + added, ~ modified, - deleted.
    Paths are as in the workspace. `patchlab patch` shows the changes themselves."""
    changes = client().lab(lab).diff(session=session, stat=stat)
    if as_json:
        answer_json(changes)
        return
    if not changes:
        say("No changes.")
    width = max((len(change.workspace_path) for change in changes if stat), default=0)
    for change in changes:
        mark, colour = MARKS[change.status]
        counts = "" if not stat else "  +{} -{}".format(*change.lines) if change.lines else "  binary"
        answer(f"{mark} {change.workspace_path.ljust(min(width, 80))}{counts}", colour)
    if stat and changes:
        added, removed = (sum(change.lines[side] for change in changes if change.lines) for side in (0, 1))
        answer(
            f"{counted(len(changes), 'file')} changed, {counted(added, 'insertion')}, {counted(removed, 'deletion')}"
        )
