"""A sandbox on a cached checkout: two shared volumes that it only reads, under a volume of its own changes.

Volumes, and not an image layer, because Podman blocks every other command while it commits a layer.
"""

import os
from contextlib import suppress
from dataclasses import dataclass

from patchlab.engine import containers, volumes
from patchlab.images.recipe import LAYERS
from patchlab.records import checkouts
from patchlab.records.checkouts import Checkout
from patchlab.records.lab import Sandbox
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
    checkout = checkouts.load(key)
    if not (checkout and checkout.name and all(map(volumes.exists, shared_volumes(checkout.name)))):
        return None
    with suppress(GitError, FileNotFoundError):
        os.utime(checkouts.record_path(key))
        return Delta(checkout, *store.exchange(checkout.tree, tree, checkout.trees))
    return None


def shared_volumes(name: str) -> tuple[str, str]:
    return f"{name}-files", f"{name}-objects"


def own_volume(container: str) -> str:
    return f"{container}-layers"


def mounts(sandbox: Sandbox, lab: str) -> list[containers.Volume]:
    """The volumes for a sandbox's container, of which its own is made if need be."""
    if not sandbox.checkout:
        return []
    own = own_volume(sandbox.container)
    place = volumes.mountpoint(own) or volumes.create(own, {containers.LAB_LABEL: lab})
    overlays = [
        containers.Volume(name, at, ("O", f"upperdir={place}/{part}/upper", f"workdir={place}/{part}/work"))
        for name, at, part in zip(
            shared_volumes(sandbox.checkout), (sandbox.workspace, CACHE), ("files", "objects"), strict=True
        )
    ]
    # Its own is mounted so that Podman copies the image's empty folders into it, and never prunes it.
    return [containers.Volume(own, LAYERS, ("ro",)), *overlays]
