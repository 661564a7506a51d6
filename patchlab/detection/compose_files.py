"""Finding the Compose files that describe a project's development services."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from patchlab.detection.compose_roles import why_not_backing
from patchlab.errors import PatchlabError
from patchlab.settings.compose.model import ComposeProject
from patchlab.settings.compose.reader import read_compose
from patchlab.settings.documents import MAXIMUM_BYTES, invalid
from patchlab.workspace.store import FOLDER, Entry, Store, is_file

_NAME = re.compile(r"(?:([\w.-]+?)[._-])??(?:docker[._-]|podman-)?compose(?:[._-]([\w.-]+))?\.ya?ml", re.ASCII)
_DEVELOPMENT = {"dev", "devel", "develop", "development", "devenv", "local", "deps", "dependencies", "services"}
_DEVELOPMENT |= {"middleware", "db", "database"}
_TESTS = {"test", "tests", "testing", "ci", "integration"}
_PRODUCTION = {"prod", "production", "deploy", "deployment", "staging", "release", "selfhost", "hosting", "swarm"}
_CONTAINERS = {"docker", ".docker", "compose", "docker-compose", "containers", "infra", "infrastructure", "ops"}
_FOLDERS = {*_CONTAINERS, *_DEVELOPMENT, *_TESTS, ".dev", "deploy", "scripts", "tools", "backend", "server", "api"}
_SUBFOLDERS = _CONTAINERS | _DEVELOPMENT | _TESTS | _PRODUCTION
_MOST_TRIED = 8


class Files(Protocol):
    def names(self, folder: Path) -> Mapping[str, bool]:
        """Each name in the folder, and whether it is a folder."""

    def read(self, path: Path) -> bytes | None: ...


@dataclass(frozen=True)
class TreeFiles:
    """A git tree as the folder `/`. It follows no link."""

    store: Store
    tree: str
    contents: dict[Path, bytes | None] = field(default_factory=dict)  # All that has been read.
    _folders: dict[Path, dict[str, Entry]] = field(default_factory=dict)

    def entry(self, path: Path) -> Entry | None:
        return Entry(FOLDER, self.tree) if path == path.parent else self._entries(path.parent).get(path.name)

    def names(self, folder: Path) -> Mapping[str, bool]:
        return {name: entry.mode == FOLDER for name, entry in self._entries(folder).items()}

    def read(self, path: Path) -> bytes | None:
        if path not in self.contents:
            entry = self.entry(path)
            content = self.store.read_start(entry.oid, MAXIMUM_BYTES + 1) if entry and is_file(entry) else None
            if content and len(content) > MAXIMUM_BYTES:
                raise invalid(path, "it is over 1 MiB, the limit for a settings file")
            self.contents[path] = content
        return self.contents[path]

    def _entries(self, folder: Path) -> dict[str, Entry]:
        if folder not in self._folders:
            entry = self.entry(folder)
            self._folders[folder] = self.store.entries(entry.oid) if entry and entry.mode == FOLDER else {}
        return self._folders[folder]


@dataclass(frozen=True)
class Found:
    paths: Sequence[Path]
    project: ComposeProject
    others: Sequence[Path] = ()  # The Compose files that were not chosen.


def find_compose(files: Files, root: Path, report: Callable[[PatchlabError], None]) -> Found | None:
    """The best file that has a backing service, with its base or its override."""
    candidates = sorted(_candidates(files, root, 0), key=lambda path: _rank(path.relative_to(root)))
    best = None
    for path in [one for one in candidates if "override" not in _words(one.name)][:_MOST_TRIED]:
        try:
            paths, project = _with_companions(files, path, candidates)
        except PatchlabError as error:
            report(error)
            continue
        found = Found(paths, project, [one for one in candidates if one not in paths])
        if any(not why_not_backing(one, project, root) for one in project.services.values()):
            return found
        best = best or found
    return best


def _candidates(files: Files, folder: Path, depth: int) -> Iterator[Path]:
    for name, is_folder in files.names(folder).items():
        if not is_folder and _NAME.fullmatch(name):
            yield folder / name
        elif is_folder and depth < 2 and name in (_FOLDERS if depth == 0 else _SUBFOLDERS):
            yield from _candidates(files, folder / name, depth + 1)


def _words(name: str) -> set[str]:
    """What a file's name says besides that it is a Compose file."""
    found = _NAME.fullmatch(name)
    return {word for part in (found.groups() if found else ()) if part for word in re.split("[._-]", part.lower())}


def _rank(path: Path) -> tuple[object, ...]:
    own = _words(path.name)
    words = own | {part.lstrip(".") for part in path.parent.parts}
    purposes = (words & _DEVELOPMENT and not words & _TESTS, len(path.parts) == 1 and not own, words & _TESTS, not own)
    purpose = next((at for at, fits in enumerate(purposes) if fits), len(purposes))
    unknown = len(own - _DEVELOPMENT - _TESTS)
    return bool(words & _PRODUCTION), purpose + unknown * len(purposes), len(path.parts), len(own), path


def _with_companions(files: Files, path: Path, candidates: Sequence[Path]) -> tuple[list[Path], ComposeProject]:
    def beside(*words: str) -> list[Path]:
        return [one for one in candidates if one.parent == path.parent and _words(one.name) == set(words)][:1]

    paths = [path] if _words(path.name) else [path, *beside("override")]
    project = read_compose(paths, files.read, {})
    services = project.services
    is_overlay = any(not (one.image or one.build) or one.depends_on.keys() - services for one in services.values())
    if is_overlay and _words(path.name) and beside():
        paths = [*beside(), path]
        project = read_compose(paths, files.read, {})
    return paths, project
