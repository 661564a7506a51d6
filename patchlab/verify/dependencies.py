"""Which of the original's dependencies a patch removes, or names another version of.

Only Python, Node and PHP load whatever is installed. The tools of Go, Rust, Java and Ruby go by the patch's own files.
"""

import ast
import configparser
import json
import posixpath
import re
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from patchlab.detection.needs import Project
from patchlab.detection.python import TEST_GROUP
from patchlab.workspace.paths import join
from patchlab.workspace.store import FOLDER, SUBMODULE, Store

_READ_BYTES = 64 * 2**20
_OVERRIDES = "the overrides"
_PARSE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, SyntaxError, RecursionError, configparser.Error)

# A name, and what is asked of it.
Pairs = Iterable[tuple[str, str]]
Reader = Callable[[str], Pairs]


def outdated(store: Store, trees: tuple[str, str], before: Sequence[Project], after: Sequence[Project]) -> list[str]:
    names = set()
    for project in before:
        later = [one for one in after if (one.language, one.folder.at) == (project.language, project.folder.at)]
        asked, locked = _read_versions(store, trees[0], [project])
        now_asked, now_locked = _read_versions(store, trees[1], later)
        names |= {name for name, versions in asked.items() if _strictest(versions) != _strictest(now_asked[name])}
        # To add an override is to change a version.
        names |= {name for name in now_asked.keys() - asked.keys() if name.startswith(_OVERRIDES)}
        # A new dependency may bring a second version of an old one.
        names |= {name for name, versions in locked.items() if versions - now_locked[name]}
    return sorted(names)


def _strictest(versions: set[str]) -> set[str]:
    return versions - {""} or versions


def _read_versions(
    store: Store, tree: str, projects: Sequence[Project]
) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """What the manifests ask for, and what the lock files hold."""
    asked, locked = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for project in projects:
        paths = {posixpath.normpath(join(project.folder.at, path)) for path in project.finding.locks}
        for path, entry in store.lookup(tree, [path for path in paths if not path.startswith(("/", ".."))]).items():
            folder, file = posixpath.split(path)
            other = _requirements_file if project.language == "python" and not file.startswith(".") else None
            if entry.mode in (FOLDER, SUBMODULE) or not (read := _LOCKS.get(file) or _MANIFESTS.get(file, other)):
                continue
            text = store.read_start(entry.oid, _READ_BYTES).decode("utf-8-sig", "replace").replace("\r\n", "\n")
            try:
                pairs = [*read(text)]
            except _PARSE_ERRORS:
                pairs = [(f"what {path} names", entry.oid)]
            member = (
                f" in {folder}" if file in ("package.json", "pyproject.toml") and folder != project.folder.at else ""
            )
            for name, version in pairs:
                (locked if file in _LOCKS else asked)[name + member].add(version)
    return asked, locked


def _get(document: Any, path: str) -> Any:
    for key in path.split("/"):
        document = document.get(key) if isinstance(document, dict) else None
    return document or {}


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True, default=str)


def _overrides(file: object, *paths: str) -> Pairs:
    return [(_OVERRIDES, _text(found)) for path in paths if (found := _get(file, path))]


def _requirements(lines: Iterable[object], group: str = "") -> Iterator[tuple[str, str]]:
    """A group that is not installed for the tests cannot stand in for one that is."""
    suffix = f" ({group})" if group and not TEST_GROUP.fullmatch(group) else ""
    for line in lines:
        text = re.sub(r"(?:^|\s)#.*|--hash[= ]\S+|\s", "", str(line)).replace("'", '"')
        if match := re.fullmatch(r"(\w[\w.-]*)([\[(<>=!~;@].*)?", text):
            clauses = re.findall(r"[<>=!~]=*[^,;)]+|[^<>=!~,()]+", match[2] or "")
            yield re.sub(r"[-_.]+", "-", match[1]).lower() + suffix, ",".join(sorted(clauses))
        elif text and (not text.startswith("-") or text.startswith(("-e", "--editable"))):
            yield text + suffix, ""


def _requirements_file(text: str) -> Pairs:
    return _requirements(text.replace("\\\n", " ").split("\n"))


def _pyproject(text: str) -> Iterator[tuple[str, str]]:
    file = tomllib.loads(text)
    yield from _requirements([*_get(file, "project/dependencies"), *_get(file, "tool/uv/dev-dependencies")])
    for path in ("project/optional-dependencies", "dependency-groups"):
        for group, lines in _get(file, path).items():
            yield from _requirements(lines, group)
    poetry = _get(file, "tool/poetry")
    tables = [_get(poetry, "dependencies"), _get(poetry, "dev-dependencies"), _get(file, "tool/uv/sources")]
    for table in (*tables, *(_get(group, "dependencies") for group in _get(poetry, "group").values())):
        yield from ((name.lower(), _text(version)) for name, version in table.items() if name != "python")
    yield from _overrides(file, "tool/uv/override-dependencies", "tool/uv/constraint-dependencies")


def _setup_cfg(text: str) -> Iterator[tuple[str, str]]:
    file = configparser.ConfigParser(interpolation=None)
    file.read_string(text)
    yield from _requirements(file.get("options", "install_requires", fallback="").split("\n"))
    for group, lines in file.items("options.extras_require") if file.has_section("options.extras_require") else ():
        yield from _requirements(lines.split("\n"), group)


def _setup_py(text: str) -> Pairs:
    """The strings in the arguments that name dependencies, and in the variables that those use."""
    values = defaultdict[object, list[ast.AST]](list)
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.keyword):
            values[node.arg].append(node.value)
        elif isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                values[getattr(key, "value", None)].append(value)
        elif isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            values[getattr(target, "id", None)].append(node.value)
    names, strings = ["install_requires", "extras_require", "tests_require"], []
    for name in names:
        for node in (node for value in values.pop(name, ()) for node in ast.walk(value)):
            if isinstance(node, ast.Name):
                names.append(node.id)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                strings += node.value.split("\n")
    return _requirements(strings)


def _package_json(text: str) -> Iterator[tuple[str, str]]:
    file = json.loads(text)
    for table in ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies"):
        yield from ((name, _text(version)) for name, version in _get(file, table).items())
    yield from _overrides(file, "overrides", "resolutions", "pnpm/overrides")


def _composer_json(text: str) -> Pairs:
    file = json.loads(text)
    tables = _get(file, "require") | _get(file, "require-dev")
    return [(name.lower(), _text(version)) for name, version in tables.items() if "/" in name]


def _python_lock(text: str) -> Pairs:
    """The project's own version is in there too."""
    packages = [
        one for one in _get(tomllib.loads(text), "package") if not {"editable", "virtual"} & {*_get(one, "source")}
    ]
    return [(one["name"], _text([one.get("version"), one.get("source")])) for one in packages]


def _pipfile(text: str) -> Pairs:
    file = tomllib.loads(text)
    return [(name.lower(), _text(one)) for name, one in (_get(file, "packages") | _get(file, "dev-packages")).items()]


def _pipenv_lock(text: str) -> Pairs:
    file = json.loads(text)
    packages = _get(file, "default") | _get(file, "develop")
    return [(name, _text([one.get("version"), one.get("ref")])) for name, one in packages.items()]


def _npm_lock(text: str) -> Pairs:
    file = json.loads(text)
    installed = {path: one for path, one in _get(file, "packages").items() if "node_modules/" in path}
    packages = installed or _get(file, "dependencies")
    return [(path.rpartition("node_modules/")[2], _text(one.get("version"))) for path, one in packages.items()]


def _composer_lock(text: str) -> Pairs:
    file = json.loads(text)
    return [(one["name"], _text(one["version"])) for one in (*_get(file, "packages"), *_get(file, "packages-dev"))]


_MANIFESTS: dict[str, Reader] = {
    "pyproject.toml": _pyproject,
    "setup.cfg": _setup_cfg,
    "Pipfile": _pipfile,
    "setup.py": _setup_py,
    "package.json": _package_json,
    "composer.json": _composer_json,
}
_LOCKS: dict[str, Reader] = {
    "uv.lock": _python_lock,
    "poetry.lock": _python_lock,
    "pdm.lock": _python_lock,
    "Pipfile.lock": _pipenv_lock,
    "package-lock.json": _npm_lock,
    "npm-shrinkwrap.json": _npm_lock,
    "composer.lock": _composer_lock,
    "yarn.lock": re.compile(r'(?m)^"?(@?[^@\s"]+)@.*:\n +version:? "?([^"\s]+)').findall,
    "pnpm-lock.yaml": re.compile(r"""(?m)^  ['"]?/?(@?[^@\s'"]+)[@/](\d[^\s:('"_]*)""").findall,
    "bun.lock": re.compile(r'\["(@?[^@"]+)@([^"]+)"').findall,
    "bun.lockb": lambda text: [("what bun.lockb names", text)],
}
