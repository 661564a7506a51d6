"""Named volumes."""

from collections.abc import Mapping

from patchlab.engine.connection import connect
from patchlab.engine.containers import STATE_LABEL
from patchlab.records.folders import state_folder


def exists(name: str) -> bool:
    return bool(connect().request("get", f"/volumes/{name}/exists", allow=(404,)).ok)


def create(name: str, labels: Mapping[str, str]) -> None:
    connect().post_json("/volumes/create", {"Name": name, "Label": {**labels, STATE_LABEL: str(state_folder())}})


def remove(name: str) -> bool:
    """Remove a volume unless a container uses it. Forcing it would remove the container too."""
    return bool(connect().request("delete", f"/volumes/{name}", allow=(404, 409)).status_code != 409)
