"""`build-image`: one image with several tools and a project's toolchains, under a name of the user's."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from patchlab.detection.needs import Needs
from patchlab.engine import images
from patchlab.errors import PatchlabError
from patchlab.images.cache import KIND_LABEL, TOOL_LABEL, ensure_image, ensure_tool_image
from patchlab.images.project import ensure_toolchain_image
from patchlab.images.recipe import Recipe, copy, prepare, run
from patchlab.settings.configuration import Configuration
from patchlab.tools.credentials import gather_credentials
from patchlab.tools.discovery import Tool

log = logging.getLogger(__name__)


def assemble(
    tools: Sequence[Tool], configuration: Configuration, base: str | None, needs: Needs, *, bake: bool, rebuild: bool
) -> images.Image:
    manifest = tools[0].manifest
    if others := [one.manifest.name for one in tools if one.manifest.home != manifest.home]:
        raise PatchlabError(
            "tools_differ", f"{manifest.name} and {others[0]} have different homes.", "Build an image for each."
        )
    image = base
    for tool in tools:
        image = ensure_tool_image(tool, configuration, image, rebuild=rebuild)
    assert image
    image = ensure_toolchain_image(image, manifest, needs, rebuild=rebuild)
    for tool in tools if bake else ():
        image = _bake(image, tool)
    found = images.find(image)
    assert found
    return found


def _bake(base: str, tool: Tool) -> str:
    manifest = tool.manifest
    if manifest.authentication.method != "file_copy":
        # A variable would show in the image's history and in the build's output.
        log.warning("%s has no credential files, so nothing is baked in for it.", manifest.name)
        return base
    wanted = {
        os.path.normpath(f"{destination}/{file.relative_to(source)}"): file
        for destination, source in gather_credentials(tool).files.items()
        for file in ([source] if source.is_file() else filter(Path.is_file, source.rglob("*")))
    }
    if not wanted:
        return base
    log.warning("Whoever gets this image gets your credentials for %s.", manifest.name)
    steps = ["USER root", *(copy(f"credential-{number}", path) for number, path in enumerate(wanted))]
    steps += [run(["chmod", "600", *wanted]), run(["chown", manifest.image_user, *wanted])]
    steps += [prepare("home", manifest.image_user, manifest.home), f"USER {manifest.image_user}"]
    files = {f"credential-{number}": file.read_bytes() for number, file in enumerate(wanted.values())}
    labels = {TOOL_LABEL + manifest.name: "authenticated", KIND_LABEL: "tool"}
    recipe = Recipe(base, "\n".join(steps), files)
    return ensure_image(
        f"{manifest.name.rstrip('-')}-authenticated", recipe, labels, hint=f"Correct {tool.path}.", rebuild=False
    )
