"""Services beside a sandbox. They share its network, so they are on its localhost and reach only what it can."""

import io
import signal
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from patchlab.engine.container_request import ContainerRequest, VolumeMount
from patchlab.engine.engine import Engine
from patchlab.engine.stopping import stop_together
from patchlab.records.lab import SandboxRecord
from patchlab.sandbox.archives import pieces
from patchlab.sandbox.service_data import ensure_volume
from patchlab.workspace.paths import below
from patchlab.workspace.store import Entry, Store

# A health check may hold a password, so the service's container keeps it, and no record does.
READINESS_VARIABLE = "PATCHLAB_READINESS"
_STOP_SECONDS = 10


@dataclass(frozen=True)
class Readiness:
    format: int = 1
    after: dict[str, str] = field(default_factory=dict)  # The services that it depends on, each with the condition.
    ports: list[int] = field(default_factory=list)  # It is up once it listens on one of these,
    health: list[str] = field(default_factory=list)  # and then this command succeeds,
    seconds: float = 0  # within this time.
    failures: str = ""  # A file in which it names the init scripts that have failed.


@dataclass(frozen=True, kw_only=True)
class ServiceSpec:
    name: str  # It ends the container's name.
    title: str
    kind: str = ""
    origin: str = ""  # The image's name or the package, for the tool to read.
    image: str
    # None leaves each of these to the image.
    entrypoint: Sequence[str] | None = None
    arguments: Sequence[str] | None = field(default=None, repr=False)
    user: str | None = None
    folder: str | None = None
    stop_signal: int | None = None
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    files: Mapping[str, Entry | bytes] = field(default_factory=dict, repr=False)
    volumes: Mapping[str, str] = field(default_factory=dict)  # Each one's path, and what identifies its data.
    hosts: Sequence[str] = ()
    ports: Sequence[int] = ()
    readiness: Readiness = field(default_factory=Readiness, repr=False)
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)  # For the sandbox, and never for an install.


def variables_of(services: Sequence[ServiceSpec]) -> dict[str, str]:
    """Those of the first service of each kind. DATABASE_URL is PostgreSQL's if there is one."""
    first = {one.kind: one for one in reversed(services) if one.variables}
    ordered = sorted(first.values(), key=lambda one: one.kind == "postgresql")
    return {name: value for one in ordered for name, value in one.variables.items()}


def create_service(store: Store, service: ServiceSpec, sandbox: ContainerRequest, keeper: str) -> None:
    """`keeper` is what its data belongs to."""
    engine, name = store.context.engine, f"{sandbox.name}-{service.name}"
    volumes = [
        VolumeMount(ensure_volume(engine, keeper, sandbox.owner, data), path) for path, data in service.volumes.items()
    ]
    request = ContainerRequest(
        name=name,
        owner=sandbox.owner,
        image=service.image,
        command=service.entrypoint,
        arguments=service.arguments,
        user=service.user,
        folder=service.folder,
        environment={**service.environment, READINESS_VARIABLE: msgspec.json.encode(service.readiness).decode()},
        limits=sandbox.limits,
        volumes=volumes,
        level=sandbox.level,
        stop_signal=service.stop_signal if volumes else signal.SIGKILL,
        joins=sandbox.name,
    )
    engine.containers.create(request)
    hosts = {"localhost": "127.0.0.1", "patchlab": "127.0.0.1", "ip6-localhost": "::1", **sandbox.hosts}
    remaining = {**service.files, "/etc/hosts": "".join(f"{at} {host}\n" for host, at in hosts.items()).encode()}
    # An archive for a stopped container reaches a volume only if it is unpacked there.
    for folder in [*sorted(service.volumes, reverse=True), ""]:
        inside = [path for path in remaining if path.startswith(f"{folder}/")]
        if files := {below(path, folder) or path: remaining.pop(path) for path in inside}:
            _copy_in(store, name, folder or "/", files)


def _copy_in(store: Store, container: str, folder: str, files: Mapping[str, Entry | bytes]) -> None:
    blobs = store.contents([one.oid for one in files.values() if isinstance(one, Entry)])
    with store.scratch() as scratch, (scratch / "files.tar").open("w+b") as file:
        with tarfile.open(fileobj=file, mode="w") as archive:
            for path, one in files.items():
                content = b"".join(next(blobs)) if isinstance(one, Entry) else one
                member = tarfile.TarInfo(path.lstrip("/"))
                member.size, member.mode = len(content), int(one.mode[-3:], 8) if isinstance(one, Entry) else 0o644
                archive.addfile(member, io.BytesIO(content))
            end = file.tell() + 2 * tarfile.BLOCKSIZE
        next(blobs, None)
        file.truncate(end)  # Podman now and then fails on the padding after the end mark.
        file.seek(0)
        store.context.engine.containers.put_archive(container, folder, pieces(file))


def stop_services(engine: Engine, sandbox: SandboxRecord) -> None:
    """They get time to save their data."""
    if sandbox.services:
        stop_together(engine.connection, [f"{sandbox.container}-{name}" for name in sandbox.services], _STOP_SECONDS)
