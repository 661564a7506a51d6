import click

from patchlab.api.text import format_size
from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, answer_table, say


@patchlab_command()
@click.option("--tool", "tools", metavar="NAME", multiple=True, help="Show this tool's state even where it is absent.")
@json_option
def command(tools: tuple[str, ...], as_json: bool) -> None:
    """List the local images that hold a tool, with each tool's state: absent, installed, ready (its key comes by
    variable) or authenticated (its credentials are in the image). The cached checkouts follow."""
    images = client().setup.images(tool=tools)
    if as_json:
        answer_json(images)
    elif not images:
        say("There are no images yet. `patchlab create` builds what it needs.")
    else:
        cells = [
            [name, one.kind, one.id[:12], format_size(one.size), " ".join(map("=".join, one.tools.items()))]
            for one in images
            for name in (one.names if one.kind != "checkout" else [" ".join(one.names)])
        ]
        answer_table(["NAME", "KIND", "ID", "SIZE", "TOOLS"], sorted(cells))
