"""Making a container's user the owner of the host's folders that it may write to.

The user gets the owner's id on the host. Unlike keep-id, that works as root too.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from patchlab.engine.capacity import Machine
from patchlab.engine.container_request import ContainerRequest


def needs_mapping(request: ContainerRequest) -> bool:
    return any(one.writable for one in request.binds)


def mapping(request: ContainerRequest, machine: Machine, user: tuple[int, int]) -> dict[str, Any]:
    """The fields for the container's specification. `user` is its user's id and group."""
    owner = (0, 0)  # Rootless Podman has a user namespace, in which these are the user's own.
    with suppress(OSError):
        if not machine.rootless:
            status = Path(next(one.source for one in request.binds if one.writable)).stat()
            owner = (status.st_uid, status.st_gid)
    if owner == user:
        return {}
    users, groups = map(_ranges, user, owner, (machine.user_ids, machine.group_ids))
    return {"userns": {"nsmode": "private"}, "idmappings": {"UIDMap": users, "GIDMap": groups}}


def _ranges(user: int, owner: int, count: int) -> list[dict[str, int]]:
    """The user's id, the owner's and the last one change places, and all others stay.

    A swap of two would not do: in Podman's copy of the image, a file whose id is root's on the host goes to root.
    No id is left out, since Podman 4.3 then cannot mount its own folders.
    """
    moved = {user: owner, owner: count - 1, count - 1: user} if user != owner else {}
    ranges, start = [], 0
    for inside, outside in sorted(moved.items()):
        ranges += [(start, start, inside - start), (inside, outside, 1)]
        start = inside + 1
    ranges.append((start, start, count - start))
    return [{"container_id": inside, "host_id": outside, "size": size} for inside, outside, size in ranges if size > 0]
