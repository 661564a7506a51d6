"""A sandbox: its container, with the gateway, services and volumes that belong to it."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from patchlab.context import Streams
from patchlab.engine import sandbox_socket
from patchlab.engine.commands import CommandFailed
from patchlab.engine.connection import PodmanError
from patchlab.engine.container_request import LAB_LABEL, VolumeMount
from patchlab.engine.containers import ContainerState
from patchlab.engine.engine import Engine
from patchlab.errors import PatchlabError
from patchlab.gateway.gateway import Gateway, remove_gateway
from patchlab.gateway.sandbox_mounts import behind_gateway
from patchlab.records.lab import PendingSync, SandboxRecord
from patchlab.sandbox import overlay, spares
from patchlab.sandbox.collector import Collector, Result
from patchlab.sandbox.payload import (
    RESULTS,
    STATE,
    Payload,
    as_assignments,
    result_volume,
    script_command,
    send_payload,
)
from patchlab.sandbox.service_data import remove_data
from patchlab.sandbox.service_start import start_services
from patchlab.sandbox.services import create_service, stop_services
from patchlab.sandbox.spares import Delta, take_spare
from patchlab.sandbox.spec import SandboxSpec
from patchlab.threads import meanwhile
from patchlab.workspace.history.packing import pack_history
from patchlab.workspace.store import Store

GRACE_SECONDS = 120  # A sandbox enforces its own timeout. The host waits this much longer, in case that was disabled.
_COLLECTING_SECONDS = 120
_KILLED = 137


@dataclass(frozen=True)
class Sandbox:
    store: Store
    record: SandboxRecord
    owner: str

    @classmethod
    def create(cls, store: Store, spec: SandboxSpec, add_files: Callable[[Payload], None] | None = None) -> Self:
        """Create its containers, ready to start. On failure, nothing is left."""
        sandbox = cls(store, spec.record(spec.workspace.write_rules(store, spec.ignored)), spec.owner)
        try:
            with store.scratch() as packs, ThreadPoolExecutor(1) as pool, ExitStack() as stack:
                request = spec.container([])
                if spec.policy:  # It takes longest, so it goes first.
                    opening = Gateway.opening(sandbox.engine, request, spec.gateway_image, spec.policy)
                    sandbox.record.gateway = stack.enter_context(opening).record
                history = pool.submit(pack_history, store, spec.workspace, packs) if spec.has_history else None
                delta = take_spare(store, spec.checkout, spec.name, spec.workspace.tree) if spec.checkout else None
                sandbox.record.spare = delta.spare.name if delta else None
                variables = sandbox._create_containers(spec)
                # An install's image is seldom used again, so looking up its user would cost more than it saves.
                account = None if spec.mode == "install" else sandbox.engine.containers.account(request)
                with send_payload(store, sandbox.record, account) as payload:
                    _add_spec(payload, store, spec, delta)
                    if spec.mode == "install":
                        payload.write(f"{STATE}/variables", as_assignments(variables))
                    if add_files:
                        add_files(payload)
                    if history:
                        payload.add_history(history.result(), packs)
                if spec.policy and spec.network != "open":  # The gateway is not ready yet.
                    sandbox.engine.containers.initialise(spec.name)
        except BaseException:
            sandbox.remove()
            raise
        return sandbox

    @property
    def name(self) -> str:
        return self.record.container

    @property
    def engine(self) -> Engine:
        return self.store.context.engine

    @property
    def gateway(self) -> Gateway | None:
        return Gateway(self.engine, self.record.gateway) if self.record.gateway else None

    def state(self) -> ContainerState | None:
        """None if the container has gone."""
        return self.engine.containers.state(self.name)

    def start(self) -> None:
        """Start it in the background. Its command waits for the services."""
        self._open_socket()
        self.engine.containers.start(self.name)
        self._start_services()

    def wait_for_workspace(self) -> None:
        try:
            self.engine.commands.run(self.name, script_command("await"))
        except CommandFailed:
            if not self.wait(5):  # A quick tool may have finished already.
                raise

    def restart_idle(self) -> None:
        """Start a stopped container with nothing running in it."""
        restarting = meanwhile(self.gateway.restart) if self.gateway else nullcontext()
        with restarting, send_payload(self.store, self.record) as payload:
            payload.set_mode("idle", self.store.context.configuration.return_limits, known=self.record.fetched)
        self.start()
        self.wait_for_workspace()

    def run(self, streams: Streams | None, *, stdin: bool, timeout: float) -> bool:
        """Start it, and `attach`."""
        over = threading.Event()

        def start_services_once_running() -> None:
            while not over.wait(0.1):
                if self.engine.containers.is_running(self.name):
                    self._start_services()
                    return

        self._open_socket()
        if self.record.services:
            threading.Thread(target=start_services_once_running, daemon=True).start()
        try:
            return self.attach(streams, stdin=stdin, timeout=timeout, start=True)
        finally:
            over.set()

    def attach(self, streams: Streams | None, *, stdin: bool, timeout: float, start: bool = False) -> bool:
        """Until its command ends, the user detaches or the call is cancelled. False if it outran its timeout."""
        limit = timeout + GRACE_SECONDS if timeout else None
        return self.engine.commands.attach(self.name, streams, start=start, stdin=stdin, timeout=limit) is not None

    def exec(self, command: Sequence[str], streams: Streams | None, *, root: bool) -> int:
        wrapper = f'while [ -e {STATE}/unpacking ]; do sleep 0.05; done; cd "$0" || cd; exec "$@"'
        words = ["sh", "-c", wrapper, self.record.workspace, *command]
        return self.engine.commands.execute(self.name, words, streams, root=root)

    def wait(self, seconds: float | None = None, *, cancellable: bool = False) -> bool:
        """Whether it has stopped within that time."""
        return self.engine.containers.wait(self.name, seconds, cancellable=cancellable)

    def output(self, *, follow: bool = False) -> Iterator[bytes]:
        return self.engine.containers.output(self.name, follow=follow)

    def last_output(self, size: int = 200_000) -> str:
        kept = bytearray()
        for piece in self.output():
            kept += piece
            del kept[:-size]
        return kept.decode(errors="replace")

    def sync(self, sync: PendingSync) -> None:
        """Change the running workspace from the tree last fetched to that of `sync`."""
        with send_payload(self.store, self.record) as payload:
            payload.add_objects(self.record.baseline, self.record.fetched)
            payload.add_objects(self.record.fetched, sync.tree)
            payload.add_rules(sync.rules, "repo")
        try:
            self.engine.commands.run(self.name, script_command("sync", self.record.fetched, sync.tree, sync.token))
        except CommandFailed as failure:
            raise PatchlabError(
                "sync_failed",
                "The sandbox was not synced; the tool may have changed one of the files just now.",
                "Run `patchlab sync` again.",
                details=failure.message,
            ) from failure

    def stop(self) -> None:
        """Stop the tool, killing it after five seconds, and wait for the container to write its result."""
        try:
            self.engine.commands.run(self.name, script_command("stop"))
        except CommandFailed as failure:
            if failure.exit_code != _KILLED:  # The main process kills all others once the tool has ended.
                self.kill()
        if not self.wait(_COLLECTING_SECONDS):
            self.kill()

    def kill(self) -> None:
        self.engine.containers.kill(self.name)

    def collect(self) -> Result | None:
        """The workspace of a stopped sandbox, without its leftovers. None if it was never unpacked."""
        limits = self.store.context.configuration.return_limits
        collector = Collector(self.store, self.record, self.owner, limits, self.record.baseline, None)
        return collector.from_stopped(afresh=False)

    def stop_services(self) -> None:
        stop_services(self.engine, self.record)

    def close_socket(self) -> None:
        if self.record.socket:
            sandbox_socket.close_socket(Path(self.record.socket))

    def remove(self, *, lazily: bool = False) -> None:
        remove_sandbox(self.engine, self.name, lazily=lazily)

    def _create_containers(self, spec: SandboxSpec) -> Mapping[str, str]:
        """Returns the variables that its programs are to have."""
        engine, record = self.engine, self.record
        volumes = spares.mounts(record.spare, record.workspace) if record.spare else []
        if spec.has_result_volume:  # The result is written there, so that it survives `podman rm`.
            engine.volumes.create(result_volume(self.name), {LAB_LABEL: self.owner})
            volumes.append(VolumeMount(result_volume(self.name), RESULTS, chown=True))
        request = spec.container(volumes)
        if spec.policy:
            request = behind_gateway(engine, request, spec.policy)
        if spec.services:  # As under Docker, where images that listen on port 80 need no root for it.
            request = replace(request, low_ports=True)
        # An install's container becomes an image, which would keep its variables. So those go by a file.
        engine.containers.create(replace(request, environment={}) if spec.mode == "install" else request)
        for service in spec.services:
            try:
                create_service(self.store, service, request, spec.data_keeper or self.name)
            except PodmanError as error:
                self.store.context.warn(
                    "service_failed", f"The service {service.title} is not started. {error.message}"
                )
                engine.containers.remove(f"{self.name}-{service.name}")
                self.record.services.remove(service.name)
        return request.environment

    def _open_socket(self) -> None:
        if self.record.socket:
            sandbox_socket.open_socket(self.engine.connection, Path(self.record.socket))

    def _start_services(self) -> None:
        if self.record.services:
            start_services(self.store.context, self.record)
            with suppress(CommandFailed):
                self.engine.commands.run(self.name, ["rm", "-f", f"{STATE}/waiting"])


def remove_sandbox(engine: Engine, name: str, *, lazily: bool = False) -> None:
    """Remove a sandbox by name, which needs no record."""
    engine.containers.remove(name)
    spares.remove_spare(engine.connection.context, name, lazily=lazily)
    engine.volumes.remove(overlay.own_volume(name))
    engine.volumes.remove(result_volume(name))
    remove_data(engine, name)
    remove_gateway(engine, name)


def _add_spec(payload: Payload, store: Store, spec: SandboxSpec, delta: Delta | None) -> None:
    payload.add_baseline(delta)
    limits = store.context.configuration.return_limits
    payload.set_mode(spec.mode, limits, known=spec.workspace.tree, timeout=spec.timeout)
    if any(one.kind == "mariadb" for one in spec.services):
        # MariaDB 11's client refuses a server's self-signed certificate under any name but 127.0.0.1.
        payload.write("/etc/mysql/conf.d/patchlab.cnf", "[client-mariadb]\nloose-disable-ssl-verify-server-cert\n")
    for copy in spec.copies:
        payload.copy(Path(copy.host), f"{STATE}/copies/{copy.destination}")
    for path, content in spec.files.items():
        payload.copy(content, path) if isinstance(content, Path) else payload.write(path, content)
