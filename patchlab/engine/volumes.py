"""Named volumes."""

import json
from collections.abc import Mapping

from patchlab.engine.capacity import cached_machine
from patchlab.engine.connection import Connection
from patchlab.engine.container_request import LAB_LABEL, STATE_LABEL


def memory_options(*, selinux: bool) -> dict[str, str]:
    """Podman labels a volume's folder for containers, but not a file system that it mounts there."""
    label = ",context=system_u:object_r:container_file_t:s0" if selinux else ""
    return {"type": "tmpfs", "device": "tmpfs", "o": f"mode=0777{label}"}


class Volumes:
    def __init__(self, podman: Connection) -> None:
        self._podman, self._state = podman, str(podman.context.state)

    def exists(self, name: str) -> bool:
        return self.mountpoint(name) is not None

    def mountpoint(self, name: str) -> str | None:
        response = self._podman.repeatable("get", f"/volumes/{name}/json", allow=(404,))
        return str(response.json()["Mountpoint"]) if response.ok else None

    def labels(self, name: str) -> dict[str, str] | None:
        response = self._podman.repeatable("get", f"/volumes/{name}/json", allow=(404,))
        return (response.json()["Labels"] or {}) if response.ok else None

    def users(self, name: str) -> set[str]:
        """The owners of the containers that have it."""
        found = self._podman.listing("/containers/json", all=True, filters=json.dumps({"volume": [name]}))
        return {(one["Labels"] or {}).get(LAB_LABEL, "") for one in found}

    def create(self, name: str, labels: Mapping[str, str], *, in_memory: bool = False) -> str:
        """An in-memory volume is writable by any container, and is emptied once none mounts it."""
        options = memory_options(selinux=cached_machine(self._podman).selinux) if in_memory else None
        request = {"Name": name, "Label": {**labels, STATE_LABEL: self._state}, "Options": options}
        return str(self._podman.post_json("/volumes/create", request)["Mountpoint"])

    def listing(self) -> dict[str, dict[str, str]]:
        """The labels of each volume made from this state folder."""
        found = {one["Name"]: one["Labels"] or {} for one in self._podman.listing("/volumes/json")}
        return {name: labels for name, labels in found.items() if labels.get(STATE_LABEL) == self._state}

    def remove(self, name: str) -> bool:
        """Remove a volume unless a container uses it. Forcing it would remove the container too."""
        return bool(self._podman.repeatable("delete", f"/volumes/{name}", allow=(404, 409)).status_code != 409)
