"""A sandbox on a cached checkout: two shared volumes that it only reads, under a volume of its own changes.

Volumes, and not an image layer, because Podman blocks every other command while it commits a layer.
"""

import os
from contextlib import suppress
from dataclasses import dataclass

from patchlab.engine.container_request import LAB_LABEL, VolumeMount
from patchlab.engine.engine import Engine
from patchlab.images.recipe import LAYERS
from patchlab.records import checkouts
from patchlab.records.checkouts import Checkout
from patchlab.records.lab import SandboxRecord
from patchlab.workspace.git import GitError
from patchlab.workspace.store import Store

CACHE = "/patchlab/cache"


@dataclass(frozen=True)
class Delta:
    """From a cached checkout to a sandbox's baseline."""

    checkout: Checkout
    new: list[str]
    stale: list[str]  # Objects that the baseline lacks, and so the sandbox must too.


def find_delta(store: Store, key: str, tree: str) -> Delta | None:
    """None if there is no such checkout, or no longer all of it."""
    context = store.context
    checkout = checkouts.load(context, key)
    if not (checkout and checkout.name and all(map(context.engine.volumes.exists, shared_volumes(checkout.name)))):
        return None
    with suppress(GitError, FileNotFoundError):
        os.utime(checkouts.record_path(context, key))
        return Delta(checkout, *store.object_delta(checkout.tree, tree, checkouts.trees_folder(context, checkout)))
    return None


def shared_volumes(name: str) -> tuple[str, str]:
    return f"{name}-files", f"{name}-objects"


def own_volume(container: str) -> str:
    return f"{container}-layers"


def mounts(engine: Engine, sandbox: SandboxRecord, owner: str) -> list[VolumeMount]:
    """The mounts for a sandbox's container. Its own volume is created if need be."""
    if not sandbox.checkout:
        return []
    own = own_volume(sandbox.container)
    place = engine.volumes.mountpoint(own) or engine.volumes.create(own, {LAB_LABEL: owner})
    overlays = [
        VolumeMount(name, at, overlay_folder=f"{place}/{part}")
        for name, at, part in zip(
            shared_volumes(sandbox.checkout), (sandbox.workspace, CACHE), ("files", "objects"), strict=True
        )
    ]
    # Its own volume is mounted so that Podman copies the image's empty folders into it, and never prunes it.
    return [VolumeMount(own, LAYERS, read_only=True), *overlays]
