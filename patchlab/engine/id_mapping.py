"""Making a container's user the owner of the host's folders that it may write to.

The user's id and the owner's swap places, and all others stay. Unlike keep-id, that works as root too.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from patchlab.engine.capacity import Machine
from patchlab.engine.container_request import ContainerRequest


def needs_mapping(request: ContainerRequest) -> bool:
    """Not on a cached checkout, whose files have the usual ids."""
    return any(one.writable for one in request.binds) and not any(one.overlay_folder for one in request.volumes)


def mapping(request: ContainerRequest, machine: Machine, user: tuple[int, int]) -> dict[str, Any]:
    """The fields for the container's specification. `user` is its user's id and group."""
    owner = (0, 0)  # Rootless Podman has a user namespace, in which these are the user's own.
    with suppress(OSError):
        if not machine.rootless:
            status = Path(next(one.source for one in request.binds if one.writable)).stat()
            owner = (status.st_uid, status.st_gid)
    if owner == user:
        return {}
    users, groups = map(_swapped, user, owner, (machine.user_ids, machine.group_ids))
    return {"userns": {"nsmode": "private"}, "idmappings": {"UIDMap": users, "GIDMap": groups}}


def _swapped(one: int, other: int, count: int) -> list[dict[str, int]]:
    low, high = sorted((one, other))
    ranges = [(0, 0, low), (low, high, 1), (low + 1, low + 1, high - low - 1), (high, low, 1)]
    ranges.append((high + 1, high + 1, count - high - 1))
    return [
        {"container_id": inside, "host_id": outside, "size": size}
        for inside, outside, size in dict.fromkeys(ranges)
        if size > 0
    ]
