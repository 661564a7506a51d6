"""Node: npm, pnpm, Yarn and Bun."""

import re
import shlex
from typing import Any

from msgspec import Struct

from patchlab.detection.finding import Finding
from patchlab.detection.folder import Folder
from patchlab.detection.versions import WARNING

_MAJORS = (22, 24, 20, 26, 18, 16, 14, 12, 10)  # In order of preference.
_TEST_SCRIPTS = ("test", "test:unit", "tests")
_WITH_SCRIPTS = (
    """find . -path '*/node_modules/*' -name package.json -exec grep -lE '"(pre|post)?install" *:' {} + """
    r"""| sed -nE 's,.*/node_modules/((@[^/]+/)?[a-z0-9][^/]*)/package.json$,\1,p' | sort -u"""
)

_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}


class _Package(Struct, rename="camel"):
    package_manager: str = ""
    engines: Any = None
    volta: Any = None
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

    modern_yarn = manager == "yarn" and (not version.startswith("1.") if version else folder.has(".yarnrc.yml"))
    install = []
    if version := version or {"npm": "", "pnpm": "10", "yarn": "4" if modern_yarn else "1", "bun": "1"}[manager]:
        spec = f"{'@yarnpkg/cli-dist' if modern_yarn else manager}@{version}"
        install.append(shlex.join(["npm", "install", "--global", "--force", spec]))
    if manager == "pnpm":  # It would choose another store where the workspace is a mount of its own.
        install.append('pnpm config set --global store-dir "$HOME/.pnpm-store"')
    # `npm ci` refuses a lock file that is behind its package.json.
    usual = "npm ci" if manager == "npm" and "npm" in locked else f"{manager} install"
    install.append(f"{usual} || {{\n{_install_in_parts(manager, package, modern_yarn=modern_yarn)}\n}}")

    folder.parse("pnpm-workspace.yaml", dict)  # For the warning, if it cannot be read.
    found = folder.members("pnpm-workspace.yaml") or folder.members("package.json")
    members = {path: one.parse("package.json", _Package) for path, one in found.items()}
    test = _test(manager, package)
    locks = ["package.json", *_LOCKS, ".npmrc", ".yarnrc.yml", "patches"]
    return Finding(
        manager,
        install,
        [*locks, *(f"{path}/package.json" for path in members)],
        test,
        {name for one in (package, *members.values()) for name in (*one.dependencies, *one.dev_dependencies)},
        _version(package),
        ignored=["node_modules/", ".pnp.*", "**/.yarn/install-state.gz", "**/.yarn/unplugged/"],
        whole=False,
        members={path: None if test else _test(manager, one) for path, one in members.items()},
    )


def _install_in_parts(manager: str, package: _Package, *, modern_yarn: bool) -> str:
    """Managers give up when one package's script fails, as it does if it cannot download a browser or a binary."""
    flags = "--mode=skip-build" if modern_yarn else "--ignore-scripts"
    lines = [f"{manager} install {flags}{' --no-frozen-lockfile' * (manager == 'pnpm')}"]
    if manager == "bun":  # It has no command that runs one package's scripts.
        lines.append(f"echo '{WARNING}The install failed, and was repeated without the scripts of dependencies.'")
    else:
        rebuild = f"{manager if manager == 'pnpm' or modern_yarn else 'npm'} rebuild"
        warn = f'echo "{WARNING}The install script of $name failed, so that package may not work."'
        lines.append(f'for name in $({_WITH_SCRIPTS}); do {rebuild} "$name" || {warn}; done')
    own = [name for name in ("preinstall", "install", "postinstall", "prepare") if name in package.scripts]
    return "\n".join([*lines, *(f"{manager} run {name}" for name in own)])


def _test(manager: str, package: _Package) -> str | None:
    scripts = {name for name, text in package.scripts.items() if "no test specified" not in str(text)}
    return next((f"{manager} run {name}" for name in _TEST_SCRIPTS if name in scripts), None)


def _version(package: _Package) -> str:
    """The version that Volta pins, or else the first of our major versions that `engines` allows."""
    if isinstance(package.volta, dict) and re.fullmatch(r"[0-9]+(\.[0-9]+)*", str(package.volta.get("node"))):
        return str(package.volta["node"])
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
