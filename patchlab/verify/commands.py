"""What can be told of a test command without running it."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from patchlab.detection.folder import Folder
from patchlab.evidence.globs import RUNNER_FILES
from patchlab.evidence.report import Command
from patchlab.workspace.paths import join, matcher
from patchlab.workspace.store import EXECUTABLE, FILE, FOLDER, Store

_KNOWN = re.compile(
    r"(?:^|[\s/;&(])(?:pytest|-m unittest|jest|vitest|mocha|phpunit|mvn|go (?:-C[ =]\S+ )?test|cargo (?:[+-]\S+ )*test"
    r"|node\s.*--test|node --test)(?![\w./-])"
)
_PACKAGE_SCRIPT = re.compile(r"\b(?:npm|pnpm|yarn|bun|composer) (?:run(?:-script)? )?([\w:.-]+)")
# Words that may come before a program's name, and that only start it.
_WRAPPER = (
    r"\w+=\S*|[!{]|exec|if|then|else|do|env|time|nice|nohup|xvfb-run|npx|timeout(?:\s+(?:-s\s+\S+|-\S+|\d\S*))+"
    r"|(?:uv|poetry|pipenv|pdm|hatch|coverage)\s+run|bundle\s+exec"
)
_INTERPRETER = (
    r"(?:(?:[\w./-]*/)?(?:(?:ba|da|z)?sh|python[\d.]*|node|tsx|ts-node|ruby|php|perl)|source|\.)"
    r"""\s+(?:-[WX]\s+\S+\s+|-[^\scm]+\s+|--[\w-]+(?:=\S*)?\s+)*(?:<\s*)?["']?"""
)
# The first word of a simple command, or else the first that follows an interpreter and its flags.
_PROGRAM = re.compile(
    rf"""(?:^|[;&|(`\n]|(?<=sh -c ["']))\s*(?:(?:{_WRAPPER})\s+(?:-\S+\s+)*)*({_INTERPRETER})?([\w./-]+)"""
)
_MODULE = re.compile(r"\b(?:python[\d.]*|(?:uv|coverage)\s+run)\s+(?:-[WX]\s+\S+\s+|-\S+\s+)*?-[A-Zbsu]*m\s*(\w[\w.]*)")
_MODULE_FILES = ("{}.py", "{}/__main__.py", "src/{}.py", "src/{}/__main__.py")
_CHANGE_OF_FOLDER = re.compile(r"""\bcd\s+["']?([\w./-]+)""")
# A script called by another may be the code under test, unless it has one of these names.
_RUNS_TESTS = re.compile(
    r"(?:^|/)(?:ci/.*|(?:run[-_]?)?(?:tests?|checks?|ci)(?:\.\w+)?|(?:run[-_]?)?tests?[-_].*\.sh)$"
)
_SCRIPT_BYTES = 2**16
_RULES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile",),
    "bundle": ("Rakefile",),
    "rake": ("Rakefile",),
}


class _Package(Struct):
    scripts: dict[str, Any] | list[Any] = {}


@dataclass(frozen=True)
class CommandInfo:
    scripts: set[str]  # The workspace's paths that it may run.
    names_runner: bool  # Whether results are to be expected of it.
    texts: list[str]  # The text of the command and of its scripts.
    from_patch: bool = False  # Whether the original has no such command to run.


def read_command(store: Store, tree: str, command: Command) -> CommandInfo:
    """The package scripts that it names count as part of it, and so do the test scripts that its scripts call."""
    texts = [command.text]
    if _PACKAGE_SCRIPT.search(command.text):
        folder = Folder(store, command.folder, store.entries(store.subtree(tree, command.folder)))
        files = (folder.parse(name, _Package).scripts for name in ("package.json", "composer.json"))
        unread = {name: text for one in files if isinstance(one, dict) for name, text in one.items()}
        for text in texts:
            names = [prefix + name for name in _PACKAGE_SCRIPT.findall(text) for prefix in ("pre", "", "post")]
            texts += [str(unread.pop(name)) for name in names if name in unread]
    scripts = pending = {path for text in texts for path in _programs(text, command.folder)}
    read = []
    while pending:
        entries = store.lookup(tree, pending)
        called = set()
        for path in (path for path, entry in entries.items() if entry.mode in (FILE, EXECUTABLE)):
            text = store.read_start(entries[path].oid, _SCRIPT_BYTES).decode("utf-8-sig", "replace")
            text = re.sub(r"(?m)^\t[@-]+", "\t", text)  # As make's recipes may begin.
            read.append(text)
            called |= _programs(text, command.folder) | _programs(text, posixpath.dirname(path))
        found = store.lookup(tree, set(filter(_RUNS_TESTS.search, called)) - scripts)
        pending = {path for path, entry in found.items() if entry.mode in (FILE, EXECUTABLE)}
        scripts = scripts | pending
    return CommandInfo(scripts, any(map(_KNOWN.search, texts)), texts + read)


def is_from_patch(store: Store, before: str, after: str, command: Command, info: CommandInfo) -> bool:
    """Whether the original cannot run it, since only the patch has its script. The original's tests then do not run.

    So a file that is only named like an installed program or module does not count.
    """
    if info.names_runner or _files_in(store, before, info.scripts):
        return False
    is_runner = matcher(RUNNER_FILES.split())
    named = {path for text in info.texts for path in _paths(_script_names(text), text, command.folder)}
    return any(not is_runner(path) for path in _files_in(store, after, named))


def _files_in(store: Store, tree: str, paths: set[str]) -> set[str]:
    return {path for path, entry in store.lookup(tree, paths).items() if entry.mode != FOLDER}


def _programs(text: str, folder: str) -> set[str]:
    words = {word for _, word in _PROGRAM.findall(text)} | _script_names(text)
    words |= {form.format(name.replace(".", "/")) for name in _MODULE.findall(text) for form in _MODULE_FILES}
    return _paths(words, text, folder)


def _script_names(text: str) -> set[str]:
    """Those of its programs that are looked for in the folder, and never on PATH."""
    found = _PROGRAM.findall(text)
    names = {word for interpreter, word in found if (interpreter or "/" in word) and not word.startswith("-")}
    return names | {name for _, word in found for name in _RULES.get(word, ())}


def _paths(words: set[str], text: str, folder: str) -> set[str]:
    folders = {folder, *(join(folder, name) for name in _CHANGE_OF_FOLDER.findall(text))}
    paths = {posixpath.normpath(join(one, word)) for one in folders for word in words if word.strip("./")}
    return {path for path in paths if not path.startswith(("/", "..")) and path != "."}
