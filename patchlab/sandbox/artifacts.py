"""Saving the files that a tool's manifest names as `extractable_artifacts`, such as its conversation."""

import posixpath
from functools import partial
from pathlib import Path

from patchlab.errors import name_some
from patchlab.records.lab import Artifact
from patchlab.sandbox.archives import save_files
from patchlab.sandbox.sandbox import Sandbox
from patchlab.workspace.paths import below, join

_MAX_BYTES = 2**30


def save_artifacts(sandbox: Sandbox, folder: Path, max_bytes: int = _MAX_BYTES, archives: Path | None = None) -> None:
    """The limit is for each artifact. `archives` holds those that the sandbox packed as it ended."""
    for number, artifact in enumerate(sandbox.record.artifacts):
        packed = archives / f"artifact-{number}.tar" if archives else None
        with (
            packed.open("rb")
            if packed and packed.exists()
            else sandbox.engine.containers.get_archive(sandbox.name, artifact.container_path)
        ) as stream:
            if stream:
                _, skipped = save_files(stream, folder, max_bytes, partial(_saved_name, artifact))
                if skipped:
                    sandbox.store.context.warn(
                        "artifact_skipped",
                        f"Not saved with {artifact.name}, being links, too large or too deep: {name_some(skipped)}",
                    )


def _saved_name(artifact: Artifact, member: str) -> str | None:
    inner = member.partition("/")[2]
    path = posixpath.join(artifact.container_path, inner).rstrip("/")
    if any(below(path, credential) is not None for credential in artifact.without):
        return None
    return join(artifact.archive_subpath, inner)
