"""The image that adds a project's toolchains and system packages."""

from collections.abc import Mapping

from patchlab.context import Context
from patchlab.detection.needs import Needs
from patchlab.detection.python import choose_python
from patchlab.images.cache import KIND_LABEL, ensure_image, find_image
from patchlab.images.recipe import Recipe, env, envs, prepare, run, scripts
from patchlab.tools.manifest import Manifest

# Everything that a package manager installs goes under the home, where the sandbox's user can write.
_VARIABLES: Mapping[str, Mapping[str, str]] = {
    "python": {"VIRTUAL_ENV": "~/.venv", "UV_PROJECT_ENVIRONMENT": "~/.venv", "PATH": "~/.venv/bin:~/.local/bin:$PATH"},
    "node": {"NPM_CONFIG_PREFIX": "~/.local", "PATH": "~/.local/bin:/opt/node/bin:$PATH"},
    "go": {"PATH": "~/go/bin:$PATH"},
    "rust": {"PATH": "~/.cargo/bin:$PATH"},
    "ruby": {"GEM_HOME": "~/.gems", "PATH": "~/.gems/bin:$PATH"},
}
_WITHOUT_COMPILER = {"php", "java", "make"}
_BUILT_BY_VERSION = {"node", "rust"}


def adds_anything(needs: Needs) -> bool:
    return bool(needs.toolchains or needs.packages or needs.suggested)


def find_toolchain_image(context: Context, base: str, manifest: Manifest, needs: Needs) -> str | None:
    return find_image(context, "toolchain", toolchain_recipe(base, manifest, needs)) if adds_anything(needs) else base


def ensure_toolchain_image(context: Context, base: str, manifest: Manifest, needs: Needs, *, rebuild: bool) -> str:
    if not adds_anything(needs):
        return base
    hint = "Correct system_packages in .patchlab.json, or name what to pass over in its ignore_detected."
    recipe = toolchain_recipe(base, manifest, needs)
    return ensure_image(context, "toolchain", recipe, {KIND_LABEL: "toolchain"}, hint=hint, rebuild=rebuild)


def toolchain_recipe(base: str, manifest: Manifest, needs: Needs) -> Recipe:
    toolchain = ["sh", "/opt/patchlab/toolchain.sh"]
    steps = ["USER root", "COPY prepare.sh toolchain.sh /opt/patchlab/", env("LANG", "C.UTF-8")]
    # Podman reuses a layer that has the same steps before it, so what many projects need comes first.
    if needs.toolchains.keys() - {"make"}:
        steps.append(
            run([*toolchain, "basics", *(["compiler"] if needs.toolchains.keys() - _WITHOUT_COMPILER else [])])
        )
    for language, version in needs.toolchains.items():
        steps.append(run([*toolchain, f"for_{language}", version if language in _BUILT_BY_VERSION else ""]))
        steps += envs({name: value.replace("~", manifest.home) for name, value in _VARIABLES.get(language, {}).items()})
    if python := needs.wanted.get("python"):
        steps.append(run(["sh", "-ec", choose_python(python)]))
    steps += [prepare("packages", *sorted(needs.packages))] if needs.packages else []
    steps += [run([*toolchain, "optional", *sorted(needs.suggested)])] if needs.suggested else []
    steps += [run([*toolchain, "finish", manifest.image_user, manifest.home])]
    return Recipe(base, "\n".join([*steps, f"USER {manifest.image_user}"]), scripts("prepare.sh", "toolchain.sh"))
