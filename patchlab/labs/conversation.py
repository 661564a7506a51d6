"""Saving a tool's `extractable_artifacts` when its sandbox stops, and restoring them into the next."""

import logging
import posixpath
import shutil
from collections.abc import Collection
from functools import partial
from pathlib import Path

from patchlab.engine import containers
from patchlab.errors import name_some
from patchlab.records.lab import Artifact, Lab, Sandbox
from patchlab.sandbox.archives import save_files
from patchlab.tools.manifest import Manifest, container_path
from patchlab.workspace.paths import below, join

log = logging.getLogger(__name__)

_MOST_BYTES = 2**30


def artifacts_of(manifest: Manifest, credentials: Collection[str]) -> list[Artifact]:
    return [
        Artifact(
            one.name,
            container_path(one.container_path, manifest.home),
            one.archive_subpath.rstrip("/"),
            tuple(credentials),
        )
        for one in manifest.extractable_artifacts
    ]


def save_conversation(
    sandbox: Sandbox, folder: Path, most_bytes: int = _MOST_BYTES, archives: Path | None = None
) -> None:
    """The limit is for each artifact. `archives` holds those that the sandbox packed as it ended."""
    for number, artifact in enumerate(sandbox.artifacts):
        packed = archives / f"artifact-{number}.tar" if archives else None
        with (
            packed.open("rb")
            if packed and packed.exists()
            else containers.get_archive(sandbox.container, artifact.container_path)
        ) as stream:
            if stream:
                _, skipped = save_files(stream, folder, most_bytes, partial(_saved_name, artifact))
                if skipped:
                    log.warning(
                        "Not saved with %s, being links, too large or too deep: %s", artifact.name, name_some(skipped)
                    )


def _saved_name(artifact: Artifact, member: str) -> str | None:
    inner = member.partition("/")[2]
    path = posixpath.join(artifact.container_path, inner).rstrip("/")
    if any(below(path, credential) is not None for credential in artifact.without):
        return None
    return join(artifact.archive_subpath, inner)


def saved_conversation(lab: Lab, manifest: Manifest) -> dict[str, Path]:
    """What the tool's latest sessions left, by its path in a container."""
    own = (one for one in lab.sessions if one.tool == manifest.name and not one.only_looks)
    earlier = [lab.session_folder(one.number) / "artifacts" for one in own]
    saved = {}
    for artifact in manifest.extractable_artifacts:
        if found := [path for folder in earlier if (path := folder / artifact.archive_subpath).exists()]:
            saved[container_path(artifact.container_path, manifest.home)] = found[-1]
        elif earlier and artifact.required_for_resume:
            log.warning("No earlier session saved %s, so %s starts afresh.", artifact.name, manifest.display_name)
    return saved


def move_into(source: Path, destination: Path) -> None:
    """Replace a folder of a session by a newer one, if there is one."""
    if source.exists():
        shutil.rmtree(destination, ignore_errors=True)
        source.rename(destination)
