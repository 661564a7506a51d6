"""Building images once, and finding them again by the hash of their inputs."""

import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from patchlab import events
from patchlab.context import Context
from patchlab.engine.container_request import STATE_LABEL
from patchlab.engine.images import Image
from patchlab.errors import PatchlabError
from patchlab.images.recipe import Recipe, tool_recipe
from patchlab.tools.discovery import Tool

TOOL_LABEL = "biz.ecartz.patchlab.tool."
KIND_LABEL = "patchlab.kind"
BASE_LABEL = "patchlab.base"


def tool_states(image: Image) -> dict[str, str]:
    return {name.removeprefix(TOOL_LABEL): v for name, v in image.labels.items() if name.startswith(TOOL_LABEL)}


def ensure_tool_image(context: Context, tool: Tool, chosen: str | None, *, rebuild: bool) -> str:
    """The id of an image with the tool: `chosen` if that has it already, or else one built on it."""
    manifest, configuration = tool.manifest, context.configuration
    base = chosen or manifest.base_image
    base = configuration.base_image_overrides.get(base, base)
    if chosen and not rebuild and (image := context.engine.images.find(base)) and manifest.name in tool_states(image):
        return image.id
    state = "ready" if manifest.authentication.method == "environment_variables" else "installed"
    hint = f"Correct {tool.path}."
    if tool.scope == "bundled":
        hint = f"Check that {base} suits {manifest.name}, and that its packages can be downloaded here."
    return ensure_image(
        context,
        f"{manifest.name.rstrip('-')}-{state}",
        tool_recipe(manifest, base, configuration.ca_certificates),
        {TOOL_LABEL + manifest.name: state, KIND_LABEL: "tool"},
        hint=hint,
        rebuild=rebuild,
    )


def image_lock(context: Context, key: str, activity: str) -> AbstractContextManager[None]:
    """Of several commands that need one image, the first builds it and the others wait."""
    context.cancellation.check()
    return context.lock(key, activity)


def with_state_label(context: Context, labels: Mapping[str, str]) -> dict[str, str]:
    return {**labels, STATE_LABEL: str(context.state)}


def ensure_image(
    context: Context,
    kind: str,
    recipe: Recipe,
    labels: Mapping[str, str],
    *,
    hint: str,
    rebuild: bool,
    quiet: bool = False,
) -> str:
    name = f"localhost/patchlab/{kind}:{recipe.key}"
    with image_lock(context, recipe.key, f"building the image {name}"):
        base, built = context.engine.images.find(recipe.base), context.engine.images.find(name)
        if built and not rebuild and (base is None or built.labels.get(BASE_LABEL) == base.id):
            if not quiet:
                context.emit(events.ImageReady(name, cached=True))
            return built.id
        base = base or context.engine.images.pull(recipe.base)
        context.emit(events.ImageStarted(name, "build"))
        labels = with_state_label(context, {**labels, BASE_LABEL: base.id})
        image = _build(context, recipe, base.id, labels, hint, rebuild)
        context.engine.images.tag(image, name)
        context.emit(events.ImageReady(name, cached=False))
        return image


def _build(context: Context, recipe: Recipe, base: str, labels: Mapping[str, str], hint: str, rebuild: bool) -> str:
    with tempfile.TemporaryDirectory(prefix="patchlab-build-") as folder:
        files = {**recipe.files, "Containerfile": f"FROM {base}\n{recipe.steps}".encode()}
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
            Path(folder, name).chmod(0o644)
        image = context.engine.images.build(Path(folder), labels, use_cache=not rebuild, hint=hint)
    if recipe.validation:
        try:
            context.engine.images.check(
                image, recipe.validation, f"The image failed its check, {list(recipe.validation)}.", hint
            )
        except BaseException:
            context.engine.images.remove(image)
            raise
    return image


def warn_of_failed_build(context: Context, what: str, error: PatchlabError) -> None:
    """For an image that a session can do without. Any other error is raised again."""
    if error.code != "build_failed":
        raise error
    for line in [*error.details.splitlines(), error.message]:
        context.info("build_details", f"  | {line}")
    context.warn("setup_incomplete", f"Installing {what} failed, as above. Going on without. {error.hint}")
