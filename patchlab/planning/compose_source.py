"""A project's Compose files as the user has them, read once, so that what is trusted is what is used."""

import hashlib
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from patchlab.context import Context
from patchlab.detection.compose_files import Found, find_compose
from patchlab.detection.compose_roles import why_not_backing
from patchlab.errors import PatchlabError
from patchlab.settings.compose.reader import read_compose
from patchlab.settings.documents import invalid, read_settings_file
from patchlab.settings.own_recipe import OwnRecipe
from patchlab.tools.trust import TrustRequest


@dataclass(frozen=True)
class HostFiles:
    """A repository's files. They are known by their paths below `root`, even if they are read in a copy."""

    root: Path
    place: Path
    contents: dict[Path, bytes | None] = field(default_factory=dict, repr=False)

    def real(self, path: Path) -> Path | None:
        """Where its links lead. None if that is outside the repository's files."""
        if not path.is_relative_to(self.root):
            return None
        place, real = self.place.resolve(), Path(os.path.realpath(self.place / path.relative_to(self.root)))
        if not real.is_relative_to(place) or ".git" in real.relative_to(place).parts:
            return None
        return self.root / real.relative_to(place)

    def on_disk(self, path: Path) -> Path | None:
        return self.place / real.relative_to(self.root) if (real := self.real(path)) else None

    def is_file(self, path: Path) -> bool:
        try:
            return bool((found := self.on_disk(path)) and found.is_file())
        except OSError:  # Its folder is a container's, and closed to the user.
            return False

    def names(self, folder: Path) -> Mapping[str, bool]:
        try:
            with os.scandir(self.place / folder.relative_to(self.root)) as entries:
                return {one.name: one.is_dir(follow_symlinks=False) for one in entries}
        except OSError:
            return {}

    def read(self, path: Path) -> bytes | None:
        if path not in self.contents:
            found = self.on_disk(path)
            self.contents[path] = read_settings_file(found) if found and self.is_file(path) else None
        return self.contents[path]


@dataclass(frozen=True)
class ComposeSource:
    folder: Path
    files: HostFiles
    found: Found  # Read with the project's `.env` even if that is withheld, so it is only for the user's eyes.
    documents: Mapping[Path, bytes]  # The YAML files that went into it.
    own_service: str | None = None
    run_services: list[str] | None = None
    trusted: bool = False

    def request(self, context: Context) -> TrustRequest | None:
        """None if it names no image that would be run."""
        project = self.found.project
        images = [
            f"    may run as {one.name}: {one.image}"
            for one in project.services.values()
            if one.name != self.own_service and not one.build and not why_not_backing(one, project, self.folder)
        ]
        digest = hashlib.sha256(ascii(images).encode())  # `.env` may choose an image.
        for path, content in self.documents.items():
            digest.update(os.fsencode(path.relative_to(self.files.root)) + b"\0" + hashlib.sha256(content).digest())
        summary = [*(f"  {path}" for path in self.documents), *images]
        summary.append("    These get the lab's network, and none of this machine's folders, devices or ports.")
        request = TrustRequest(context, self.folder, digest.hexdigest(), summary, optional=True, is_compose=True)
        return request if images else None


def read_compose_source(
    context: Context, folder: Path, files: HostFiles, recipe: OwnRecipe | None, ignored: Collection[str]
) -> ComposeSource | None:
    documents: dict[Path, bytes] = {}

    def report(error: PatchlabError) -> None:
        context.warn("unreadable_project_file", f"Passing over a Compose file. {error.message}")

    def read(path: Path) -> bytes | None:
        if not files.real(path):
            raise invalid(path, f"it is outside {files.root}")
        if (content := files.read(path)) is not None:
            documents[path] = content
        return content

    if "compose" in ignored:
        return None
    named = [
        files.root / path.relative_to(files.place) if path.is_relative_to(files.place) else path
        for path in (recipe.compose_files if recipe else ())
    ]
    found = None if named else find_compose(files, folder, report)
    if not (paths := found.paths if found else named):
        return None
    try:
        project = read_compose(paths, read, {}, files.read)
    except PatchlabError as error:
        report(error)
        return None
    for note in project.notes:
        context.warn("unreadable_project_file", f"Passing over a file that Compose would read. {note}")
    own, wanted = (recipe.compose_service, recipe.run_services) if recipe and named else (None, None)
    return ComposeSource(folder, files, Found(paths, project, found.others if found else ()), documents, own, wanted)
