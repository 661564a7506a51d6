"""Keeping the address of Podman's bridge steady.

Netavark 1.4 gives the bridge no MAC address, so Linux lends it that of a container's link. When that container stops,
the address changes, and the others lose their network for minutes. Later versions set one, and so does this.
"""

import fcntl
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from patchlab.engine.capacity import cached_machine, has_own_bridge
from patchlab.engine.connection import Connection

_SET_ADDRESS = 0x8924  # SIOCSIFHWADDR
_ETHERNET = 1
_IS_SET = "3"  # NET_ADDR_SET


def fix_address(podman: Connection) -> None:
    """Give the bridge, for good, the address that it has now."""
    if bridge := _bridge(podman):
        _fix(bridge)


@contextmanager
def fixing_address(podman: Connection) -> Iterator[None]:
    """For a block in which the `podman` command starts containers. The bridge comes and goes with them."""
    over = threading.Event()

    def watch(bridge: str) -> None:
        while not over.wait(0.1):
            _fix(bridge)

    if bridge := _bridge(podman):
        threading.Thread(target=watch, args=[bridge], daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _bridge(podman: Connection) -> str | None:
    return cached_machine(podman).bridge if has_own_bridge(podman) else None


def _fix(bridge: str) -> None:
    folder = Path("/sys/class/net", bridge)
    with suppress(OSError):
        if (folder / "addr_assign_type").read_text().strip() != _IS_SET and any((folder / "brif").iterdir()):
            address = bytes.fromhex((folder / "address").read_text().replace(":", ""))
            with socket.socket() as handle:
                fcntl.ioctl(handle, _SET_ADDRESS, struct.pack("16sH22s", bridge.encode(), _ETHERNET, address))
