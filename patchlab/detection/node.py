"""Node: npm, pnpm, Yarn and Bun."""

import re
import shlex
from typing import Any

from msgspec import Struct

from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder

DEFAULT_VERSION = "22"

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

    tested = "no test specified" not in str(package.scripts.get("test", "no test specified"))
    return Finding(
        manager,
        install,
        ["package.json", *_LOCKS, ".npmrc", ".yarnrc.yml", "pnpm-workspace.yaml", "patches"],
        f"{manager} run test" if tested else None,
        {*package.dependencies, *package.dev_dependencies},
        _version(folder, package),
        ignored=["node_modules/", ".pnp.*", "**/.yarn/install-state.gz", "**/.yarn/unplugged/"],
    )


def _version(folder: Folder, package: _Package) -> str:
    """The major version that the project pins, or else the default if `engines` allows it."""
    if pinned := re.match(r"\s*v?(\d{2})\b", folder.text(".nvmrc") or folder.text(".node-version")):
        return pinned[1]
    wanted = str(package.engines.get("node", "")) if isinstance(package.engines, dict) else ""
    majors = re.findall(r"(?<![\d.<])(?<!< )(\d{2})\b", wanted)
    if not majors or DEFAULT_VERSION in majors:
        return DEFAULT_VERSION
    open_ended = ">" in wanted and "<" not in wanted
    return str(max([*majors, DEFAULT_VERSION] if open_ended else majors))
