"""Named volumes."""

from collections.abc import Mapping

from patchlab.engine.connection import connect
from patchlab.engine.containers import STATE_LABEL
from patchlab.records.folders import state_folder


def exists(name: str) -> bool:
    return mountpoint(name) is not None


def mountpoint(name: str) -> str | None:
    """Where it lies on the engine's machine."""
    response = connect().request("get", f"/volumes/{name}/json", allow=(404,))
    return str(response.json()["Mountpoint"]) if response.ok else None


def create(name: str, labels: Mapping[str, str], *, in_memory: bool = False) -> str:
    """One in memory is open to every container that mounts it, and empty again once none does."""
    options = {"type": "tmpfs", "device": "tmpfs", "o": "mode=0777"} if in_memory else None
    request = {"Name": name, "Label": {**labels, STATE_LABEL: str(state_folder())}, "Options": options}
    return str(connect().post_json("/volumes/create", request)["Mountpoint"])


def listing() -> dict[str, dict[str, str]]:
    """The labels of each volume made from this state folder."""
    found = {one["Name"]: one["Labels"] or {} for one in connect().listing("/volumes/json")}
    return {name: labels for name, labels in found.items() if labels.get(STATE_LABEL) == str(state_folder())}


def remove(name: str) -> bool:
    """Remove a volume unless a container uses it. Forcing it would remove the container too."""
    return bool(connect().request("delete", f"/volumes/{name}", allow=(404, 409)).status_code != 409)
