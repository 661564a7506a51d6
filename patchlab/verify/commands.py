"""What can be told of a test command without running it."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from msgspec import Struct

from patchlab.detection.folder import Folder
from patchlab.evidence.globs import RUNNER_FILES
from patchlab.evidence.report import Command
from patchlab.verify.programs import Program, build_files, folders_in, included_in, programs_in
from patchlab.workspace.paths import join, matcher
from patchlab.workspace.store import EXECUTABLE, FILE, LINK, Entry, Store

_KNOWN = re.compile(
    r"(?:^|[\s/;&(])(?:pytest|-m unittest|jest|vitest|mocha|phpunit|mvn|go (?:-C[ =]\S+ )?test|cargo (?:[+-]\S+ )*test"
    r"|node\s.*--test|node --test)(?![\w./-])"
)
_PACKAGE_SCRIPT = re.compile(
    r"\b(?:npm|pnpm|yarn|bun|composer) (?:(?:-C|--dir|--prefix|--cwd)[ =]\S+ |-\S+ )*(?:run(?:-script)? )?([\w:.-]+)"
)
# A script called by another may be the code under test, unless it has one of these names.
_RUNS_TESTS = re.compile(
    r"(?:^|/)(?:ci/.*|(?:run[-_]?)?(?:tests?|checks?|ci)(?:\.\w+)?|(?:run[-_]?)?tests?[-_].*\.sh)$"
)
_SCRIPT_BYTES = 2**16
_MAX_BUILD_FILES = 100  # Those nearest the top are read, for the scripts that they call.


class _Package(Struct):
    scripts: dict[str, Any] | list[Any] = {}


@dataclass(frozen=True)
class CommandInfo:
    programs: list[Program]  # Those that it starts itself, or through a package script.
    scripts: set[str]  # The workspace's paths that it may run.
    names_runner: bool  # Whether results are to be expected of it.
    texts: list[str]  # The text of the command and of its scripts.
    is_new: bool = False  # Whether it was detected only with the patch.
    new_scripts: frozenset[str] = frozenset()  # Those that it needs, and that only the patch has.

    @property
    def from_patch(self) -> bool:
        """Whether the original cannot run it."""
        return self.is_new or bool(self.new_scripts)


def read_command(store: Store, tree: str, command: Command) -> CommandInfo:
    """Its package scripts and build rules count as part of it, and so do the test scripts that its scripts call."""
    parts = [(command.text, command.folder)]
    if _PACKAGE_SCRIPT.search(command.text):
        folders = sorted(folders_in(command.text, command.folder))
        parts += [(text, folder) for folder in folders for text in _package_scripts(store, tree, command.text, folder)]
    programs = [one for text, folder in parts for one in programs_in(text, folder)]
    texts, read = [text for text, _ in parts], []
    scripts = pending = {path for one in programs for path in one.paths}
    followed: list[str] = []
    while pending:
        called, linked = set[str](), set[str]()
        for path, entry in _files(store, tree, pending).items():
            text = store.read_start(entry.oid, _SCRIPT_BYTES).decode("utf-8-sig", "replace")
            if entry.mode == LINK:
                linked.add(posixpath.normpath(join(posixpath.dirname(path), text)))
                continue
            read.append(text := re.sub(r"(?m)^\t[@-]+", "\t", text))  # As make's recipes may begin.
            for folder in {command.folder, posixpath.dirname(path)}:
                called.update(*(one.paths for one in programs_in(text, folder)))
                linked |= included_in(text, folder)
        if (globs := build_files(texts + read)) != followed:
            followed, rules = globs, filter(matcher(globs), store.paths(tree))
            linked.update(sorted(rules, key=lambda path: path.count("/"))[:_MAX_BUILD_FILES])
        linked = {path for path in linked if not path.startswith(("/", ".."))}
        pending = {*_files(store, tree, {*filter(_RUNS_TESTS.search, called)} - scripts), *linked - scripts}
        scripts = scripts | pending
    return CommandInfo(programs, scripts, any(map(_KNOWN.search, texts)), texts + read)


def with_new_scripts(store: Store, before: str, after: str, info: CommandInfo) -> CommandInfo:
    """A file that is only named like an installed program, or like a script that the original has, does not count."""
    is_runner, present = matcher(RUNNER_FILES.split()), _files(store, before, info.scripts)
    lacking = [one.paths for one in info.programs if not one.may_be_installed and one.paths.isdisjoint(present)]
    added = _files(store, after, set[str]().union(*lacking))
    return replace(info, new_scripts=frozenset(path for path in added if not is_runner(path)))


def _package_scripts(store: Store, tree: str, command: str, at: str) -> list[str]:
    folder = Folder(store, at, store.entries(store.subtree(tree, at)))
    files = (folder.parse(name, _Package).scripts for name in ("package.json", "composer.json"))
    unread = {name: text for one in files if isinstance(one, dict) for name, text in one.items()}
    texts = [command]
    for text in texts:
        names = [prefix + name for name in _PACKAGE_SCRIPT.findall(text) for prefix in ("pre", "", "post")]
        texts += [str(unread.pop(name)) for name in names if name in unread]
    return texts[1:]


def _files(store: Store, tree: str, paths: Collection[str]) -> dict[str, Entry]:
    return {path: one for path, one in store.lookup(tree, paths).items() if one.mode in (FILE, EXECUTABLE, LINK)}
