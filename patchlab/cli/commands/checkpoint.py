import click

from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer, answer_json


@patchlab_command()
@lab_argument
@click.option("-m", "--message", metavar="TEXT", help="What `history` is to show for it.")
@json_option
def command(lab: str | None, message: str | None, as_json: bool) -> None:
    """Record LAB's present files as a revision, and print its number. No branch changes, and the tool runs on."""
    result = client().lab(lab).checkpoint(message=message)
    answer_json(result) if as_json else answer(str(result.revision))
