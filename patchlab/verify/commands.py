"""What can be told of a test command without running it."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from patchlab.detection.folder import Folder
from patchlab.evidence.report import Command
from patchlab.workspace.paths import join
from patchlab.workspace.store import Store

_KNOWN = re.compile(
    r"(?:^|[\s/;&(])(?:pytest|jest|vitest|mocha|phpunit|mvn|go test|cargo test|node\s.*--test|node --test)(?![\w./-])"
)
_PACKAGE_SCRIPT = re.compile(r"\b(?:npm|pnpm|yarn|bun|composer) (?:run(?:-script)? )?([\w:.-]+)")
# The first word of a simple command, or else the first that follows an interpreter and its flags.
_PROGRAM = re.compile(
    r"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+|exec\s+)*(?:(?:sh|bash|python[\d.]*|node|ruby|php|perl)\s+(?:-[^\scm]+\s+)*)?([\w./-]+)"
)
_RULES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile",),
    "bundle": ("Rakefile",),
    "rake": ("Rakefile",),
}


class _Package(Struct):
    scripts: dict[str, Any] | list[Any] = {}


@dataclass(frozen=True)
class Reading:
    scripts: set[str]  # The workspace's paths that it may run.
    names_runner: bool  # Whether results are to be expected of it.
    from_patch: bool = False  # Whether the original has no such command to run.


def read_command(store: Store, tree: str, command: Command) -> Reading:
    """The package scripts that it names count as part of it."""
    texts = [command.text]
    if _PACKAGE_SCRIPT.search(command.text):
        folder = Folder(store, command.folder, store.entries(store.subtree(tree, command.folder)))
        files = (folder.parse(name, _Package).scripts for name in ("package.json", "composer.json"))
        unread = {name: text for one in files if isinstance(one, dict) for name, text in one.items()}
        for text in texts:
            names = [prefix + name for name in _PACKAGE_SCRIPT.findall(text) for prefix in ("pre", "", "post")]
            texts += [str(unread.pop(name)) for name in names if name in unread]
    programs = {word for text in texts for word in _PROGRAM.findall(text)}
    programs |= {name for word in programs for name in _RULES.get(word, ())}
    scripts = {posixpath.normpath(join(command.folder, word)) for word in programs}
    return Reading(
        {path for path in scripts if not path.startswith(("/", "..")) and path != "."}, any(map(_KNOWN.search, texts))
    )
