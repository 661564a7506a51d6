from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.output import answer_json, answer_table, say
from patchlab.images.cache import list_images, tool_states
from patchlab.settings.values import format_size


@patchlab_command()
@json_option
def command(as_json: bool) -> None:
    """List the local images that hold a tool, with each tool's state."""
    images = list_images()
    if as_json:
        answer_json([{"id": one.id, "names": one.names, "size": one.size, "tools": tool_states(one)} for one in images])
    elif not images:
        say("There are no images yet. `patchlab create` builds what it needs.")
    else:
        rows = [
            [name, one.id[:12], format_size(one.size), " ".join(map("=".join, tool_states(one).items()))]
            for one in images
            for name in one.names
        ]
        answer_table(["IMAGE", "ID", "SIZE", "TOOLS"], sorted(rows))
