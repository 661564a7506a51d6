"""Making, starting, changing and removing a gateway."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from patchlab.engine import containers, streams, volumes
from patchlab.errors import PatchlabError
from patchlab.gateway import door, haproxy
from patchlab.gateway.policy import Policy
from patchlab.images.cache import KIND_LABEL, ensure_image
from patchlab.images.recipe import DEBIAN, Recipe, authorities, run, scripts
from patchlab.records.lab import Contact, Gateway
from patchlab.settings.configuration import Configuration
from patchlab.settings.hosts import Origin, expression, parse_origin

_SCRIPT = "/opt/patchlab/gateway.sh"
_READY_SECONDS = 30
_MOST_CONTACTS = 1000
_CHATTER = ("[NOTICE", "[WARNING", "contact", "-")


def ensure_gateway_image(configuration: Configuration, *, rebuild: bool) -> str:
    files = scripts("prepare.sh", "gateway.sh", "gateway.lua", "relay.sh", "quiet.cjs")
    files["authorities.pem"] = authorities(configuration.ca_certificates)
    steps = ["USER root", f"COPY {' '.join(files)} /opt/patchlab/", run(["sh", _SCRIPT, "install"])]
    recipe = Recipe(configuration.base_image_overrides.get(DEBIAN, DEBIAN), "\n".join(steps), files)
    hint = f"The gateway needs Debian's packages haproxy and socat, on top of {recipe.base}."
    try:
        return ensure_image("gateway", recipe, {KIND_LABEL: "gateway"}, hint=hint, rebuild=rebuild, quiet=True)
    except PatchlabError as error:
        if error.code in ("build_failed", "image_unavailable"):
            error.hint += " The image is for the gateway; --network none and --network open do without one."
        raise


def _names(sandbox: str) -> tuple[str, str]:
    return f"{sandbox}-gateway", f"{sandbox}-publisher"


def create(sandbox: str, lab: str, image: str, policy: Policy) -> list[str]:
    """Returns the containers' names. They have the host's network, and listen there only on published ports.

    Those are in a second container, so that the one with the keys reads nothing that the sandbox can write.
    """
    gateway, publisher = _names(sandbox)
    variables = haproxy.gateway_variables(policy) | {"GATEWAY_RELAYS": door.relays(policy)}
    parts = [(gateway, variables, containers.Volume(door.door_volume(sandbox), "/door"))]
    if policy.published:
        ports = containers.Volume(door.ports_volume(sandbox), "/ports")
        parts.append((publisher, haproxy.publisher_variables(policy.published), ports))
    for name, variables, volume in parts:
        volumes.create(volume.name, {containers.LAB_LABEL: lab}, in_memory=True)
        containers.create(
            containers.Request(
                name=name,
                lab=lab,
                image=image,
                command=["sh", _SCRIPT, "run"],
                user="haproxy",
                network="host",
                environment=variables,
                volumes=[volume],
                capabilities=["NET_BIND_SERVICE"] if name == publisher else [],
                level=door.security_level(sandbox),
            )
        )
    return [name for name, _, _ in parts]


@contextmanager
def starting(gateway: Gateway | None) -> Iterator[None]:
    """The gateway starts while the block runs, and is ready after it."""
    if gateway is None:
        yield
        return
    stop(gateway)
    earlier = [_lines(name).count("ready") for name in gateway.containers]
    for name in gateway.containers:
        containers.start(name)
    yield
    _await_ready(gateway, earlier)


@contextmanager
def serving(
    request: containers.Request, policy: Policy, configuration: Configuration
) -> Iterator[tuple[containers.Request, Gateway]]:
    """A running gateway for one short-lived container, and the request to make that with. Both go afterwards."""
    image = ensure_gateway_image(configuration, rebuild=False)
    containers.remove(request.name)
    remove(request.name)
    try:
        gateway = Gateway(create(request.name, request.lab, image, policy), 0)
        with starting(gateway):
            pass
        yield door.behind_gateway(request, policy), gateway
    finally:
        containers.remove(request.name)
        remove(request.name)


def _await_ready(gateway: Gateway, earlier: Sequence[int]) -> None:
    deadline = time.monotonic() + _READY_SECONDS
    for name, starts in zip(gateway.containers, earlier, strict=True):
        while _lines(name).count("ready") <= starts:
            if not _is_running(name) or time.monotonic() > deadline:
                details = "\n".join(line for line in _lines(name)[-10:] if not line.startswith(_CHATTER))
                stop(gateway)
                if name != gateway.containers[0]:
                    hint = "Another lab or program may be using it. Choose another, as in --port 8080:3000."
                    raise PatchlabError("port_refused", "A port could not be published.", hint, details=details)
                hint = "HAProxy says why above. If it names your proxy, check https_proxy."
                raise PatchlabError("gateway_failed", "The gateway did not start.", hint, details=details)
            time.sleep(0.02)
    pass_on_additions(gateway)


def is_running(gateway: Gateway) -> bool:
    return _is_running(gateway.containers[0])


def stop(gateway: Gateway) -> None:
    for name in filter(_is_running, gateway.containers):
        containers.halt(name)


def remove(sandbox: str) -> None:
    """The sandbox's own container must have gone."""
    for name in _names(sandbox):
        containers.remove(name)
    for name in (door.door_volume(sandbox), door.ports_volume(sandbox)):
        volumes.remove(name)


def pass_on_additions(gateway: Gateway) -> None:
    """Give the running gateway the hosts that the user has allowed since it was made."""
    for name, patterns in (("allowed", gateway.added), ("private", gateway.added_private)):
        if patterns:
            streams.run(gateway.containers[0], ["sh", _SCRIPT, "allow", name, *map(expression, patterns)])


def held_keys(gateway: Gateway) -> dict[str, str]:
    state = containers.state(gateway.containers[0])
    variables = state.environment.items() if state else ()
    return {name.removeprefix(haproxy.KEY_PREFIX): v for name, v in variables if name.startswith(haproxy.KEY_PREFIX)}


def contacts(gateway: Gateway) -> list[Contact] | None:
    """What the sandbox has asked for, most often first. None if the gateway's container has gone."""
    if containers.state(name := gateway.containers[0]) is None:
        return None
    matches = (re.fullmatch(r"contact (\w+) (\S+)(?: \S+)?", line) for line in _lines(name))
    counts = Counter((match[2], match[1]) for match in matches if match)
    return [Contact(*kind, count) for kind, count in counts.most_common(_MOST_CONTACTS)]


def servers_asked_for(gateway: Gateway) -> list[Origin]:
    """Those that it allowed, whether or not they answered."""
    found: dict[str, Origin] = {}
    for line in _lines(gateway.containers[0]):
        if match := re.fullmatch(r"contact (?:allowed|unresolved) (\S+) (https?)", line):
            with suppress(ValueError):
                origin = parse_origin(f"{match[2]}://{match[1]}")
                if match[1] not in found or not origin.secure:  # A tunnel need not have TLS in it.
                    found[match[1]] = origin
    return list(found.values())


def _is_running(name: str) -> bool:
    return bool((state := containers.state(name)) and state.running)


def _lines(name: str) -> list[str]:
    return b"".join(containers.output(name)).decode(errors="replace").splitlines()
