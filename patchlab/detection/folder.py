"""A folder of a workspace tree, read from git so that no link is followed and no withheld file is seen."""

import itertools
import json
import os
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from patchlab.settings.documents import MAXIMUM_BYTES
from patchlab.workspace.monorepos import MEMBER_FILES, is_member, may_hold_members, member_patterns
from patchlab.workspace.paths import join
from patchlab.workspace.store import FOLDER, Entry, Store

Model = TypeVar("Model")

_PARSERS: dict[str, Callable[[str], Any]] = {
    "json": json.loads,
    "toml": tomllib.loads,
    **dict.fromkeys(("yml", "yaml"), lambda text: YAML(typ="safe", pure=True).load(text)),
}
_WIDEST, _DEEPEST = 2000, 6


@dataclass(frozen=True)
class Folder:
    store: Store
    at: str  # Its path in the workspace.
    entries: dict[str, Entry]
    parent: "Folder | None" = field(default=None, repr=False, compare=False)
    # What has been read or said already.
    _folders: dict[str, "Folder"] = field(default_factory=dict, repr=False, compare=False)
    _contents: dict[str, bytes] = field(default_factory=dict, repr=False, compare=False)
    _unreadable: set[str] = field(default_factory=set, repr=False, compare=False)

    def files(self, *patterns: str) -> list[str]:
        names = sorted(name for name, entry in self.entries.items() if entry.mode != FOLDER)
        return [name for pattern in patterns for name in names if fnmatchcase(name, pattern)]

    def has(self, *names: str) -> bool:
        return any(name in self.entries for name in names)

    def folder(self, path: str) -> "Folder":
        name, _, rest = path.partition("/")
        if name not in self._folders:
            entry = self.entries.get(name)
            found = self.store.entries(entry.oid) if entry and entry.mode == FOLDER else {}
            self._folders[name] = Folder(self.store, join(self.at, name), found, self)
        return self._folders[name].folder(rest) if rest else self._folders[name]

    def walk(self, enter: Callable[[str], bool], depth: int) -> dict[str, "Folder"]:
        """The folders below this one that `enter` accepts, by path and nearest first. Each level takes one process."""
        found, level = dict[str, Folder](), {"": self}
        for _ in range(depth):
            inner = [
                (join(path, name), parent, name)
                for path, parent in level.items()
                for name, entry in parent.entries.items()
                if entry.mode == FOLDER and enter(join(path, name))
            ][:_WIDEST]
            unread = [(parent, name) for _, parent, name in inner if name not in parent._folders]
            oids = [parent.entries[name].oid for parent, name in unread]
            for pieces, (parent, name), oid in zip(self.store.contents(oids), unread, oids, strict=True):
                entries = _tree_entries(b"".join(pieces), len(oid) // 2)
                parent._folders[name] = Folder(self.store, join(parent.at, name), entries, parent)
            level = {path: parent.folder(name) for path, parent, name in inner}
            found |= level
        return found

    def members(self, name: str) -> dict[str, "Folder"]:
        """The members, by path, of the workspace that this file declares."""
        patterns, file = member_patterns(name, self.text(name)), MEMBER_FILES[name]
        folders = self.walk(lambda path: may_hold_members(path, patterns) and "node_modules" not in path, _DEEPEST)
        members = {path: one for path, one in folders.items() if one.has(file) and is_member(path, patterns)}
        self._read([one for one in members.values() if one.entries[file].mode.startswith("10")], file)
        return members

    def _read(self, folders: Sequence["Folder"], name: str) -> None:
        unread = [one for one in folders if name not in one._contents]
        for pieces, one in zip(self.store.contents([one.entries[name].oid for one in unread]), unread, strict=True):
            one._contents[name] = b"".join(itertools.islice(pieces, MAXIMUM_BYTES // 2**20 + 1))

    def text(self, name: str) -> str:
        """Empty if there is no such file, or it cannot be read."""
        if "/" in name:
            child, _, rest = name.partition("/")
            return self.folder(child).text(rest)
        if name not in self.entries or not self.entries[name].mode.startswith("10"):
            return ""
        self._read([self], name)
        content = self._contents[name]
        try:
            if len(content) > MAXIMUM_BYTES:
                raise ValueError("it is over 1 MiB")
            # Windows PowerShell writes UTF-16, as in `pip freeze > requirements.txt`.
            return content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
        except ValueError as error:
            self._warn(name, error)
            return ""

    def parse(self, name: str, model: type[Model]) -> Model:
        """The model needs a default for every field, which is used if the file cannot be read."""
        try:
            text = self.text(name)
            data = _PARSERS[name.rpartition(".")[2]](text) if text.strip() else None
            return msgspec.convert({} if data is None else data, model)
        except (ValueError, TypeError, RecursionError, YAMLError, msgspec.ValidationError) as error:
            self._warn(name, error)
            return model()

    def _warn(self, name: str, error: Exception) -> None:
        if name in self._unreadable:
            return
        self._unreadable.add(name)
        reason = " ".join(str(error).split())[:200]
        self.store.context.warn(
            "unreadable_project_file",
            f"{join(self.at, name)} cannot be read, so what it asks for is not detected: {reason}",
        )


def _tree_entries(tree: bytes, oid_bytes: int) -> dict[str, Entry]:
    rows = re.findall(rb"(?s)(\d+) ([^\0]+)\0(.{%d})" % oid_bytes, tree)
    return {os.fsdecode(name): Entry(mode.decode().zfill(6), oid.hex()) for mode, name, oid in rows}
