from pathlib import Path

import click

from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, answer_table


@patchlab_command()
@click.argument("source", type=PATH, required=False)
@json_option
def command(source: Path | None, as_json: bool) -> None:
    """List the bundled tools and your own, and with SOURCE those of its repository. It asks nothing."""
    tools = client().setup.tools(source)
    rows = [[one.name, one.display_name, one.scope + " (untrusted)" * (not one.trusted)] for one in tools]
    answer_json(tools) if as_json else answer_table(["NAME", "TOOL", "FROM"], rows)
