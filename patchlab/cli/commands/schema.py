from typing import Literal

import click

from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json


@patchlab_command()
@click.argument("file", type=click.Choice(["configuration", "project", "manifest"]))
@json_option
def command(file: Literal["configuration", "project", "manifest"], as_json: bool) -> None:
    """Print the JSON Schema of configuration.yaml, .patchlab.json or a tool manifest, for your editor."""
    answer_json(client().setup.schema(file))
