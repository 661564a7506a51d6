"""The image of a project's own recipe."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from patchlab import events
from patchlab.context import Context
from patchlab.images.cache import KIND_LABEL, image_lock, with_state_label
from patchlab.records.storage import cache_key
from patchlab.settings.own_recipe import OwnRecipe
from patchlab.workspace.checkout import write_files
from patchlab.workspace.store import Store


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
    return name


def with_overrides(containerfile: str, overrides: Mapping[str, str]) -> str:
    return re.sub(
        r"(?im)^(\s*FROM\s+(?:--\S+\s+)*)(\S+)",
        lambda match: match[1] + overrides.get(match[2], match[2]),
        containerfile,
    )
