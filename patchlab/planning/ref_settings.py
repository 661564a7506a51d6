"""A project's own files as a commit has them, for a lab that does not use the working tree."""

import hashlib
import os
import posixpath
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from patchlab.detection.compose_files import TreeFiles, find_compose
from patchlab.errors import PatchlabError
from patchlab.settings.compose.reader import read_compose
from patchlab.settings.documents import MAXIMUM_BYTES, invalid, parse
from patchlab.settings.project import FILE_NAME, ProjectFile, parse_project
from patchlab.tools.manifest import Manifest
from patchlab.workspace.checkout import write_files
from patchlab.workspace.git import lines
from patchlab.workspace.paths import join
from patchlab.workspace.store import FILE, LINK, Change, Entry, Store, is_file

_RECIPES = (".devcontainer", ".devcontainer.json", "Containerfile")
_DOCKERFILE = re.compile(rb"""["']?dockerfile["']?\s*:\s*["']([^"'\n]+)["']""")
_COMPOSE_FILE = re.compile(rb"""["']([^"'\n]+\.ya?ml)["']""")


@dataclass(frozen=True)
class RefSettings:
    """What takes the place of the files in the working trees."""

    files: Mapping[Path, ProjectFile | None] = field(default_factory=dict)  # Each .patchlab.json, by folder.
    copies: Mapping[Path, Path] = field(default_factory=dict)  # By root: a folder with the manifests and recipes.
    refs: Mapping[Path, str] = field(default_factory=dict)  # By root: the ref or commit that the copy was made from.
    of_base: bool = False  # Whether they are those of the base that a branch is verified against.

    def place(self, folder: Path, roots: Sequence[Path]) -> Path:
        """Where to read the manifests and recipes of a folder in one of these repositories."""
        root = max((one for one in roots if folder.is_relative_to(one)), default=None)
        return self.copies[root] / folder.relative_to(root) if root and root in self.copies else folder


def project_file_at(store: Store, tree: str, root: Path, prefix: str) -> ProjectFile | None:
    entry = _followed(store, tree, [path := join(prefix, FILE_NAME)]).get(path)
    if not entry:
        return None
    if len(content := store.read_start(entry.oid, MAXIMUM_BYTES + 1)) > MAXIMUM_BYTES:
        raise invalid(root / path, "it is over 1 MiB, the limit for a settings file")
    return parse_project(root / prefix, content)


def settings_in(store: Store, tree: str, prefixes: Sequence[str], *, compose: bool = True) -> dict[str, Entry]:
    """The manifests, limits, recipes and Compose files of a tree, with the files that they name."""
    recipes = [join(prefix, name) for prefix in prefixes for name in _RECIPES]
    found = _files(store, tree, [".patchlab/tools", ".patchlab/configuration.yaml", *recipes])
    named = [
        posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        for path, entry in found.items()
        for name in _names_in(store, path, entry)
    ]
    found |= _files(store, tree, named)
    return found | _files(store, tree, _compose_paths(TreeFiles(store, tree), prefixes if compose else (), named))


def _compose_paths(files: TreeFiles, prefixes: Sequence[str], named: Sequence[str]) -> list[str]:
    """All that is read in finding the Compose files, and in reading those that a devcontainer.json names."""
    for prefix in prefixes:
        find_compose(files, Path("/", prefix), lambda _error: None)
    paths = []
    for name in (name for name in named if name.endswith((".yml", ".yaml"))):
        with suppress(PatchlabError):  # It is reported when the copy is read.
            services = read_compose([Path("/", name)], files.read, {}).services
            paths += [one.build.dockerfile for one in services.values() if one.build]
    return [str(path)[1:] for path in (*paths, *files.contents) if is_file(files.entry(path))]


def copy_settings(store: Store, settings: Mapping[str, Entry]) -> Path:
    """A folder in the cache that has these files. It is named by its content, and so never changes."""
    cache = store.context.state_subfolder("cache")
    folder = cache / f"settings-{hashlib.sha256(ascii(sorted(settings.items())).encode()).hexdigest()[:32]}"
    if not folder.is_dir():
        with tempfile.TemporaryDirectory(dir=cache, prefix="settings-draft-") as scratch:
            (draft := Path(scratch, "files")).mkdir()
            write_files(store, draft, [Change(path, None, entry) for path, entry in settings.items()])
            with suppress(OSError):  # Another command has made it meanwhile.
                draft.rename(folder)
    os.utime(folder)
    return folder


def _files(store: Store, tree: str, paths: Sequence[str]) -> dict[str, Entry]:
    """The files at or below these paths. A link becomes the file that it leads to, if that is in the tree."""
    if not (paths := [path for path in paths if _is_plain(path)]):
        return {}
    rows = (row.split("\t", 1) for row in store.git.fields("ls-tree", "-r", "-z", tree, "--", *paths))
    listed = {path: Entry(*fields.split()[::2]) for fields, path in rows if _is_plain(path)}
    links = [path for path, entry in listed.items() if entry.mode == LINK]
    return {path: entry for path, entry in listed.items() if is_file(entry)} | _followed(store, tree, links)


def _followed(store: Store, tree: str, paths: Sequence[str]) -> dict[str, Entry]:
    found = {}
    for path in paths:
        answer = store.git.text("cat-file", "--batch-check", "--follow-symlinks", stdin=lines([f"{tree}:{path}"]))
        if blob := re.fullmatch(r"([0-9a-f]+) blob \d+", answer):
            found[path] = Entry(FILE, blob[1])
    return found


def _names_in(store: Store, path: str, entry: Entry) -> Iterator[str]:
    if path.endswith("devcontainer.json"):
        content = store.read_start(entry.oid, MAXIMUM_BYTES)
        yield from map(os.fsdecode, [*_DOCKERFILE.findall(content), *_COMPOSE_FILE.findall(content)])
    elif re.fullmatch(r"\.patchlab/tools/[^/]+\.ya?ml", path):
        with suppress(PatchlabError):  # It is reported when the tools are read.
            manifest = parse(Path(path), store.read_start(entry.oid, MAXIMUM_BYTES), Manifest)
            yield from (copy.host for copy in manifest.host_files)


def _is_plain(path: str) -> bool:
    """A fetched tree may have names that git would never check out."""
    return path.isprintable() and all(part.lower() not in ("", ".", "..", ".git") for part in path.split("/"))
