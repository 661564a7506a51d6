"""What can be said of a project's own recipe before anything is built. `init` says it too."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence

from patchlab.context import Context
from patchlab.errors import name_some
from patchlab.planning.project_files import ProjectFiles
from patchlab.settings.own_recipe import Feature, OwnRecipe
from patchlab.settings.substitution import Substitution
from patchlab.workspace.paths import below
from patchlab.workspace.sources import Source

_TOOLCHAINS = {
    **{name: name for name in ("python", "node", "php", "go", "rust", "ruby", "java")},
    **dict.fromkeys(("uv", "poetry"), "python"),
    **dict.fromkeys(("pnpm", "yarn", "bun"), "node"),
}
_SYSTEM = re.compile(r"/(home|root|opt|usr|usr/local|var|tmp|)|/(bin|dev|etc|lib|proc|run|sbin|sys|patchlab)\b.*")


def choose_recipe(
    context: Context, sources: Sequence[Source], files: ProjectFiles, given: Collection[str]
) -> tuple[OwnRecipe, Source] | None:
    """The recipe of the first source that has one. It reports what is passed over. `given` are the names for -e."""
    found = [(files.recipes[one.path], one) for one in sources if one.path in files.recipes]
    if not found:
        return None
    recipe = found[0][0]
    context.info("recipe_used", f"Using {recipe.path}")
    if recipe.others:
        message = f"`devcontainer` in .patchlab.json chooses another configuration: {name_some(recipe.others)}"
        context.info("recipe_not_used", message)
    if recipe.unsupported:
        message = f"Not supported in {recipe.path.name}, and so left out: {name_some(recipe.unsupported, 30)}"
        context.warn("recipe_unsupported", message)
    if withheld := [name for name in recipe.local_names if name in context.environment and name not in given]:
        message = f"{recipe.path.name} gets a variable of yours only if you pass it with -e: {name_some(withheld)}"
        context.info("variables_withheld", message)
    if unused := [str(one.path) for one, _ in found[1:]]:
        context.warn("recipe_not_used", f"A sandbox has one image, so {name_some(unused)} is not used.")
    return found[0]


def describe_recipe(recipe: OwnRecipe) -> Iterator[str]:
    if recipe.has_image:
        origin = "builds its own" if recipe.containerfile else f"pulls {recipe.image}"
        origin = (
            f"pulls that of the service {recipe.compose_service}" if recipe.compose_service and recipe.image else origin
        )
        yield f"For the image, it {origin}. If that fails, Patchlab's usual one is used."
    for feature in recipe.features:
        known = toolchain_of(feature)
        otherwise = f"Patchlab's own {known[0]} takes its place" if known else "it is left out"
        yield f"It adds the feature {feature.reference}. If that fails, {otherwise}."
    yield from (f"It runs: {command}" for command in recipe.commands)
    yield "What is detected above is set up too, unless the recipe has that toolchain and installs with it."


def toolchain_of(feature: Feature) -> tuple[str, str] | None:
    """The language and version of ours that can take its place."""
    if not (language := _TOOLCHAINS.get(feature.name)):
        return None
    version = re.fullmatch(r"v?(\d{1,3}(\.\d{1,3}){0,2})", feature.options.get("version", ""))
    return language, version[1] if version and feature.name == language else ""


def mount_points(recipe: OwnRecipe, fill: Substitution) -> tuple[list[str], str]:
    """The paths at which its authors expect the project, and the project's subfolder in which their commands run."""
    if recipe.path.name == "Containerfile":
        return [], ""
    usual = [f"/workspaces/{name}" for name in (fill.name, posixpath.basename(fill.folder))]
    mounts = [posixpath.normpath(fill(one)) for one in recipe.mount_points] or usual
    folder = posixpath.normpath(fill(recipe.workspace_folder)) if recipe.workspace_folder else mounts[0]
    inside = [rest for one in (*mounts, fill.folder) if (rest := below(folder, one)) is not None]
    paths = dict.fromkeys(mounts if inside else [*mounts, folder])

    def is_free(path: str) -> bool:
        home = fill.folder.partition("/workspace")[0]
        taken = below(fill.folder, path) is not None or below(path, f"{home}/workspace") is not None
        nested = any(below(path, other) for other in paths)
        return path.startswith("/") and path.isprintable() and not (taken or nested or _SYSTEM.fullmatch(path))

    return [*filter(is_free, paths)], inside[0] if inside else ""
