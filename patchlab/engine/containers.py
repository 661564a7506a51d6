"""Containers, through Podman's API."""

import functools
import json
import logging
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from patchlab.engine import capacity
from patchlab.engine.connection import connect
from patchlab.records.folders import state_folder
from patchlab.records.lab import Limits, Port

log = logging.getLogger(__name__)

STATE_LABEL = "patchlab.state"
LAB_LABEL = "patchlab.lab"

_CLEAN_UP_SECONDS = 3
_CPU_PERIOD = 100_000
_LOG_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Bind:
    source: str
    destination: str
    writable: bool = False


@dataclass(frozen=True)
class Volume:
    name: str
    destination: str
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    name: str
    lab: str
    image: str
    command: Sequence[str]
    user: str
    network: str = "none"
    terminal: bool = False
    stdin: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    binds: Sequence[Bind] = ()
    volumes: Sequence[Volume] = ()
    ports: Sequence[Port] = ()
    hosts: Mapping[str, str] = field(default_factory=dict)  # For its /etc/hosts: name to address.
    low_ports: bool = False  # Whether any user may listen below 1024.
    capabilities: Sequence[str] | None = None  # None for Podman's usual ones.
    level: str | None = None  # For SELinux.
    stop_signal: int | None = None  # What `podman stop` sends, if not SIGTERM.
    joins: str | None = None  # A container whose network and processes it shares.


@dataclass(frozen=True)
class State:
    running: bool
    started: str  # Empty if it never has.
    exit_code: int
    out_of_memory: bool
    user: str
    environment: dict[str, str]
    changes: str | None  # Where the files that it has written lie on the engine's machine.


def specification(request: Request, ulimits: Mapping[str, int]) -> dict[str, Any]:
    limits = request.limits
    # Left out, the process limit would be Podman's own default rather than none.
    resources: dict[str, Any] = {"pids": {"limit": limits.pids or -1}} if limits.pids is not None else {}
    if limits.memory:
        resources["memory"] = {"limit": limits.memory, "swap": limits.memory}
    if limits.cpus:
        resources["cpu"] = {"quota": round(limits.cpus * _CPU_PERIOD), "period": _CPU_PERIOD}
    if limits.blkio_weight:
        resources["blockIO"] = {"weight": limits.blkio_weight}
    return {
        "name": request.name,
        "hostname": "patchlab",
        "image": request.image,
        "image_volume_mode": "ignore",
        "entrypoint": list(request.command),
        "user": request.user,
        "work_dir": "/",
        "env": dict(request.environment),
        "httpproxy": False,
        "terminal": request.terminal,
        "stdin": request.stdin,
        "stop_signal": request.stop_signal,
        "labels": {STATE_LABEL: str(state_folder()), LAB_LABEL: request.lab},
        "no_new_privileges": True,
        "resource_limits": resources or None,
        "r_limits": [{"type": name, "soft": limit, "hard": limit} for name, limit in ulimits.items()],
        "log_configuration": {"driver": "k8s-file", "size": _LOG_BYTES},
        "mounts": [
            {
                "type": "bind",
                "source": one.source,
                "destination": one.destination,
                "options": ["rw" if one.writable else "ro"],
            }
            for one in request.binds
        ],
        "volumes": [{"Name": one.name, "Dest": one.destination, "Options": one.options} for one in request.volumes],
        "portmappings": [
            {"host_ip": one.address, "host_port": one.host, "container_port": one.container} for one in request.ports
        ],
        "hostadd": [f"{name}:{address}" for name, address in request.hosts.items()],
        "sysctl": {"net.ipv4.ip_unprivileged_port_start": "0"} if request.low_ports else None,
        "cap_drop": None if request.capabilities is None else ["ALL"],
        "cap_add": request.capabilities,
        "selinux_opts": [f"level:{request.level}"] if request.level else None,
        **_namespaces(request),
    }


def _namespaces(request: Request) -> dict[str, object]:
    if request.joins:
        return {name: {"nsmode": "container", "value": request.joins} for name in ("netns", "pidns")}
    if request.network == "open":
        return {}
    return {"netns": {"nsmode": "host" if request.network == "host" else "none"}}


def proxy_variables(network: str) -> dict[str, str]:
    """The user's company proxy. A sandbox's own services are reached directly."""
    names = [name for stem in ("http", "https", "all", "no") for name in (f"{stem}_proxy", f"{stem}_proxy".upper())]
    found = {name: os.environ[name] for name in names if network == "open" and os.environ.get(name)}
    direct = ",".join(filter(None, [found.get("no_proxy") or found.get("NO_PROXY"), "localhost,127.0.0.1"]))
    return found | dict.fromkeys(("no_proxy", "NO_PROXY"), direct) if found else {}


def create(request: Request) -> None:
    answer = connect().post_json("/containers/create", specification(request, capacity.ulimits()))
    for warning in answer["Warnings"] or ():
        log.warning("Podman: %s", warning)


def state(name: str) -> State | None:
    deadline = time.monotonic() + _CLEAN_UP_SECONDS
    while True:
        response = connect().request("get", f"/containers/{name}/json", allow=(404,))
        if not response.ok:
            return None
        container = response.json()
        found = container["State"]
        # Between "stopped" and "exited" Podman 4.3 unmounts the container, even in the middle of an archive.
        if found["Status"] != "stopped" or time.monotonic() > deadline:
            break
        time.sleep(0.01)
    return State(
        running=found["Status"] in ("running", "paused", "stopping"),
        started="" if found["StartedAt"].startswith("0001") else found["StartedAt"],
        exit_code=found["ExitCode"],
        out_of_memory=found["OOMKilled"],
        user=container["Config"]["User"],
        environment=dict(entry.partition("=")[::2] for entry in container["Config"]["Env"]),
        changes=(container["GraphDriver"].get("Data") or {}).get("UpperDir"),
    )


def listing() -> list[tuple[str, str, bool]]:
    """Name, lab and whether it runs, for each container made from this state folder."""
    filters = json.dumps({"label": [LAB_LABEL]})
    found = connect().listing("/containers/json", all=True, filters=filters)
    return [
        (one["Names"][0], one["Labels"][LAB_LABEL], one["State"] in ("running", "paused", "stopping"))
        for one in found
        if one["Labels"].get(STATE_LABEL) == str(state_folder()) and one["Labels"][LAB_LABEL]
    ]


def start(name: str) -> None:
    connect().request("post", f"/containers/{name}/start")


def wait(name: str, seconds: float | None = None) -> bool:
    """Wait for a container to stop, and say whether it did. Podman's own wait looks only four times a second."""
    deadline = time.monotonic() + (seconds or math.inf)
    pause = 0.01
    while (found := state(name)) and found.running:
        if time.monotonic() > deadline:
            return False
        time.sleep(pause := min(pause * 1.2, 0.5))
    return True


def halt(name: str) -> None:
    connect().request("post", f"/containers/{name}/unpause", allow=(404, 409, 500))
    connect().request("post", f"/containers/{name}/stop", params={"timeout": 0}, allow=(404,))


def remove(name: str) -> None:
    """Remove a container, and those that have joined it."""
    parameters = {"force": True, "timeout": 0, "v": True, "depend": True}
    connect().request("delete", f"/containers/{name}", params=parameters, allow=(404,))


def put_archive(name: str, folder: str, chunks: Iterable[bytes]) -> None:
    """Unpack a tar stream in the container, running or not. Its user owns the files."""
    connect().request("put", f"/containers/{name}/archive", params={"path": folder}, data=chunks)


@contextmanager
def get_archive(name: str, path: str) -> Iterator[IO[bytes] | None]:
    """A tar stream of a path in the container, running or not; None if there is no such path."""
    parameters = {"path": path}
    response = connect().request("get", f"/containers/{name}/archive", params=parameters, stream=True, allow=(404,))
    try:
        yield response.raw if response.ok else None
    finally:
        response.close()


def written_files(name: str, folder: str) -> Iterator[tuple[str, int, IO[bytes]]]:
    """As `stored_files`, for a folder that a stopped container has made."""
    if (found := state(name)) and found.changes and not found.running:
        yield from stored_files(found.changes, folder)


def stored_files(root: str, folder: str) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Name, size and content of the regular files in a folder below a place in Podman's storage.

    This saves the quarter of a second that an archive takes, and follows no link.
    It yields nothing where that storage is remote or closed to the user.
    """
    if not connect().socket:
        return
    with ExitStack() as stack:
        try:
            place = None
            for part in (root, *folder.strip("/").split("/")):
                place = os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=place)
                stack.callback(os.close, place)
            # Nothing is yielded unless all can be opened.
            regular = [entry.name for entry in os.scandir(place) if entry.is_file(follow_symlinks=False)]
            opener = functools.partial(os.open, dir_fd=place)
            files = {one: stack.enter_context(open(one, "rb", opener=opener)) for one in regular[:100]}
        except OSError:
            return
        yield from ((one, os.fstat(file.fileno()).st_size, file) for one, file in files.items())


def output(name: str, *, follow: bool = False) -> Iterator[bytes]:
    from podman.api import stream_frames

    parameters = {"stdout": True, "stderr": True, "follow": follow}
    response = connect().request("get", f"/containers/{name}/logs", params=parameters, stream=True)
    for frame in stream_frames(response):
        assert isinstance(frame, bytes)
        yield frame
