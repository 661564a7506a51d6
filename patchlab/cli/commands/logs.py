import sys

import click

from patchlab.cli.arguments import find_lab, json_option, lab_argument, patchlab_command, refuse_together
from patchlab.cli.output import answer_json, say
from patchlab.labs.review import find_session
from patchlab.labs.session import logs
from patchlab.records import catalogue, runs


@patchlab_command()
@lab_argument
@click.option("-f", "--follow", is_flag=True, help="Go on until the tool exits.")
@click.option("--session", type=int, metavar="N", help="An earlier session's output.")
@json_option
def command(lab: str | None, follow: bool, session: int | None, as_json: bool) -> None:
    """Show what LAB's tool has printed, as it printed it."""
    refuse_together({"--follow": follow}, {"--json": as_json})
    found = catalogue.load(find_lab(lab))
    if session is not None:
        find_session(found, session)
    elif run := runs.state_of(found.id):
        stages = ", ".join(f"{one.number} {one.role or one.tool}" for one in found.sessions) or "none yet"
        say(f"Run {found.id}: {run}. Its sessions, for --session: {stages}.")
    pieces = logs(found, session, follow=follow)
    if as_json:
        answer_json({"id": found.id, "log": b"".join(pieces).decode(errors="replace")})
        return
    for piece in pieces:
        sys.stdout.buffer.write(piece)
        if follow:
            sys.stdout.buffer.flush()
