"""The sandbox's side of its gateway: the sockets that it is given, and the variables that lead programs to them."""

import hashlib
from dataclasses import replace

from patchlab.engine.containers import Request, Volume
from patchlab.gateway.policy import Policy
from patchlab.images.recipe import BUNDLE_VARIABLES
from patchlab.settings.hosts import THE_HOST

_PROXY_PORT = 31280
_HOST_ADDRESS = "127.0.0.2"  # Not 127.0.0.1, so that the sandbox's own servers can have the same ports.
_DOOR = "/patchlab-gateway"
_PORTS = "/patchlab-ports"


def door_volume(sandbox: str) -> str:
    return f"{sandbox}-door"


def ports_volume(sandbox: str) -> str:
    return f"{sandbox}-ports"


def security_level(sandbox: str) -> str:
    """SELinux lets containers use each other's sockets only if they have one level."""
    digest = hashlib.sha256(sandbox.encode()).digest()
    return f"s0:c{int.from_bytes(digest[:2]) % 512},c{512 + int.from_bytes(digest[2:4]) % 512}"


def behind_gateway(sandbox: Request, policy: Policy) -> Request:
    """The request for a sandbox, with the door in it and the keys out of it."""
    variables = dict(sandbox.environment)
    direct = [variables.get("no_proxy") or "localhost,127.0.0.1,::1", "patchlab", THE_HOST, *sandbox.hosts]
    if policy.filtering:
        variables |= dict.fromkeys(
            ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{_PROXY_PORT}"
        )
        variables["NODE_USE_ENV_PROXY"] = "1"
    if policy.filtering or "no_proxy" in variables:
        variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(direct))
    if any(origin.secure for key in policy.keys for origin in key.origins):
        variables |= dict.fromkeys(BUNDLE_VARIABLES, "/patchlab/authorities.pem")
    volumes = [Volume(door_volume(sandbox.name), _DOOR, ("ro",))]
    volumes += [Volume(ports_volume(sandbox.name), _PORTS)] if policy.published else []
    return replace(
        sandbox,
        environment=variables | {key.rule.variable: key.rule.stand_in for key in policy.keys},
        volumes=[*sandbox.volumes, *volumes],
        hosts={**sandbox.hosts, THE_HOST: _HOST_ADDRESS},
        low_ports=any(port < 1024 for port in policy.host_ports),
        level=security_level(sandbox.name),
    )


def relays(policy: Policy) -> str:
    """For containerfiles/relay.sh: what shows in /proc/net once each listens, and socat's two addresses."""
    outward = [(_HOST_ADDRESS, port, f"host-{port}") for port in dict.fromkeys(policy.host_ports)]
    outward += [("127.0.0.1", _PROXY_PORT, "proxy")] if policy.filtering else []
    lines = [
        f":{port:04X}.00000000:0000.0A TCP4-LISTEN:{port},bind={address},fork,reuseaddr,nodelay,backlog=512 "
        f"UNIX-CONNECT:{_DOOR}/{name}.sock"
        for address, port, name in outward
    ]
    lines += [
        f"{_PORTS}/{port}.sock UNIX-LISTEN:{_PORTS}/{port}.sock,fork,unlink-early,mode=666,backlog=512 "
        f"TCP4:127.0.0.1:{port},nodelay"
        for port in {one.container for one in policy.published}
    ]
    return "\n".join(lines)
