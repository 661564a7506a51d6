"""The workspaces of package managers: which folders are their members, and which workspace a source belongs to."""

import json
import posixpath
import re
import tomllib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from patchlab.workspace.paths import ancestors

# Each file that may declare a workspace, and the file that its members have.
MEMBER_FILES = {
    "pnpm-workspace.yaml": "package.json",
    "package.json": "package.json",
    "pyproject.toml": "pyproject.toml",
    "Cargo.toml": "Cargo.toml",
    "go.work": "go.mod",
}
_LARGEST = 2**20


def member_patterns(name: str, text: str) -> list[str]:
    """A pattern that starts with ! excludes. A file that cannot be read has none."""
    if name == "go.work":
        uses = re.findall(r"(?m)^\s*use\b\s*(?:\(([^)]*)\)|(.*))", re.sub(r"//.*", "", text))
        return [path.strip('"`') for use in uses for path in "".join(use).split()]
    if name == "pnpm-workspace.yaml":
        return _strings(_read_yaml(text), "packages")
    if "workspace" not in text:
        return []
    try:
        data = json.loads(text) if name == "package.json" else tomllib.loads(text)
    except (ValueError, RecursionError):
        return []
    if name == "package.json":
        return _strings(data, "workspaces") or _strings(data, "workspaces", "packages")
    table = ("workspace",) if name == "Cargo.toml" else ("tool", "uv", "workspace")
    return _strings(data, *table, "members") + [f"!{one}" for one in _strings(data, *table, "exclude")]


def is_member(path: str, patterns: Sequence[str]) -> bool:
    matching = [one for one in patterns if _places(path, one.removeprefix("!"))[1]]
    return bool(matching) and not any(one.startswith("!") for one in matching)


def may_hold_members(path: str, patterns: Sequence[str]) -> bool:
    return any(_places(path, one)[0] for one in patterns if not one.startswith("!"))


def enclosing_workspace(root: Path, prefix: str) -> Path | None:
    """The file, above a folder of a repository on the host, that makes the folder a workspace's member."""
    for above in [*ancestors(prefix), ""] if prefix else []:
        for name, member_file in MEMBER_FILES.items():
            file = root / above / name
            try:
                if not (file.is_file() and (root / prefix / member_file).is_file()) or file.stat().st_size > _LARGEST:
                    continue
                text = file.read_text("utf-8-sig")
            except (OSError, ValueError):
                continue
            if is_member(posixpath.relpath(f"/{prefix}", f"/{above}"), member_patterns(name, text)):
                return file
    return None


def _places(path: str, pattern: str) -> tuple[bool, bool]:
    """Whether the pattern can match the path or something below it, and whether it matches the path itself."""
    parts = posixpath.normpath(pattern).split("/")

    def skipping(places: set[int]) -> set[int]:
        return places | {place + 1 for place in places if parts[place : place + 1] == ["**"]}

    places = skipping({0})
    for name in path.split("/"):
        matched = [place for place in places if place < len(parts) and _matches(name, parts[place])]
        places = skipping({place + (parts[place] != "**") for place in matched})
    return bool(places), len(parts) in places


def _matches(name: str, part: str) -> bool:
    braces = re.fullmatch(r"([^{]*)\{([^}]*)\}(.*)", part)
    choices = [braces[1] + one + braces[3] for one in braces[2].split(",")] if braces else [part]
    return any(fnmatchcase(name, one) for one in choices)


def _read_yaml(text: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, TypeError, RecursionError):
        return None


def _strings(data: Any, *keys: str) -> list[str]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return [one for one in data if isinstance(one, str)] if isinstance(data, list) else []
