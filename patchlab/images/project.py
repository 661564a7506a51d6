"""The images that a project adds: its toolchains, its services, and its own recipe."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from patchlab import events
from patchlab.context import Context
from patchlab.detection.needs import Needs
from patchlab.images.cache import KIND_LABEL, ensure_image, image_lock, with_state_label
from patchlab.images.recipe import DEBIAN, Recipe, env, prepare, run, scripts
from patchlab.records.storage import cache_key
from patchlab.settings.own_recipe import OwnRecipe
from patchlab.tools.manifest import Manifest
from patchlab.workspace.checkout import write_files
from patchlab.workspace.store import Store

SERVICE_SCRIPT = "/opt/patchlab/service.sh"

# Everything that a package manager installs goes under the home, where the sandbox's user can write.
_VARIABLES: Mapping[str, Mapping[str, str]] = {
    "python": {"VIRTUAL_ENV": "~/.venv", "UV_PROJECT_ENVIRONMENT": "~/.venv", "PATH": "~/.venv/bin:~/.local/bin:$PATH"},
    "node": {"NPM_CONFIG_PREFIX": "~/.local", "PATH": "~/.local/bin:/opt/node/bin:$PATH"},
    "go": {"PATH": "~/go/bin:$PATH"},
    "rust": {"PATH": "~/.cargo/bin:$PATH"},
    "ruby": {"GEM_HOME": "~/.gems", "PATH": "~/.gems/bin:$PATH"},
}


def ensure_toolchain_image(context: Context, base: str, manifest: Manifest, needs: Needs, *, rebuild: bool) -> str:
    if not (needs.projects or needs.packages or needs.suggested):
        return base
    hint = "Correct system_packages in .patchlab.json, or name what to pass over in its ignore_detected."
    recipe = toolchain_recipe(base, manifest, needs)
    return ensure_image(context, "toolchain", recipe, {KIND_LABEL: "toolchain"}, hint=hint, rebuild=rebuild)


def toolchain_recipe(base: str, manifest: Manifest, needs: Needs) -> Recipe:
    toolchain = ["sh", "/opt/patchlab/toolchain.sh"]
    steps = ["USER root", "COPY prepare.sh toolchain.sh /opt/patchlab/", env("LANG", "C.UTF-8")]
    steps += [run([*toolchain, "everyday"])] if needs.projects else []
    for language, version in needs.toolchains.items():
        steps.append(run([*toolchain, f"for_{language}", version]))
        steps += [env(name, value.replace("~", manifest.home)) for name, value in _VARIABLES.get(language, {}).items()]
    steps += [prepare("packages", *sorted(needs.packages))] if needs.packages else []
    steps += [run([*toolchain, "optional", *sorted(needs.suggested)])] if needs.suggested else []
    steps += [run([*toolchain, "keep_path"]), prepare("home", manifest.image_user, manifest.home)]
    return Recipe(base, "\n".join([*steps, f"USER {manifest.image_user}"]), scripts("prepare.sh", "toolchain.sh"))


def ensure_service_image(context: Context, kind: str) -> str:
    """Built from Debian's packages on the base that the tools use, so that no further image is pulled."""
    base = context.configuration.base_image_overrides.get(DEBIAN, DEBIAN)
    steps = ["USER root", "COPY prepare.sh service.sh /opt/patchlab/", run(["sh", SERVICE_SCRIPT, kind, "install"])]
    recipe = Recipe(base, "\n".join(steps), scripts("prepare.sh", "service.sh"))
    hint = f"Name {kind} in ignore_detected in .patchlab.json to go without it."
    return ensure_image(context, kind, recipe, {KIND_LABEL: "service"}, hint=hint, rebuild=False)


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
