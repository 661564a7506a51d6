import click

from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.changes import MARKS, file_rows
from patchlab.cli.client import client
from patchlab.cli.output import answer, answer_json, say
from patchlab.errors import counted


@patchlab_command()
@lab_argument
@click.option("--stat", is_flag=True, help="Count the lines that were added and removed.")
@click.option("--session", type=int, metavar="N", help="Only what this session did, applied or not.")
@click.option("--revision", type=int, metavar="N", help="Only the unapplied work up to this revision.")
@click.option("--path", metavar="GLOB", multiple=True, help="Only these paths.")
@json_option
def command(
    lab: str | None, stat: bool, session: int | None, revision: int | None, path: tuple[str, ...], as_json: bool
) -> None:
    """List the files of LAB's unapplied work, extracted or not: + added, ~ modified, - deleted, > renamed.
    Paths are as in the workspace. `patchlab patch` shows the changes themselves."""
    changes = client().lab(lab).diff(session=session, revision=revision, path=path, stat=stat)
    if as_json:
        answer_json(changes)
        return
    if not (rows := file_rows(changes, in_workspace=True)):
        say("No changes match --path." if path else "No changes.")
    width = max((len(row.name) for row in rows if stat), default=0)
    for row in rows:
        mark, colour = MARKS[row.status]
        counts = "" if not stat else "  +{} -{}".format(*row.lines) if row.lines else "  binary"
        answer(f"{mark} {row.name.ljust(min(width, 80))}{counts}", colour)
    if stat and rows:
        added, removed = (sum(row.lines[side] for row in rows if row.lines) for side in (0, 1))
        answer(f"{counted(len(rows), 'file')} changed, {counted(added, 'insertion')}, {counted(removed, 'deletion')}")
