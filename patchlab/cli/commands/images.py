from typing import Any

import click

from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.output import answer_json, answer_table, say
from patchlab.engine.images import Image
from patchlab.images.cache import KIND_LABEL, list_images, tool_states
from patchlab.records import checkouts
from patchlab.settings.values import format_size


@patchlab_command()
@click.option("--tool", "tools", metavar="NAME", multiple=True, help="Show this tool's state even where it is absent.")
@json_option
def command(tools: tuple[str, ...], as_json: bool) -> None:
    """List the local images that hold a tool, with each tool's state: absent, installed, ready (its key comes by
    variable) or authenticated (its credentials are in the image). The cached checkouts follow."""
    images = list_images()

    def states(image: Image) -> dict[str, str]:
        return dict.fromkeys(tools, "absent") | tool_states(image)

    rows: list[dict[str, Any]] = [
        {
            "kind": one.labels.get(KIND_LABEL, "tool"),
            "id": one.id,
            "names": one.names,
            "size": one.size,
            "tools": states(one),
        }
        for one in images
    ]
    cached = [one for _, one in checkouts.load_all() if one.name]
    rows += [{"kind": "checkout", "id": one.key, "names": one.sources, "size": one.size, "tools": {}} for one in cached]
    if as_json:
        answer_json(rows)
    elif not rows:
        say("There are no images yet. `patchlab create` builds what it needs.")
    else:
        cells = [
            [name, row["kind"], row["id"][:12], format_size(row["size"]), " ".join(map("=".join, row["tools"].items()))]
            for row in rows
            for name in (row["names"] if row["kind"] != "checkout" else [" ".join(row["names"])])
        ]
        answer_table(["NAME", "KIND", "ID", "SIZE", "TOOLS"], sorted(cells))
