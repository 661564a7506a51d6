from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.client import client, finish
from patchlab.cli.output import answer, answer_json
from patchlab.cli.questions import asking


@patchlab_command()
@click.argument("source", type=PATH, required=False)
@click.option("--tools", metavar="NAME,...", multiple=True, help="The tools to put in.  [default: default_tool]")
@click.option("--base", metavar="IMAGE", help="Build on this image instead of the first tool's base.")
@click.option("--tag", metavar="IMAGE", help="A name for the image.")
@click.option("--exclude-suggested", is_flag=True, help="Leave out the PHP extensions that are only suggested.")
@click.option("--bake-credentials", is_flag=True, help="Put the tools' credential files in the image.")
@click.option("--force-rebuild", is_flag=True, help="Build it afresh.")
@json_option
def command(source: Path | None, as_json: bool, **flags: Any) -> None:
    """Build an image with tools, and with the toolchains and system packages of SOURCE or of this folder's project.
    Prints its name, for `create --image`. The gateway's image is built too.

    \b
      patchlab build-image --tools claude,codex --tag localhost/ours
    """
    setup = client().setup
    image = asking(lambda: finish(setup.build_image(source, **flags)))
    answer_json(image) if as_json else answer(image.name)
