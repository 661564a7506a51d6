"""Node: npm, pnpm, Yarn and Bun."""

import re
import shlex
from typing import Any

from msgspec import Struct

from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder

_MAJORS = (22, 24, 20, 26, 18, 16, 14, 12, 10)  # In order of preference.
_RELEASE_NAMES = {"gallium": "16", "hydrogen": "18", "iron": "20", "jod": "22", "krypton": "24"}

_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}


class _Package(Struct, rename="camel"):
    package_manager: str = ""
    engines: Any = None
    workspaces: Any = None
    scripts: dict[str, Any] = {}
    dependencies: dict[str, Any] = {}
    dev_dependencies: dict[str, Any] = {}


def detect(folder: Folder) -> Finding | None:
    if not folder.has("package.json"):
        return None
    package = folder.parse("package.json", _Package)
    locked = [manager for name, manager in _LOCKS.items() if folder.has(name)]
    named = re.match(r"(npm|pnpm|yarn|bun)@(\d[\w.-]*)", package.package_manager)
    manager, version = named.groups() if named else (locked[0] if locked else "npm", "")

    if manager == "npm":
        # `npm ci` refuses a lock file that is behind its package.json.
        install = ["npm ci || npm install" if "npm" in locked else "npm install"]
    else:
        modern_yarn = manager == "yarn" and (not version.startswith("1.") if version else folder.has(".yarnrc.yml"))
        usual = {"pnpm": "10", "yarn": "4" if modern_yarn else "1", "bun": "1"}[manager]
        spec = f"{'@yarnpkg/cli-dist' if modern_yarn else manager}@{version or usual}"
        install = [shlex.join(["npm", "install", "--global", "--force", spec]), f"{manager} install"]
        if manager == "pnpm":  # It would choose another store where the workspace is a mount of its own.
            install.insert(1, 'pnpm config set --global store-dir "$HOME/.pnpm-store"')

    tested = "no test specified" not in str(package.scripts.get("test", "no test specified"))
    members = folder.everywhere("package.json") if package.workspaces or folder.has("pnpm-workspace.yaml") else []
    return Finding(
        manager,
        install,
        ["package.json", *_LOCKS, ".npmrc", ".yarnrc.yml", "pnpm-workspace.yaml", "patches", *members],
        f"{manager} run test" if tested else None,
        {*package.dependencies, *package.dev_dependencies},
        _version(folder, package),
        ignored=["node_modules/", ".pnp.*", "**/.yarn/install-state.gz", "**/.yarn/unplugged/"],
        whole=bool(members),
    )


def _version(folder: Folder, package: _Package) -> str:
    """The major version that the project pins, or else the first of ours that `engines` allows."""
    pinned = (folder.text(".nvmrc") or folder.text(".node-version")).strip().lower()
    if major := re.match(r"v?(\d+)", _RELEASE_NAMES.get(pinned.removeprefix("lts/"), pinned)):
        return major[1]
    wanted = str(package.engines.get("node", "")) if isinstance(package.engines, dict) else ""
    allowed = (major for major in _MAJORS for part in wanted.split("||") if _allows(part, major))
    return str(next(allowed, "")) if wanted else ""


def _allows(constraints: str, major: int) -> bool:
    """Whether the last release of a major version is within one of npm's ranges."""
    constraints = re.sub(r"(\S+) - (\S+)", r">=\1 <=\2", constraints)
    for sign, number, rest in re.findall(r"([<>]=?|)\s*v?(\d{1,3})((?:\.\w+)*)", constraints):
        least = int(number) + (sign == ">" and not rest)
        if not {">": major >= least, ">=": major >= least, "<": major < least, "<=": major <= least}.get(
            sign, major == least
        ):
            return False
    return True
