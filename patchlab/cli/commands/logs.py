import sys

import click

from patchlab.api.keywords import refuse_together
from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json


@patchlab_command()
@lab_argument
@click.option("-f", "--follow", is_flag=True, help="Go on until the tool exits.")
@click.option("--session", type=int, metavar="N", help="An earlier session's output.")
@json_option
def command(lab: str | None, follow: bool, session: int | None, as_json: bool) -> None:
    """Show what LAB's tool has printed, as it printed it."""
    refuse_together({"--follow": follow}, {"--json": as_json})
    found = client().lab(lab)
    pieces = found.logs(session=session, follow=follow)
    if as_json:
        answer_json({"id": found.id, "log": b"".join(pieces).decode(errors="replace")})
        return
    for piece in pieces:
        sys.stdout.buffer.write(piece)
        if follow:
            sys.stdout.buffer.flush()
