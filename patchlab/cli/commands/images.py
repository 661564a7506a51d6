import click

from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.output import answer_json, answer_table, say
from patchlab.engine.images import Image
from patchlab.images.cache import list_images, tool_states
from patchlab.settings.values import format_size


@patchlab_command()
@click.option("--tool", "tools", metavar="NAME", multiple=True, help="Show this tool's state even where it is absent.")
@json_option
def command(tools: tuple[str, ...], as_json: bool) -> None:
    """List the local images that hold a tool, with each tool's state: absent, installed, ready (its key comes by
    variable) or authenticated (its credentials are in the image)."""
    images = list_images()

    def states(image: Image) -> dict[str, str]:
        return dict.fromkeys(tools, "absent") | tool_states(image)

    if as_json:
        answer_json([{"id": one.id, "names": one.names, "size": one.size, "tools": states(one)} for one in images])
    elif not images:
        say("There are no images yet. `patchlab create` builds what it needs.")
    else:
        rows = [
            [name, one.id[:12], format_size(one.size), " ".join(map("=".join, states(one).items()))]
            for one in images
            for name in one.names
        ]
        answer_table(["IMAGE", "ID", "SIZE", "TOOLS"], sorted(rows))
