"""Building images once, and finding them again by the hash of their inputs."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from patchlab import events
from patchlab.context import Context
from patchlab.engine.container_request import STATE_LABEL, VolumeMount
from patchlab.engine.images import Image
from patchlab.errors import PatchlabError
from patchlab.images.recipe import Recipe, system_recipe, tool_recipe
from patchlab.tools.discovery import Tool
from patchlab.tools.manifest import Manifest
from patchlab.tools.versions import main_package

TOOL_LABEL = "biz.ecartz.patchlab.tool."
KIND_LABEL = "patchlab.kind"
BASE_LABEL = "patchlab.base"
_VERSION_LABEL = "patchlab.version."


def tool_states(image: Image) -> dict[str, str]:
    return {name.removeprefix(TOOL_LABEL): v for name, v in image.labels.items() if name.startswith(TOOL_LABEL)}


def usual_base(context: Context, manifest: Manifest) -> str:
    return context.configuration.base_image_overrides.get(manifest.base_image, manifest.base_image)


def find_tool_image(context: Context, tool: Tool) -> str | None:
    """The one on the tool's usual base."""
    return find_image(context, _kind(tool), _tool_recipe(context, tool, None))


def ensure_tool_image(context: Context, tool: Tool, chosen: str | None, *, rebuild: bool) -> str:
    """The id of an image with the tool: `chosen` if that has it already, or else one built on it."""
    name, recipe = tool.manifest.name, _tool_recipe(context, tool, chosen)
    image = context.engine.images.find(recipe.base) if chosen and not rebuild else None
    if image and name in tool_states(image) and tool.version in (None, image.labels.get(_VERSION_LABEL + name)):
        return image.id
    labels = {TOOL_LABEL + name: _state(tool), KIND_LABEL: "tool"}
    labels |= {_VERSION_LABEL + name: tool.version} if tool.version else {}
    return ensure_image(context, _kind(tool), recipe, labels, hint=hint_for(tool, recipe.base), rebuild=rebuild)


def find_system_image(context: Context, manifest: Manifest) -> str | None:
    return find_image(context, "system", _system_recipe(context, manifest))


def ensure_system_image(context: Context, tool: Tool, *, rebuild: bool) -> str:
    """Tools that have the same base and user share it, and so all that is built on it."""
    recipe = _system_recipe(context, tool.manifest)
    hint = hint_for(tool, recipe.base)
    return ensure_image(context, "system", recipe, {KIND_LABEL: "system"}, hint=hint, rebuild=rebuild)


def hint_for(tool: Tool, base: str) -> str:
    if tool.version:
        return f"Check that {main_package(tool.manifest)[1]} has a version {tool.version}, and that it runs on {base}."
    if tool.scope == "bundled":
        return f"Check that {base} suits {tool.manifest.name}, and that its packages can be downloaded here."
    return f"Correct {tool.path}."


def _system_recipe(context: Context, manifest: Manifest) -> Recipe:
    return system_recipe(manifest, usual_base(context, manifest), context.configuration.ca_certificates)


def _tool_recipe(context: Context, tool: Tool, chosen: str | None) -> Recipe:
    configuration, usual = context.configuration, usual_base(context, tool.manifest)
    base = configuration.base_image_overrides.get(chosen, chosen) if chosen else usual
    return tool_recipe(tool.manifest, base, configuration.ca_certificates, is_usual=base == usual)


def _state(tool: Tool) -> str:
    return "ready" if tool.manifest.authentication.method == "environment_variables" else "installed"


def _kind(tool: Tool) -> str:
    return f"{tool.manifest.name.rstrip('-')}-{_state(tool)}"


def image_lock(context: Context, key: str, activity: str) -> AbstractContextManager[None]:
    """Of several commands that need one image, the first builds it and the others wait."""
    context.cancellation.check()
    return context.lock(key, activity)


def with_state_label(context: Context, labels: Mapping[str, str]) -> dict[str, str]:
    return {**labels, STATE_LABEL: str(context.state)}


def find_image(context: Context, kind: str, recipe: Recipe, *, quiet: bool = False) -> str | None:
    """Its id, if it has been built on the base as that is now."""
    name = _name(kind, recipe)
    if not (built := context.engine.images.find(name)):
        return None
    # A base that is given by its id cannot have changed.
    known = built.labels.get(BASE_LABEL)
    if known != recipe.base and (base := context.engine.images.find(recipe.base)) and known != base.id:
        return None
    if not quiet:
        context.emit(events.ImageReady(name, cached=True))
    return built.id


def ensure_image(
    context: Context,
    kind: str,
    recipe: Recipe,
    labels: Mapping[str, str],
    *,
    hint: str,
    rebuild: bool,
    quiet: bool = False,
    volumes: Sequence[VolumeMount] = (),
) -> str:
    """`volumes` are for the recipe's validation."""
    name, images = _name(kind, recipe), context.engine.images
    with image_lock(context, recipe.key, f"building the image {name}"):
        if not rebuild and (built := find_image(context, kind, recipe, quiet=quiet)):
            return built
        base = images.find(recipe.base) or images.pull(recipe.base)
        context.emit(events.ImageStarted(name, "build"))
        labels = with_state_label(context, {**labels, BASE_LABEL: base.id})
        image = _build(context, recipe, base.id, labels, hint, rebuild)
        if recipe.validation:
            try:
                problem = f"The image failed its check, {list(recipe.validation)}."
                images.check(image, recipe.validation, problem, hint, volumes)
            except BaseException:
                images.remove(image)
                raise
        images.tag(image, name)
        context.emit(events.ImageReady(name, cached=False))
        return image


def _name(kind: str, recipe: Recipe) -> str:
    return f"localhost/patchlab/{kind}:{recipe.key}"


def _build(context: Context, recipe: Recipe, base: str, labels: Mapping[str, str], hint: str, rebuild: bool) -> str:
    with tempfile.TemporaryDirectory(prefix="patchlab-build-") as folder:
        files = {**recipe.files, "Containerfile": f"FROM {base}\n{recipe.steps}".encode()}
        for name, content in files.items():
            Path(folder, name.rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
            if not name.endswith("/"):
                Path(folder, name).write_bytes(content)
        for path in Path(folder).rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)
        return context.engine.images.build(Path(folder), labels, use_cache=not rebuild, hint=hint)


def warn_of_failed_build(context: Context, what: str, error: PatchlabError) -> None:
    """For an image that a session can do without. Any other error is raised again."""
    if error.code != "build_failed":
        raise error
    for line in [*error.details.splitlines(), error.message]:
        context.info("build_details", f"  | {line}")
    context.warn("setup_incomplete", f"Installing {what} failed, as above. Going on without. {error.hint}")
