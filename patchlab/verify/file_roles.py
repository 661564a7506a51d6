"""Splitting a patch into changes to code, to tests and to the test runner."""

import json
import posixpath
import re
import sys
import tomllib
from collections.abc import Callable, Collection
from dataclasses import dataclass

from patchlab.evidence.globs import RUNNER_FILES, TESTS
from patchlab.evidence.report import Role
from patchlab.verify.collection import is_collected
from patchlab.verify.programs import build_files
from patchlab.workspace.paths import matcher
from patchlab.workspace.store import Change, Entry, Store

_READ_BYTES = 2**20
# As rustfmt lays one out.
_RUST_TESTS = re.compile(rb"^#\[cfg\(test\)\]\s*(?:#\[.*\]\s*)*(?:pub\S* )?mod \w+ \{(?s:.*?)^\}", re.MULTILINE)


def _keys(parse: Callable[[str], object], *paths: str) -> Callable[[str], object]:
    def pick(text: str) -> object:
        document, found = parse(text) if text else {}, []
        for path in paths:
            value = document
            for key in path.split("/"):
                value = value.get(key) if isinstance(value, dict) else None
            found.append(value)
        return found

    return pick


# Files that hold a runner's settings among other things, and how to pick those out.
SETTINGS: dict[str, Callable[[str], object]] = {
    "package.json": _keys(json.loads, "scripts", "config", "jest", "mocha", "ava", "babel"),
    "composer.json": _keys(json.loads, "scripts", "autoload-dev", "autoload/files", "config"),
    "pyproject.toml": _keys(tomllib.loads, "tool/pytest", "tool/tox", "project/entry-points/pytest11"),
    "Cargo.toml": _keys(tomllib.loads, "test", "lib", "profile", "package/autotests", "workspace/default-members"),
    "setup.cfg": re.compile(r"(?ms)^\[(?:tool:pytest|tox:tox|testenv).*?(?=^\[|\Z)").findall,
    "pom.xml": lambda text: [
        match[0] for match in re.finditer(r"(?s)<(build|properties|profiles|modules)>.*?</\1>", text)
    ],
}


@dataclass(frozen=True)
class Split:
    roles: dict[str, Role]
    judged: str  # The patch's code, with the original tests and runner.
    claimed: str  # The original code, with the patch's tests and runner.


def split(
    store: Store,
    before: str,
    after: str,
    scripts: Collection[str],
    code: Collection[str],
    commands: Collection[str] = (),
) -> Split:
    """`scripts` are the paths that the commands run, `commands` the texts of both, and `code` globs that overrule."""
    is_test, is_code = matcher(TESTS.split()), matcher(code)
    is_runner = matcher([*RUNNER_FILES.split(), *build_files(commands)])
    roles: dict[str, Role] = {}
    judged: dict[str, Entry | None] = {}
    claimed: dict[str, Entry | None] = {}
    for change in store.changes(before, after):
        path, old, new = change
        if is_code(path):
            roles[path] = "code"
        elif is_runner(path) or path in scripts or _shadows_python(change) or _changes_settings(store, change):
            roles[path] = "runner"
        elif is_test(path) or is_collected(store, before if old else after, path, commands, is_test):
            roles[path] = "test"
        elif crossed := _cross_rust(store, change):
            roles[path] = "both"
            judged[path], claimed[path] = crossed
        else:
            roles[path] = "code"
        if roles[path] in ("runner", "test"):
            judged[path], claimed[path] = old, new
    return Split(roles, store.edit(after, judged), store.edit(before, claimed))


def _read(store: Store, entry: Entry | None) -> bytes:
    return store.read_start(entry.oid, _READ_BYTES) if entry else b""


def _shadows_python(change: Change) -> bool:
    """`python -m pytest` would import a new top-level file in place of the standard library's."""
    name = change.path.removesuffix("/__init__.py").removesuffix(".py")
    return change.old is None and change.path.endswith(".py") and name in sys.stdlib_module_names


def _changes_settings(store: Store, change: Change) -> bool:
    if not (pick := SETTINGS.get(posixpath.basename(change.path))):
        return False
    try:
        old, new = (pick(_read(store, entry).decode("utf-8-sig")) for entry in (change.old, change.new))
    except (ValueError, RecursionError):
        return True
    return old != new


def _cross_rust(store: Store, change: Change) -> tuple[Entry, Entry] | None:
    """If inline tests changed, return (new code with old tests, old code with new tests)."""
    if not (change.path.endswith(".rs") and change.old and change.new):
        return None
    old, new = _read(store, change.old), _read(store, change.new)
    if _RUST_TESTS.findall(old) == _RUST_TESTS.findall(new) or _READ_BYTES in (len(old), len(new)):
        return None

    def crossed(code: bytes, tests: bytes, mode: str) -> Entry:
        modules = iter(_RUST_TESTS.findall(tests))
        return Entry(
            mode, store.write_blob(b"\n".join([_RUST_TESTS.sub(lambda _: next(modules, b""), code), *modules]))
        )

    return crossed(new, old, change.new.mode), crossed(old, new, change.old.mode)
