"""Ports of the host that cannot be published."""

import errno
import socket
from collections.abc import Sequence
from contextlib import ExitStack

from patchlab.engine.connection import Connection
from patchlab.errors import PatchlabError
from patchlab.records.lab import Port


def port_refused(place: str, reason: str, details: str = "") -> PatchlabError:
    """`place` is ADDRESS:PORT, and `reason` the system's."""
    hint = "Choose another, as in --port 8080:3000."
    if "in use" in reason:
        hint = f"Another lab or program has it. {hint}"
    return PatchlabError("port_refused", f"The port {place} could not be published: {reason}.", hint, details=details)


def check_ports(podman: Connection, ports: Sequence[Port]) -> None:
    """Podman would fail only once the container starts, and an attached `podman start` hides that from its caller."""
    if not podman.shares_ports:
        return
    with ExitStack() as stack:
        for port in ports:
            address = port.address.strip("[]")
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            try:
                stack.enter_context(socket.create_server((address, port.host), family=family))
            except OSError as error:
                if podman.socket or error.errno == errno.EADDRINUSE:  # Another's service may have more rights.
                    reason = error.strerror.partition(" (")[0] if error.strerror else str(error)
                    raise port_refused(f"{port.address}:{port.host}", reason.lower()) from error
