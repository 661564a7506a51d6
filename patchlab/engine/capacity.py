"""What the engine's machine has and can enforce, and the limits that follow from it."""

import os
import resource
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, structs

from patchlab.context import Context
from patchlab.engine.connection import Connection, runtime_folder
from patchlab.errors import PatchlabError
from patchlab.records.lab import Limits
from patchlab.records.storage import cache_key, read_record, write_record

_CACHE_SECONDS = 3600
_INFO_SECONDS = 60
_ROOTS_IDS = 2**31 - 1
_CONTROLLERS = {"memory": {"memory"}, "cpus": {"cpu"}, "pids": {"pids"}, "blkio_weight": {"io", "blkio"}}


class Machine(Struct, frozen=True):
    version: str
    memory: int
    cpus: int
    rootless: bool
    runtime: str
    cgroups: str
    controllers: list[str]
    storage_driver: str
    storage_folder: str
    selinux: bool
    user_ids: int  # How many its containers can have.
    group_ids: int
    bridge: str | None  # The default network's interface, if it is this machine's and netavark makes it.


def cached_machine(connection: Connection) -> Machine:
    """The engine's own figures, which are a virtual machine's on macOS. Asking takes 0.4 s, so it is cached."""
    cache = runtime_folder(connection.context) / f"{cache_key(connection.identity)}-2.json"
    with suppress(FileNotFoundError, PatchlabError):
        if time.time() - cache.stat().st_mtime < _CACHE_SECONDS:
            return read_record(cache, Machine, 2)
    write_record(cache, found := ask_machine(connection), 2)
    return found


def ask_machine(connection: Connection) -> Machine:
    info = connection.request("get", "/info", timeout=_INFO_SECONDS).json()
    host = info["host"]
    users, groups = (sum(one["size"] for one in host["idMappings"][kind] or ()) for kind in ("uidmap", "gidmap"))
    has_bridge = has_own_bridge(connection) and host["networkBackend"] == "netavark"
    return Machine(
        version=info["version"]["Version"],
        memory=host["memTotal"],
        cpus=host["cpus"],
        rootless=host["security"]["rootless"],
        runtime=host["ociRuntime"]["name"],
        cgroups=host["cgroupVersion"],
        controllers=host["cgroupControllers"] or [],
        storage_driver=info["store"]["graphDriverName"],
        storage_folder=info["store"]["graphRoot"],
        selinux=host["security"]["selinuxEnabled"],
        user_ids=users or _ROOTS_IDS,
        group_ids=groups or _ROOTS_IDS,
        bridge=_default_bridge(connection) if has_bridge else None,
    )


def has_own_bridge(connection: Connection) -> bool:
    return bool(connection.socket) and not os.geteuid()


def _default_bridge(connection: Connection) -> str | None:
    """Only Docker's API tells which network is the default, by calling it `bridge`."""
    default = connection.repeatable("get", "/networks/bridge", compatible=True, allow=(404,)).json().get("Id")
    networks = connection.listing("/networks/json")
    return next(
        (one["network_interface"] for one in networks if (one["id"], one["driver"]) == (default, "bridge")), None
    )


def lacks_tun(connection: Connection) -> bool:
    """Rootless networking needs the tun device, which some hosts keep for root."""
    return bool(connection.socket and os.geteuid() and not os.access("/dev/net/tun", os.R_OK | os.W_OK))


def default_limits(memory: int, cpus: int) -> Limits:
    step = 256 * 2**20
    return Limits(memory=max(2**30, memory * 3 // 4 // step * step), cpus=float(max(1, cpus - 1)), pids=1024)


def override(weaker: Limits, stronger: Limits) -> Limits:
    given = {name: value for name, value in structs.asdict(stronger).items() if value is not None}
    return structs.replace(weaker, **given)


def tighten(limits: Limits, requested: Iterable[Limits]) -> Limits:
    """Let repositories lower each limit, but never raise or lift it."""
    for one in requested:
        for name in ("memory", "cpus", "pids"):
            wanted, present = getattr(one, name), getattr(limits, name)
            if wanted and (not present or wanted < present):
                limits = structs.replace(limits, **{name: wanted})
    return limits


def unenforceable(host: Machine, limits: Limits) -> list[str]:
    available = set() if host.rootless and host.cgroups == "v1" else set(host.controllers)
    return [name for name, needs in _CONTROLLERS.items() if getattr(limits, name) and not needs & available]


def enforceable(context: Context, limits: Limits) -> Limits:
    """Drop the limits that this engine cannot enforce, with a warning the first time."""
    dropped = unenforceable(context.engine.machine, limits)
    warned = context.state_subfolder("cache") / f"warned-{'-'.join(dropped)}"
    if dropped and not warned.exists():
        context.warn(
            "limits_not_enforced",
            f"Podman cannot enforce these limits here, so sandboxes run without them: {', '.join(dropped)}. See "
            "documents/configuration.md#cgroup-delegation.",
        )
        warned.touch()
    return structs.replace(limits, **dict.fromkeys(dropped))


def ulimits() -> dict[str, int]:
    """Podman's defaults for these can be above the host's hard limits, and then no container starts."""
    if sys.platform != "linux":
        return {}
    # Podman 4.3 lowers its own limit on processes to the kernel's, and cannot then raise a container's.
    pid_max = int(Path("/proc/sys/kernel/pid_max").read_text())
    wanted = {"nofile": (resource.RLIMIT_NOFILE, 2**20), "nproc": (resource.RLIMIT_NPROC, min(pid_max, 2**20))}
    hard = {name: (resource.getrlimit(kind)[1], most) for name, (kind, most) in wanted.items()}
    return {name: most if limit < 0 else min(limit, most) for name, (limit, most) in hard.items()}
