"""`build-image`: one image with several tools and a project's toolchains, under a name of the user's."""

import os
from collections.abc import Sequence
from pathlib import Path

from patchlab.context import Context
from patchlab.detection.needs import Needs
from patchlab.engine.images import Image
from patchlab.errors import PatchlabError
from patchlab.images.cache import KIND_LABEL, TOOL_LABEL, ensure_image, ensure_tool_image
from patchlab.images.recipe import Recipe, copy, prepare, run
from patchlab.images.toolchains import ensure_toolchain_image
from patchlab.tools.credentials import gather_credentials
from patchlab.tools.discovery import Tool


def assemble(
    context: Context, tools: Sequence[Tool], base: str | None, needs: Needs, *, bake: bool, rebuild: bool
) -> Image:
    manifest = tools[0].manifest
    if others := [one.manifest.name for one in tools if one.manifest.home != manifest.home]:
        raise PatchlabError(
            "tools_differ", f"{manifest.name} and {others[0]} have different homes.", "Build an image for each."
        )
    image = base
    for tool in tools:
        image = ensure_tool_image(context, tool, image, rebuild=rebuild)
    assert image
    image = ensure_toolchain_image(context, image, manifest, needs, rebuild=rebuild)
    for tool in tools if bake else ():
        image = _add_credentials(context, image, tool)
    found = context.engine.images.find(image)
    assert found
    for name in found.names:
        context.engine.images.use.note(name, regular=True)
    return found


def _add_credentials(context: Context, base: str, tool: Tool) -> str:
    manifest = tool.manifest
    if manifest.authentication.method != "file_copy":
        # A variable would show in the image's history and in the build's output.
        context.warn("nothing_to_bake", f"{manifest.name} has no credential files, so nothing is baked in for it.")
        return base
    wanted = {
        os.path.normpath(f"{destination}/{file.relative_to(source)}"): file
        for destination, source in gather_credentials(context, tool).files.items()
        for file in ([source] if source.is_file() else filter(Path.is_file, source.rglob("*")))
    }
    if not wanted:
        return base
    context.warn("credentials_baked", f"Whoever gets this image gets your credentials for {manifest.name}.")
    steps = ["USER root", *(copy(f"credential-{number}", path) for number, path in enumerate(wanted))]
    steps += [run(["chmod", "600", *wanted]), run(["chown", manifest.image_user, *wanted])]
    steps += [prepare("home", manifest.image_user, manifest.home), f"USER {manifest.image_user}"]
    files = {f"credential-{number}": file.read_bytes() for number, file in enumerate(wanted.values())}
    labels = {TOOL_LABEL + manifest.name: "authenticated", KIND_LABEL: "tool"}
    recipe = Recipe(base, "\n".join(steps), files)
    kind = f"{manifest.name.rstrip('-')}-authenticated"
    return ensure_image(context, kind, recipe, labels, hint=f"Correct {tool.path}.", rebuild=False)
