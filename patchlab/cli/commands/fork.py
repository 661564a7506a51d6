import click

from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer, answer_json, say


@patchlab_command()
@lab_argument
@click.option("--name", metavar="NAME", help="A name for the new lab.")
@click.option("--at", metavar="REVISION", type=click.IntRange(min=0), help="Start from that revision of its work.")
@json_option
def command(lab: str | None, name: str | None, at: int | None, as_json: bool) -> None:
    """Make a second lab with LAB's work, conversation and context, to try another way. Prints its id."""
    forked = client().lab(lab).fork(name=name, at=at)
    say(f"Forked lab {forked.forked_from}. Next: patchlab resume {name or forked.id}")
    answer_json(forked) if as_json else answer(forked.id)
