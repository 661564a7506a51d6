"""What a sandbox gets in ~/context: the user's files, and a summary of each source's git state."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from patchlab.errors import UsageError
from patchlab.labs.lab import Lab
from patchlab.sandbox.payload import Payload
from patchlab.workspace.history.summary import describe
from patchlab.workspace.snapshot import Snapshot
from patchlab.workspace.store import Store


def keep_context(lab: Lab, paths: Sequence[Path]) -> None:
    """Copy files into the lab, so that later sessions get them too. Each replaces any of the same name."""
    named = {path.resolve().name: path for path in paths}
    if len(named) < len({path.resolve() for path in paths}):
        raise UsageError("Two --context paths have the same name.", "Rename one, or pass their parent folder.")
    for name, path in named.items():
        if lab.folder.is_relative_to(path.resolve()):
            raise UsageError(f"--context {path} holds Patchlab's own state.", "Name a smaller folder.")
        kept = lab.folder / "context" / name
        kept.parent.mkdir(exist_ok=True)
        if kept.is_dir():
            shutil.rmtree(kept)
        kept.unlink(missing_ok=True)
        if path.is_dir():
            shutil.copytree(path, kept, symlinks=True)
        else:
            shutil.copy2(path, kept)


def add_context(payload: Payload, store: Store, folder: Path, snapshots: Sequence[Snapshot]) -> None:
    """`folder` holds the user's files, if it exists."""
    home = payload.sandbox.home
    if folder.is_dir():
        payload.copy(folder, f"{home}/context")
    for snapshot in snapshots:
        for mount in snapshot.mounts:
            for name, content in describe(store, snapshot, mount).items():
                payload.write(f"{home}/context/sources/{mount.at or snapshot.host.root.name}/{name}", content)
