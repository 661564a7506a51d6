"""The sandbox's side of its gateway: the sockets that it is given, and the variables that lead programs to them."""

import hashlib
from dataclasses import replace

from patchlab.engine.container_request import ContainerRequest, VolumeMount
from patchlab.engine.engine import Engine
from patchlab.gateway.policy import Policy
from patchlab.images.recipe import BUNDLE_VARIABLES
from patchlab.settings.hosts import HOST_ALIAS, Origin, is_address

_PROXY_PORT = 31280
_HOST_ADDRESS = "127.0.0.2"  # Not 127.0.0.1, so that the sandbox's own servers can have the same ports.
_SOCKETS = "/patchlab-gateway"
_PORTS = "/patchlab-ports"
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY", "YARN_HTTP_PROXY", "YARN_HTTPS_PROXY")


def socket_volume(sandbox: str) -> str:
    return f"{sandbox}-door"


def ports_volume(sandbox: str) -> str:
    return f"{sandbox}-ports"


def loopback_address(origin: Origin) -> str:
    return origin.host if is_address(origin.host) and origin.host != "0.0.0.0" else "127.0.0.1"


def loopback_socket(origin: Origin) -> str:
    return f"index-{origin.host.strip('[:]')}-{origin.port}"


def security_level(sandbox: str) -> str:
    """SELinux lets containers use each other's sockets only if they have one level."""
    digest = hashlib.sha256(sandbox.encode()).digest()
    return f"s0:c{int.from_bytes(digest[:2]) % 512},c{512 + int.from_bytes(digest[2:4]) % 512}"


def behind_gateway(engine: Engine, sandbox: ContainerRequest, policy: Policy) -> ContainerRequest:
    """The request for a sandbox, with the gateway's sockets in it, and placeholders for the keys."""
    variables = dict(sandbox.environment)
    # The relays have no IPv6, so an index at ::1 is reached through the proxy.
    own = "localhost,127.0.0.1,0.0.0.0" + ",::1" * all(one.origin.host != "[::1]" for one in policy.indexes)
    direct = [variables.get("no_proxy") or own, "patchlab", HOST_ALIAS, *sandbox.hosts]
    reads_tls = any(origin.secure for origin in policy.read_origins)
    if policy.filtering:
        variables |= dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{_PROXY_PORT}")
        variables["NODE_USE_ENV_PROXY"] = "1"
        image = engine.images.find(sandbox.image)
        earlier = (image.variables if image else {}) | variables
        options = dict.fromkeys(("MAVEN_OPTS", "GRADLE_OPTS"), _java_options(reads_tls=reads_tls))
        for name, ours in (options | {"NODE_OPTIONS": [f"--require={_SOCKETS}/quiet.cjs"]}).items():
            variables[name] = " ".join([*ours, earlier.get(name, "")]).strip()
    if policy.filtering or "no_proxy" in variables:
        variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(direct))
    if reads_tls:
        variables |= dict.fromkeys((*BUNDLE_VARIABLES, "CARGO_HTTP_CAINFO"), "/patchlab/authorities.pem")
    volumes = [VolumeMount(socket_volume(sandbox.name), _SOCKETS, read_only=True)]
    volumes += [VolumeMount(ports_volume(sandbox.name), _PORTS)] if policy.published else []
    return replace(
        sandbox,
        environment=variables | {key.rule.variable: key.rule.placeholder_value for key in policy.keys},
        volumes=[*sandbox.volumes, *volumes],
        hosts={**sandbox.hosts, HOST_ALIAS: _HOST_ADDRESS},
        low_ports=any(port < 1024 for _, port, _ in _listeners(policy)),
        level=security_level(sandbox.name),
    )


def _java_options(*, reads_tls: bool) -> list[str]:
    """Java heeds none of the usual variables. Its own, JAVA_TOOL_OPTIONS, would make every program print a line."""
    options = [
        f"{scheme}.proxy{part}" for scheme in ("http", "https") for part in ("Host=127.0.0.1", f"Port={_PROXY_PORT}")
    ]
    # Maven 3.9 and 4 overlook those unless they are told.
    options += [f"aether.{part}.useSystemProperties=true" for part in ("connector.http", "transport.apache")]
    options += ["javax.net.ssl.trustStore=/patchlab/authorities.jks"] if reads_tls else []
    options += ["javax.net.ssl.trustStorePassword=changeit"] if reads_tls else []
    return [f"-D{option}" for option in options]


def _listeners(policy: Policy) -> list[tuple[str, int, str]]:
    """An index on the host's loopback has the same address in the sandbox, so its links and lock files stay right."""
    listeners = [(_HOST_ADDRESS, port, f"host-{port}") for port in policy.host_ports]
    local = [one.origin for one in policy.indexes if one.origin.is_loopback]
    listeners += [(loopback_address(one), one.port, loopback_socket(one)) for one in local if one.host != "[::1]"]
    listeners += [("127.0.0.1", _PROXY_PORT, "proxy")] if policy.filtering else []
    return list({(address, port): (address, port, name) for address, port, name in listeners}.values())


def relays(policy: Policy) -> str:
    """For containerfiles/relay.sh: what shows in /proc/net once each listens, and socat's two addresses."""
    lines = [
        f":{port:04X}.00000000:0000.0A TCP4-LISTEN:{port},bind={address},fork,reuseaddr,nodelay,backlog=512 "
        f"UNIX-CONNECT:{_SOCKETS}/{name}.sock"
        for address, port, name in _listeners(policy)
    ]
    lines += [
        f"{_PORTS}/{port}.sock UNIX-LISTEN:{_PORTS}/{port}.sock,fork,unlink-early,mode=666,backlog=512 "
        f"TCP4:127.0.0.1:{port},nodelay"
        for port in {one.container for one in policy.published}
    ]
    return "\n".join(lines)
