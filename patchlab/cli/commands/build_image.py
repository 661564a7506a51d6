from pathlib import Path

import click

from patchlab.cli.arguments import PATH, json_option, parsed_by, patchlab_command
from patchlab.cli.output import answer, answer_json, say
from patchlab.cli.questions import confirm_trust
from patchlab.detection.needs import Needs
from patchlab.engine import images
from patchlab.errors import PatchlabError
from patchlab.gateway.lifecycle import ensure_gateway_image
from patchlab.images.assembly import assemble
from patchlab.images.cache import tool_states
from patchlab.labs.requirements import read_requirements
from patchlab.labs.survey import survey
from patchlab.settings.configuration import Configuration, check_image_name, load_configuration
from patchlab.tools.discovery import discover
from patchlab.workspace.host import find_host
from patchlab.workspace.sources import resolve_sources

_IMAGE = parsed_by(check_image_name, "image")


@patchlab_command()
@click.argument("source", type=PATH, required=False)
@click.option("--tools", metavar="NAME,...", multiple=True, help="The tools to put in.  [default: default_tool]")
@click.option("--base", type=_IMAGE, help="Build on this image instead of the first tool's base.")
@click.option("--tag", type=_IMAGE, help="A name for the image.")
@click.option("--exclude-suggested", is_flag=True, help="Leave out the PHP extensions that are only suggested.")
@click.option("--bake-credentials", is_flag=True, help="Put the tools' credential files in the image.")
@click.option("--force-rebuild", is_flag=True, help="Build it afresh.")
@json_option
def command(
    source: Path | None,
    tools: tuple[str, ...],
    base: str | None,
    tag: str | None,
    exclude_suggested: bool,
    bake_credentials: bool,
    force_rebuild: bool,
    as_json: bool,
) -> None:
    """Build an image with tools, and with the toolchains and system packages of SOURCE or of this folder's project.
    Prints its name, for `create --image`. The gateway's image is built too.

    \b
      patchlab build-image --tools claude,codex --tag localhost/ours
    """
    configuration = load_configuration()
    sources = resolve_sources([(source or Path(), None)]) if source or find_host(Path.cwd()) else []
    catalogue = discover([one.host.root for one in sources])
    names = [name.strip() for given in tools for name in given.split(",") if name.strip()]
    chosen = [catalogue.choose(name) for name in names or [configuration.default_tool or ""]]
    requirements = read_requirements([folder for one in sources for folder in (one.host.root, one.path)])
    for request in requirements.trust_requests(catalogue):
        if request.status != "trusted" and not request.optional:
            confirm_trust(request)
    for recipe in requirements.recipes.values():
        say(f"{recipe.path} is used only by `create`; --base names an image to build on.")
    needs = survey(sources[0], requirements) if sources else Needs()
    if exclude_suggested:
        needs.suggested.clear()
    for line in needs.describe():
        say(line)
    image = assemble(chosen, configuration, base, needs, bake=bake_credentials, rebuild=force_rebuild)
    if (configuration.defaults.network or "allowlist") == "allowlist":
        _build_gateway(configuration, rebuild=force_rebuild)
    if tag:
        images.tag(image.id, tag)
    name = tag or image.names[0]
    if as_json:
        answer_json({"id": image.id, "name": name, "tools": tool_states(image)})
    else:
        answer(name)


def _build_gateway(configuration: Configuration, *, rebuild: bool) -> None:
    try:
        ensure_gateway_image(configuration, rebuild=rebuild)
    except PatchlabError as error:
        say(f"Warning: {error.message} {error.hint}", "yellow")
