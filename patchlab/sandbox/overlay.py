"""The mounts of a sandbox of format 1 that lies on an overlay, for reading its work from another container."""

from patchlab.engine.container_request import VolumeMount
from patchlab.engine.engine import Engine
from patchlab.records.lab import SandboxRecord


def own_volume(container: str) -> str:
    return f"{container}-layers"


def mounts(engine: Engine, sandbox: SandboxRecord) -> list[VolumeMount]:
    place = engine.volumes.mountpoint(own_volume(sandbox.container))
    return [VolumeMount(f"{sandbox.checkout}-files", sandbox.workspace, overlay_folder=f"{place}/files")]
