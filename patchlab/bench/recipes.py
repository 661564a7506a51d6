"""The project's own recipe, which a task carries with it so that it needs no repository."""

import functools
import posixpath
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from patchlab.bench.task import InvalidTask, Recipe, RecipeFile, digest
from patchlab.errors import PatchlabError
from patchlab.planning.ref_settings import settings_in
from patchlab.records.lab import Options
from patchlab.settings.documents import MAXIMUM_BYTES
from patchlab.settings.own_recipe import OwnRecipe, load_own_recipe
from patchlab.workspace.snapshot import take_snapshot
from patchlab.workspace.sources import Source
from patchlab.workspace.store import EXECUTABLE, FILE, Entry, Store, is_file


def capture(source: Source, trusted: OwnRecipe, name: str | None) -> Recipe | None:
    """Its files as a sandbox would get them, and so without secrets. `name` chooses a devcontainer."""
    context = source.host.context
    with tempfile.TemporaryDirectory(dir=context.state_subfolder("cache"), prefix="survey-") as folder:
        store = Store(context, Path(folder)).create()
        store.borrow_from(source.host)
        tree = store.subtree(take_snapshot(store, source.host, [source.mount], Options()).raw, source.mount.prefix)
        entries = settings_in(store, tree, [""], compose=bool(trusted.compose_files))
        files = tuple(
            RecipeFile(path, store.read_start(entry.oid, MAXIMUM_BYTES + 1), entry.mode == EXECUTABLE)
            for path, entry in sorted(entries.items())
            if not path.startswith(".patchlab/")
        )
    recipe = Recipe(files, name)
    try:
        if sum(len(one.content) for one in files) > MAXIMUM_BYTES:
            raise InvalidTask("Its files come to over 1 MiB.")
        if load(recipe).content != trusted.content:
            raise InvalidTask("Some of its files are ignored or withheld.")
    except InvalidTask as error:
        context.warn("recipe_not_used", f"The tasks cannot keep {trusted.path}, so they go without. {error.message}")
        return None
    return recipe


@functools.lru_cache(maxsize=16)
def load(recipe: Recipe, place: Path = Path()) -> OwnRecipe:
    """As if its files were in `place`."""
    with tempfile.TemporaryDirectory(prefix="patchlab-") as scratch:
        folder = Path(scratch).resolve()
        try:
            for one in recipe.files:
                (folder / one.path).parent.mkdir(parents=True, exist_ok=True)
                (folder / one.path).write_bytes(one.content)
            found = load_own_recipe(folder, recipe.name)
        except (OSError, PatchlabError) as error:
            reason = error.strerror if isinstance(error, OSError) else error.message.replace(f"{folder}/", "")
            raise InvalidTask(f"Its recipe cannot be read: {reason}") from error
    if not found:
        raise InvalidTask("Its recipe's file is ignored, withheld or missing.")
    path, context = (place / one.relative_to(folder) for one in (found.path, found.context))
    return replace(found, path=path, context=context, compose_files=[])


def describe(recipe: Recipe) -> Iterator[str]:
    """For consent, which the hash ties to all of its files."""
    found = load(recipe)
    yield f"uses the recipe {found.path} ({digest(ascii(recipe).encode())[:32]})"
    yield from (f"  {line}" for line in found.describe())


def named_files(store: Store, tree: str, recipe: Recipe) -> list[str]:
    """The project's files that it or its scripts name, such as a list of requirements."""
    words = re.findall(r"[\w./-]+", "\n".join(one.content.decode(errors="replace") for one in recipe.files))
    paths = {path for word in words if not (path := posixpath.normpath(word)).startswith(("/", "..")) and path != "."}
    return sorted(path for path, entry in store.lookup(tree, paths).items() if is_file(entry))


def with_files(store: Store, tree: str, recipe: Recipe | None) -> str:
    """The tree to build and install from. An old commit may lack the scripts that the recipe runs."""
    files = recipe.files if recipe else ()
    edits = {one.path: Entry(EXECUTABLE if one.executable else FILE, store.write_blob(one.content)) for one in files}
    return store.edit(tree, edits)
