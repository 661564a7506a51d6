from pathlib import Path

import click

from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, say


@patchlab_command()
@click.argument("source", type=PATH, default=".")
@json_option
def command(source: Path, as_json: bool) -> None:
    """Say what Patchlab detects in SOURCE, and write a .patchlab.json there in which to add to it or overrule it.
    Most projects need none. An existing file is left as it is."""
    result = client().setup.init(source)
    say(f"Wrote {result.path}." if result.written else f"{result.path} is there already.")
    if as_json:
        answer_json(result)
