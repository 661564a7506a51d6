"""A sandbox's gateway: making, starting, changing and removing its containers."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from patchlab.context import Context
from patchlab.engine.container_request import LAB_LABEL, ContainerRequest, VolumeMount
from patchlab.engine.engine import Engine
from patchlab.engine.ports import port_refused
from patchlab.errors import PatchlabError
from patchlab.gateway import haproxy, sandbox_mounts
from patchlab.gateway.policy import Policy
from patchlab.images.cache import KIND_LABEL, ensure_image
from patchlab.images.recipe import DEBIAN, Recipe, authorities, run, scripts, with_package_lists
from patchlab.records.lab import Contact, GatewayRecord
from patchlab.settings.hosts import Origin, expression, parse_origin
from patchlab.threads import meanwhile

_SCRIPT = "/opt/patchlab/gateway.sh"
_READY_SECONDS = 30
_MAX_CONTACTS = 1000
_ROUTINE_LINES = ("[NOTICE", "[WARNING", "contact", "-")


def ensure_gateway_image(context: Context, *, rebuild: bool) -> str:
    configuration = context.configuration
    files = scripts("prepare.sh", "gateway.sh", "gateway.lua", "relay.sh", "quiet.cjs")
    files["authorities.pem"] = authorities(configuration.ca_certificates)
    steps = [*with_package_lists(), f"COPY {' '.join(files)} /opt/patchlab/", run(["sh", _SCRIPT, "install"])]
    recipe = Recipe(configuration.base_image_overrides.get(DEBIAN, DEBIAN), "\n".join(steps), files)
    hint = f"The gateway needs Debian's packages haproxy and socat, on top of {recipe.base}."
    try:
        return ensure_image(context, "gateway", recipe, {KIND_LABEL: "gateway"}, hint=hint, rebuild=rebuild, quiet=True)
    except PatchlabError as error:
        if error.code in ("build_failed", "image_unavailable"):
            error.hint += " The image is for the gateway; --network none and --network open do without one."
        raise


@dataclass(frozen=True)
class Gateway:
    engine: Engine
    record: GatewayRecord

    @classmethod
    @contextmanager
    def opening(cls, engine: Engine, sandbox: ContainerRequest, image: str, policy: Policy) -> Iterator[Self]:
        """A new gateway. The block may mount its volumes; its containers start meanwhile, and are ready after it."""
        requests = _requests(sandbox, image, policy)
        for request in requests:
            engine.volumes.create(request.volumes[0].name, {LAB_LABEL: sandbox.owner}, in_memory=True)
        gateway = cls(engine, GatewayRecord([request.name for request in requests], 0, [*policy.denied]))

        def create_and_start() -> None:
            for request in requests:
                engine.containers.create(request)
            gateway._start(dict.fromkeys(gateway.record.containers, 0))

        with meanwhile(create_and_start):
            yield gateway

    @property
    def is_running(self) -> bool:
        return self.engine.containers.is_running(self.record.containers[0])

    def restart(self) -> None:
        self.stop()
        self._start({name: self._lines(name).count("ready") for name in self.record.containers})
        self.send_added_hosts()

    def ended_before(self, moment: datetime) -> bool:
        state = self.engine.containers.state(self.record.containers[0])
        return state is None or not (state.running or state.finished > moment)

    def stop(self) -> None:
        for name in filter(self.engine.containers.is_running, self.record.containers):
            self.engine.containers.kill(name)

    def send_added_hosts(self) -> None:
        """Give the running gateway the hosts that the user has allowed since it was made."""
        for name, patterns in (("allowed", self.record.added), ("private", self.record.added_private)):
            if patterns:
                command = ["sh", _SCRIPT, "allow", name, *map(expression, patterns)]
                self.engine.commands.run(self.record.containers[0], command)

    def held_keys(self) -> dict[str, str]:
        state, prefix = self.engine.containers.state(self.record.containers[0]), haproxy.KEY_PREFIX
        variables = state.environment.items() if state else ()
        return {name.removeprefix(prefix): value for name, value in variables if name.startswith(prefix)}

    def contacts(self) -> list[Contact] | None:
        """What the sandbox has asked for, most often first. None if the gateway's container has gone."""
        if self.engine.containers.state(name := self.record.containers[0]) is None:
            return None
        matches = (re.fullmatch(r"contact (\w+) (\S+)(?: \S+)?", line) for line in self._lines(name))
        counts = Counter((match[2], match[1]) for match in matches if match)
        return [Contact(*kind, count) for kind, count in counts.most_common(_MAX_CONTACTS)]

    def servers_asked_for(self) -> list[Origin]:
        """The servers that the gateway allowed, whether or not they answered."""
        found: dict[str, Origin] = {}
        for line in self._lines(self.record.containers[0]):
            if match := re.fullmatch(r"contact (?:allowed|unresolved) (\S+) (https?)", line):
                with suppress(ValueError):
                    origin = parse_origin(f"{match[2]}://{match[1]}")
                    if match[1] not in found or not origin.secure:  # A tunnel need not have TLS in it.
                        found[match[1]] = origin
        return list(found.values())

    def _start(self, earlier_starts: Mapping[str, int]) -> None:
        for name in earlier_starts:
            self.engine.containers.start(name)
        deadline = time.monotonic() + _READY_SECONDS
        for name, starts in earlier_starts.items():
            while self._lines(name).count("ready") <= starts:
                if not self.engine.containers.is_running(name) or time.monotonic() > deadline:
                    raise self._start_failure(name)
                time.sleep(0.01)

    def _start_failure(self, name: str) -> PatchlabError:
        details = "\n".join(line for line in self._lines(name)[-10:] if not line.startswith(_ROUTINE_LINES))
        self.stop()
        if name != self.record.containers[0]:
            if refused := re.search(r"cannot bind socket \((.+?)\) (?:for )?\[(\S+)\]", details):
                return port_refused(refused[2], refused[1].lower())
            return port_refused("that --port names", "HAProxy says why above", details)
        hint = "HAProxy says why above. If it names your proxy, check https_proxy."
        return PatchlabError("gateway_failed", "The gateway did not start.", hint, details=details)

    def _lines(self, name: str) -> list[str]:
        return b"".join(self.engine.containers.output(name)).decode(errors="replace").splitlines()


def remove_gateway(engine: Engine, sandbox: str) -> None:
    """Remove the sandbox's own container first."""
    for name in _names(sandbox):
        engine.containers.remove(name)
    for name in (sandbox_mounts.socket_volume(sandbox), sandbox_mounts.ports_volume(sandbox)):
        engine.volumes.remove(name)


def _requests(sandbox: ContainerRequest, image: str, policy: Policy) -> list[ContainerRequest]:
    """Its containers have the host's network, and listen there only on published ports.

    Those ports are in a second container, so that the one with the keys reads nothing that the sandbox can write.
    """
    gateway, publisher = _names(sandbox.name)
    variables = haproxy.gateway_variables(policy) | {"GATEWAY_RELAYS": sandbox_mounts.relays(policy)}
    parts = [(gateway, variables, VolumeMount(sandbox_mounts.socket_volume(sandbox.name), "/door"))]
    if policy.published:
        ports = VolumeMount(sandbox_mounts.ports_volume(sandbox.name), "/ports")
        parts.append((publisher, haproxy.publisher_variables(policy.published), ports))
    return [
        ContainerRequest(
            name=name,
            owner=sandbox.owner,
            image=image,
            command=["sh", _SCRIPT, "run"],
            user="haproxy",
            network="host",
            environment=variables,
            volumes=[volume],
            capabilities=["NET_BIND_SERVICE"] if name == publisher else [],
            level=sandbox_mounts.security_level(sandbox.name),
            # SELinux lets no confined container connect to an unconfined one's socket.
            unconfined=name == publisher and bool(sandbox.binds),
        )
        for name, variables, volume in parts
    ]


def _names(sandbox: str) -> tuple[str, str]:
    return f"{sandbox}-gateway", f"{sandbox}-publisher"
