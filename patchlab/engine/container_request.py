"""The description of a container, and its translation for Podman's API."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from patchlab.records.lab import Limits, Port

STATE_LABEL = "patchlab.state"
LAB_LABEL = "patchlab.lab"  # Its owner: a lab's id, a verification's label, or nothing.
_CPU_PERIOD = 100_000
_LOG_BYTES = 64 * 2**20


@dataclass(frozen=True)
class BindMount:
    source: str
    destination: str
    writable: bool = False


@dataclass(frozen=True)
class VolumeMount:
    name: str
    destination: str
    read_only: bool = False
    chown: bool = False  # Whether the container's user is to own it.
    overlay_folder: str | None = None  # The folder, on the engine's machine, with `upper` and `work`.

    @property
    def options(self) -> list[str]:
        if self.overlay_folder:
            return ["O", f"upperdir={self.overlay_folder}/upper", f"workdir={self.overlay_folder}/work"]
        return ["ro"] if self.read_only else ["U"] if self.chown else []


@dataclass(frozen=True)
class ContainerRequest:
    name: str
    owner: str
    image: str
    command: Sequence[str] | None  # It replaces the image's entrypoint and its arguments. None keeps them.
    user: str | None  # None for the image's.
    network: str = "none"
    terminal: bool = False
    stdin: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    binds: Sequence[BindMount] = ()
    volumes: Sequence[VolumeMount] = ()
    images: Mapping[str, str] = field(default_factory=dict)  # To be mounted read-only, by folder.
    ports: Sequence[Port] = ()
    hosts: Mapping[str, str] = field(default_factory=dict)  # For its /etc/hosts: name to address.
    low_ports: bool = False  # Whether any user may listen below 1024.
    capabilities: Sequence[str] | None = None  # None for Podman's usual ones.
    level: str | None = None  # For SELinux.
    unconfined: bool = False  # Whether SELinux is to leave it alone, even if it has no binds.
    stop_signal: int | None = None  # What `podman stop` sends, if not SIGTERM.
    joins: str | None = None  # A container whose network it shares. It then keeps the /etc/hosts that it has.
    arguments: Sequence[str] | None = None  # For the entrypoint, in place of the image's CMD.
    folder: str | None = "/"  # The working folder. None for the image's.


def specification(request: ContainerRequest, state: Path, ulimits: Mapping[str, int]) -> dict[str, Any]:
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
        # Podman takes an empty list for "not given".
        "entrypoint": None if request.command is None else [*request.command] or [""],
        "command": request.arguments,
        "user": request.user,
        "work_dir": request.folder,
        "env": dict(request.environment),
        "httpproxy": False,
        "terminal": request.terminal,
        "stdin": request.stdin,
        "stop_signal": request.stop_signal,
        "labels": {STATE_LABEL: str(state), LAB_LABEL: request.owner},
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
        "image_volumes": [{"Source": image, "Destination": folder} for folder, image in request.images.items()],
        "portmappings": [
            {"host_ip": one.address, "host_port": one.host, "container_port": one.container} for one in request.ports
        ],
        "hostadd": [f"{name}:{address}" for name, address in request.hosts.items()],
        "sysctl": {"net.ipv4.ip_unprivileged_port_start": "0"} if request.low_ports else None,
        "cap_drop": None if request.capabilities is None else ["ALL"],
        "cap_add": request.capabilities,
        "selinux_opts": _selinux_options(request),
        **_namespaces(request),
    }


def _selinux_options(request: ContainerRequest) -> list[str] | None:
    """A confined container can use only folders that are relabelled for it, and never Podman's socket."""
    if request.binds or request.unconfined:
        return ["disable"]
    return [f"level:{request.level}"] if request.level else None


def _namespaces(request: ContainerRequest) -> dict[str, object]:
    if request.joins:
        # Podman shares no /etc/hosts with a container that has no network, and refuses `hostadd` here.
        return {"netns": {"nsmode": "container", "value": request.joins}, "use_image_hosts": True}
    if request.network == "open":
        return {}
    return {"netns": {"nsmode": "host" if request.network == "host" else "none"}}


def proxy_variables(environment: Mapping[str, str], network: str) -> dict[str, str]:
    """The user's company proxy. A sandbox's own services are reached directly."""
    names = [name for stem in ("http", "https", "all", "no") for name in (f"{stem}_proxy", f"{stem}_proxy".upper())]
    found = {name: environment[name] for name in names if network == "open" and environment.get(name)}
    direct = ",".join(filter(None, [found.get("no_proxy") or found.get("NO_PROXY"), "localhost,127.0.0.1"]))
    return found | dict.fromkeys(("no_proxy", "NO_PROXY"), direct) if found else {}
