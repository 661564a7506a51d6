"""Building images once, and finding them again by the hash of their inputs."""

import logging
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from patchlab.engine import images
from patchlab.engine.containers import STATE_LABEL
from patchlab.engine.images import Image
from patchlab.images.recipe import Recipe, tool_recipe
from patchlab.records.folders import state_folder, state_subfolder
from patchlab.records.locks import locked
from patchlab.settings.configuration import Configuration
from patchlab.tools.discovery import Tool

log = logging.getLogger(__name__)

TOOL_LABEL = "biz.ecartz.patchlab.tool."
KIND_LABEL = "patchlab.kind"
_BASE_LABEL = "patchlab.base"


def tool_states(image: Image) -> dict[str, str]:
    return {name.removeprefix(TOOL_LABEL): v for name, v in image.labels.items() if name.startswith(TOOL_LABEL)}


def list_images() -> list[Image]:
    return [image for image in images.listing() if image.names and tool_states(image)]


def ensure_tool_image(tool: Tool, configuration: Configuration, chosen: str | None, *, rebuild: bool) -> str:
    """The id of an image with the tool in it. One that the user chose is the base, unless it has the tool."""
    manifest = tool.manifest
    base = chosen or manifest.base_image
    base = configuration.base_image_overrides.get(base, base)
    if chosen and not rebuild and (image := images.find(base)) and manifest.name in tool_states(image):
        return image.id
    state = "ready" if manifest.authentication.method == "environment_variables" else "installed"
    return ensure_image(
        f"{manifest.name.rstrip('-')}-{state}",
        tool_recipe(manifest, base, configuration.ca_certificates),
        {TOOL_LABEL + manifest.name: state, KIND_LABEL: "tool"},
        hint=f"Correct {tool.path}.",
        rebuild=rebuild,
    )


def image_lock(key: str, doing: str) -> AbstractContextManager[None]:
    """Of several commands that need one image, the first builds it and the others wait."""
    return locked(state_subfolder("locks") / key, holder=doing)


def own_labels(labels: Mapping[str, str]) -> dict[str, str]:
    return {**labels, STATE_LABEL: str(state_folder())}


def ensure_image(
    kind: str, recipe: Recipe, labels: Mapping[str, str], *, hint: str, rebuild: bool, quiet: bool = False
) -> str:
    name = f"localhost/patchlab/{kind}:{recipe.key}"
    with image_lock(recipe.key, f"building the image {name}"):
        base, built = images.find(recipe.base), images.find(name)
        if built and not rebuild and (base is None or built.labels.get(_BASE_LABEL) == base.id):
            log.log(logging.DEBUG if quiet else logging.INFO, "Using cached image: %s", name)
            return built.id
        if base is None:
            log.info("Pulling %s", recipe.base)
            images.pull(recipe.base)
            base = images.find(recipe.base)
            assert base
        log.info("Building image %s", name)
        labels = own_labels({**labels, _BASE_LABEL: base.id})
        image = _build(recipe, base.id, labels, hint, rebuild)
        images.tag(image, name)
        log.info("Image built: %s", name)
        return image


def _build(recipe: Recipe, base: str, labels: Mapping[str, str], hint: str, rebuild: bool) -> str:
    with tempfile.TemporaryDirectory(prefix="patchlab-build-") as folder:
        files = {**recipe.files, "Containerfile": f"FROM {base}\n{recipe.steps}".encode()}
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
            Path(folder, name).chmod(0o644)
        image = images.build(Path(folder), labels, use_cache=not rebuild, hint=hint)
    if recipe.validation:
        try:
            images.check(image, recipe.validation, f"The image failed its check, {list(recipe.validation)}.", hint)
        except BaseException:
            images.remove(image)
            raise
    return image
