"""A sandbox that starts from a spare checkout: two volumes of its own, with the files and with their git objects."""

from contextlib import suppress
from dataclasses import dataclass

from patchlab.context import Context
from patchlab.engine.container_request import VolumeMount
from patchlab.records import checkouts
from patchlab.records.checkouts import Spare
from patchlab.workspace.git import GitError
from patchlab.workspace.store import Store

CACHE = "/patchlab/cache"


@dataclass(frozen=True)
class Delta:
    """From a spare to a sandbox's baseline."""

    spare: Spare
    new: list[str]
    stale: list[str]  # Objects that the baseline lacks, and so the sandbox must too.


def take_spare(store: Store, key: str, container: str, tree: str) -> Delta | None:
    """None if no spare is ready, or somebody has deleted part of it."""
    context = store.context
    if (spare := checkouts.take(context, key, container)) and all(
        map(context.engine.volumes.exists, volumes(spare.name))
    ):
        with suppress(GitError):
            return Delta(spare, *store.object_delta(spare.tree, tree, checkouts.folder(context, spare.name)))
    return None


def volumes(name: str) -> tuple[str, str]:
    return f"{name}-files", f"{name}-objects"


def mounts(name: str, workspace: str) -> list[VolumeMount]:
    return [VolumeMount(volume, at) for volume, at in zip(volumes(name), (workspace, CACHE), strict=True)]


def remove_spare(context: Context, container: str, *, lazily: bool = False) -> None:
    """Once its container, a name or a glob, is gone. `lazily` leaves the slow part to the next refill."""
    for name in checkouts.release(context, container):
        for volume in () if lazily else volumes(name):
            context.engine.volumes.remove(volume)
