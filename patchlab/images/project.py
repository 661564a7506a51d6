"""The image of a project's own recipe."""

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from patchlab import events
from patchlab.context import Context
from patchlab.engine.connection import PodmanError
from patchlab.engine.container_request import ContainerRequest
from patchlab.errors import PatchlabError
from patchlab.images.cache import KIND_LABEL, ensure_image, image_lock, with_state_label
from patchlab.images.recipe import Recipe, envs, run, scripts
from patchlab.records.storage import cache_key, read_cached, write_record
from patchlab.settings.own_recipe import OwnRecipe
from patchlab.tools.manifest import Manifest
from patchlab.workspace.checkout import write_files
from patchlab.workspace.store import Store

_FORMAT = 1
_PROGRAMS = {
    "python": ("pip", "pip3", "uv", "conda"),
    "node": ("npm",),
    "php": ("composer",),
    "go": ("go",),
    "rust": ("cargo",),
    "ruby": ("bundle",),
    "java": ("javac",),
}


class _Languages(Struct):
    names: set[str]


def ensure_own_image(
    context: Context, recipe: OwnRecipe, store: Store, tree: str, locks: Sequence[str], *, rebuild: bool
) -> str:
    """Build a project's Containerfile on a tree. It is rebuilt only if its text or the `locks` change."""
    if recipe.containerfile is None:
        assert recipe.image
        name = context.configuration.base_image_overrides.get(recipe.image, recipe.image)
        if not context.engine.images.find(name):
            context.engine.images.pull(name)
        return recipe.image
    text = with_overrides(recipe.containerfile, context.configuration.base_image_overrides)
    key = cache_key(repr((str(recipe.path), text, recipe.arguments, recipe.target, sorted(locks))))
    name = f"localhost/patchlab/project:{key}"
    with (
        image_lock(context, key, f"building the image {name}"),
        tempfile.TemporaryDirectory(prefix="patchlab-build-") as folder,
    ):
        if rebuild or not context.engine.images.find(name):
            context.emit(events.ImageStarted(name, "build", str(recipe.path)))
            Path(folder, "context").mkdir()
            Path(folder, "Containerfile").write_text(text)
            write_files(store, Path(folder, "context"), store.changes(store.empty_tree, tree))
            flags = [f"--build-arg={pair}" for pair in recipe.arguments]
            flags += [f"--target={recipe.target}"] if recipe.target else []
            labels, hint = (
                with_state_label(context, {KIND_LABEL: "project"}),
                f"Correct {recipe.path}, or pass --image.",
            )
            image = context.engine.images.build(
                Path(folder), labels, use_cache=not rebuild, hint=hint, context="context", flags=flags
            )
            context.engine.images.tag(image, name)
            context.emit(events.ImageReady(name, cached=False))
    return name


def with_overrides(containerfile: str, overrides: Mapping[str, str]) -> str:
    return re.sub(
        r"(?im)^(\s*FROM\s+(?:--\S+\s+)*)(\S+)",
        lambda match: match[1] + overrides.get(match[2], match[2]),
        containerfile,
    )


def ensure_fitted_image(
    context: Context,
    base: str,
    manifest: Manifest,
    user: str | None,
    workspace: str,
    links: Sequence[str],
    variables: Mapping[str, str],
) -> str:
    """The last layer for a recipe. The sandbox's user takes over from the recipe's `user`."""
    script = ["sh", "/opt/patchlab/recipe.sh"]
    steps = [run([*script, "take_over", user, manifest.image_user])] if user else []
    steps += [run([*script, "link", workspace, *links])] if links else []
    steps += envs(variables)
    if not steps:
        return base
    steps = ["USER root", "COPY recipe.sh /opt/patchlab/", *steps, f"USER {manifest.image_user}"]
    recipe, hint = (
        Recipe(base, "\n".join(steps), scripts("recipe.sh")),
        "Correct the project's recipe, or pass --image.",
    )
    return ensure_image(context, "project", recipe, {KIND_LABEL: "project"}, hint=hint, rebuild=False)


def languages_in(context: Context, image: str) -> set[str]:
    """Those whose toolchains the image has."""
    found = context.engine.images.find(image)
    assert found
    path = context.state_subfolder("cache") / f"languages-{found.id[:16]}.json"
    if not (known := read_cached(path, _Languages, _FORMAT)):
        tests = (f"command -v {one} >/dev/null && echo {name}" for name, many in _PROGRAMS.items() for one in many)
        name, containers = f"patchlab-languages-{os.urandom(4).hex()}", context.engine.containers
        with containers.temporary(ContainerRequest(name, "", found.id, ["sh", "-c", "\n".join(tests)], "0")):
            try:
                containers.start(name)
            except PodmanError as error:
                raise PatchlabError("image_unavailable", f"{image} has no shell.", "", details=error.message) from error
            containers.wait(name)
            known = _Languages({*b"".join(containers.output(name)).decode(errors="replace").split()})
        write_record(path, known, _FORMAT)
    return known.names & _PROGRAMS.keys()
