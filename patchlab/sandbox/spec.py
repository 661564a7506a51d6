"""The description of a sandbox. `planning` builds it, and `Sandbox.create` makes the containers from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from patchlab.engine.container_request import BindMount, ContainerRequest, VolumeMount
from patchlab.gateway.policy import Policy
from patchlab.records.lab import Artifact, Copy, Limits, Mount, Options, Port, SandboxRecord
from patchlab.sandbox.payload import Mode, entry_command
from patchlab.sandbox.services import ServiceSpec, variables_of
from patchlab.workspace.workspace_input import WorkspaceInput

# Linux's SIGUSR2, on which the script ends the tool and describes its work. Scripts send SIGTERM to their whole group.
_STOP_SIGNAL = 12


class CacheRequest(Struct, frozen=True):
    """What a background process needs in order to cache a checkout."""

    key: str
    sources: list[tuple[str, Mount]]
    options: Options
    image: str
    user: str
    home: str


@dataclass(frozen=True, kw_only=True)
class SandboxSpec:
    name: str
    owner: str  # A lab's id, or a verification's label.
    image: str
    user: str
    home: str

    # What runs in it.
    mode: Mode = "launch"
    command: Sequence[str] = ()
    terminal: bool = False
    stdin: bool = False
    timeout: float = 0
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    limits: Limits = field(default_factory=Limits)
    services: Sequence[ServiceSpec] = ()  # In the order of starting.
    data_keeper: str | None = None  # What their data belongs to, if that is to outlast this sandbox.

    # What it holds.
    workspace: WorkspaceInput
    copies: Sequence[Copy] = ()
    files: Mapping[str, str | bytes | Path] = field(default_factory=dict)  # By path: content, or a file of the host's.
    binds: Sequence[BindMount] = ()
    volumes: Sequence[VolumeMount] = ()
    images: Mapping[str, str] = field(default_factory=dict)  # To be mounted read-only, by folder.
    checkout: str | None = None  # The key of the cached checkout whose spare it may take.
    cache_request: CacheRequest | None = None  # Set if spares may be made for later sandboxes.

    # What it can reach.
    network: str = "none"
    policy: Policy | None = None  # With one, it gets a gateway.
    gateway_image: str = ""
    ports: Sequence[Port] = ()
    socket: str | None = None  # The folder for a Podman socket.

    # What comes back. SandboxRecord explains these.
    has_result_volume: bool = False
    ignored: Sequence[str] = ()
    external: Sequence[str] = ()  # Stored as `guests`.
    unsaved: Sequence[str] = ()
    not_work: Sequence[str] = ()
    personal: Sequence[str] = ()
    artifacts: Sequence[Artifact] = ()
    logins: Sequence[str] = ()

    @property
    def has_history(self) -> bool:
        """Only a lab's sandbox has, and an install, which may work out the project's version from a tag."""
        return bool(self.workspace.repositories or (self.mode == "install" and self.workspace.snapshots))

    def record(self, rules: str) -> SandboxRecord:
        """`rules` is the blob with its ignore rules."""
        return SandboxRecord(
            container=self.name,
            image=self.image,
            home=self.home,
            state="attached",
            launched=self.mode != "idle",
            terminal=self.terminal,
            baseline=self.workspace.tree,
            fetched=self.workspace.tree,
            recorded=self.workspace.tree,
            rules=rules,
            services=[service.name for service in self.services],
            socket=self.socket,
            has_result_volume=self.has_result_volume,
            ignored=[*self.ignored],
            guests=[*self.external],
            unsaved=[*self.unsaved],
            not_work=[*self.not_work],
            personal=[*self.personal],
            artifacts=[*self.artifacts],
            logins=[*self.logins],
        )

    def container(self, volumes: Sequence[VolumeMount]) -> ContainerRequest:
        """The request, without the gateway's settings. `volumes` were created for this sandbox."""
        return ContainerRequest(
            name=self.name,
            owner=self.owner,
            image=self.image,
            command=entry_command(self.command),
            user=self.user,
            network=self.network,
            terminal=self.terminal,
            stdin=self.stdin,
            environment={**variables_of(self.services), **self.variables},
            limits=self.limits,
            binds=self.binds,
            volumes=[*volumes, *self.volumes],
            images=self.images,
            ports=self.ports,
            hosts={host: "127.0.0.1" for service in self.services for host in service.hosts},
            stop_signal=_STOP_SIGNAL if self.has_result_volume else None,
        )
