import click

from patchlab.api.text import format_size
from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, answer_table, say


@patchlab_command()
@click.option("--tool", "tools", metavar="NAME", multiple=True, help="Show this tool's state even where it is absent.")
@json_option
def command(tools: tuple[str, ...], as_json: bool) -> None:
    """List Patchlab's images and cached checkouts. OWN is the part of its size that no older image has.
    A tool is absent, installed, ready (its key comes by variable) or authenticated (its credentials are in the
    image)."""
    images = client().setup.images(tool=tools)
    if as_json:
        answer_json(images)
    elif not images:
        say("There are no images yet. `patchlab create` builds what it needs.")
    else:
        cells = []
        for one in images:
            sizes, states = map(format_size, (one.size, one.own_size)), " ".join(map("=".join, one.tools.items()))
            rest = [one.kind, one.id[:12], *sizes, states]
            names = [" ".join(one.names)] if one.kind == "checkout" else one.names or ["<none>"]
            cells += [[name, *rest] for name in names]
        answer_table(["NAME", "KIND", "ID", "SIZE", "OWN", "TOOLS"], sorted(cells))
        say(f"{format_size(sum(one.own_size for one in images))} in all. `patchlab gc` removes what is not in use.")
