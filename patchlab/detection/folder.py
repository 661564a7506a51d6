"""A folder of a workspace tree, read from git so that no link is followed and no withheld file is seen."""

import json
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import msgspec
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from patchlab.settings.documents import MAXIMUM_BYTES
from patchlab.workspace.paths import join
from patchlab.workspace.store import FOLDER, Entry, Store

Model = TypeVar("Model")

_PARSERS: dict[str, Callable[[str], Any]] = {
    "json": json.loads,
    "toml": tomllib.loads,
    **dict.fromkeys(("yml", "yaml"), lambda text: YAML(typ="safe", pure=True).load(text)),
}


@dataclass(frozen=True)
class Folder:
    store: Store
    at: str  # Its path in the workspace.
    entries: dict[str, Entry]

    def files(self, *patterns: str) -> list[str]:
        names = sorted(name for name, entry in self.entries.items() if entry.mode != FOLDER)
        return [name for pattern in patterns for name in names if fnmatchcase(name, pattern)]

    def has(self, *names: str) -> bool:
        return any(name in self.entries for name in names)

    def folder(self, name: str) -> "Folder":
        entry = self.entries.get(name)
        found = self.store.entries(entry.oid) if entry and entry.mode == FOLDER else {}
        return Folder(self.store, join(self.at, name), found)

    def everywhere(self, name: str) -> list[str]:
        """The paths of all the files of this name, however deep."""
        folders = {child: entry.oid for child, entry in self.entries.items() if entry.mode == FOLDER}
        listed = (f"{child}/{path}" for child, oid in folders.items() for path in self.store.paths(oid))
        return [path for path in listed if path.endswith(f"/{name}")]

    def text(self, name: str) -> str:
        """Empty if there is no such file, or it cannot be read."""
        if "/" in name:
            child, _, rest = name.partition("/")
            return self.folder(child).text(rest)
        if name not in self.entries or not self.entries[name].mode.startswith("10"):
            return ""
        content = self.store.read_start(self.entries[name].oid, MAXIMUM_BYTES + 1)
        try:
            if len(content) > MAXIMUM_BYTES:
                raise ValueError("it is over 1 MiB")
            return content.decode("utf-8-sig")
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
        reason = " ".join(str(error).split())[:200]
        self.store.context.warn(
            "unreadable_project_file",
            f"{join(self.at, name)} cannot be read, so what it asks for is not detected: {reason}",
        )
