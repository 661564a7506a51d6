"""Saving the files that a tool's manifest names as `extractable_artifacts`, such as its conversation."""

import json
import posixpath
from functools import partial
from pathlib import Path

from patchlab.errors import name_some
from patchlab.records.lab import Artifact
from patchlab.sandbox.archives import save_files
from patchlab.sandbox.sandbox import Sandbox
from patchlab.workspace.paths import below, join

_MAX_BYTES = 2**30
_MAX_SETTINGS_BYTES = 2**26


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
                if artifact.keys:
                    _keep_keys(folder / artifact.archive_subpath, artifact.keys)
                if skipped:
                    sandbox.store.context.warn(
                        "artifact_skipped",
                        f"Not saved with {artifact.name}, being links, too large or too deep: {name_some(skipped)}",
                    )


def _keep_keys(path: Path, keys: tuple[str, ...]) -> None:
    """A tool may keep its account, or a part of its key, beside its settings."""
    if path.is_file():
        try:
            with path.open("rb") as file:
                fields = json.loads(file.read(_MAX_SETTINGS_BYTES))
            path.write_text(json.dumps({key: fields[key] for key in keys if key in fields}))
        except (ValueError, TypeError, RecursionError):
            path.unlink()


def _saved_name(artifact: Artifact, member: str) -> str | None:
    inner = member.partition("/")[2]
    path = posixpath.join(artifact.container_path, inner).rstrip("/")
    if any(below(path, credential) is not None for credential in artifact.without):
        return None
    return join(artifact.archive_subpath, inner)
