"""Starting a sandbox's services in order, and waiting until they answer. One that fails is only warned of."""

import re
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from patchlab.context import Context
from patchlab.engine.connection import PodmanError
from patchlab.errors import name_some
from patchlab.images.services import SERVICE_SCRIPT
from patchlab.records.lab import SandboxRecord
from patchlab.sandbox.services import READINESS_VARIABLE, Readiness, stop_services

_ALL_SECONDS = 110  # sandbox.sh starts the tool after two minutes, whatever the services do.
_CHECK_SECONDS = 30
_JOB_SECONDS = 10
_LISTENING = re.compile(rb"^ *\d+: \w+:([0-9A-F]{4}) \w+:0000 0A ", re.MULTILINE)


def start_services(context: Context, sandbox: SandboxRecord) -> None:
    # Any that still runs is on the network of the sandbox's last start.
    stop_services(context.engine, sandbox)
    start = _Start(context, sandbox, time.monotonic() + _ALL_SECONDS)
    with suppress(_SandboxEnded):
        for name in sandbox.services:
            start.start(name)
        for name in [*start.pending]:
            start.wait(name)


class _SandboxEnded(Exception):
    pass


@dataclass
class _Start:
    context: Context
    sandbox: SandboxRecord
    deadline: float
    pending: dict[str, Readiness] = field(default_factory=dict)  # Started, and not yet waited for.

    def start(self, name: str) -> None:
        containers, container = self.context.engine.containers, f"{self.sandbox.container}-{name}"
        try:
            state = containers.state(container)
            if text := state and state.environment.get(READINESS_VARIABLE):
                readiness = msgspec.json.decode(text, type=Readiness)
            else:  # The container is from format 1.
                readiness = Readiness(health=["sh", SERVICE_SCRIPT, name, "ready"], seconds=60)
            for other, condition in readiness.after.items():
                self.wait(other, to_end=condition == "service_completed_successfully")
            self._require_sandbox()  # Podman would start it again for the service's sake.
            containers.start(container)
            self.pending[name] = readiness
        except PodmanError as error:
            self._warn(name, f"did not start. {error.message}")

    def wait(self, name: str, *, to_end: bool = False) -> None:
        if not (readiness := self.pending.pop(name, None)):
            return
        container, deadline, pause = f"{self.sandbox.container}-{name}", self.deadline, 0.05
        # With nothing to check, one that depends on others is usually a job that fills them.
        may_be_job = not (to_end or readiness.ports or readiness.health) and bool(readiness.after)
        deadline = min(deadline, time.monotonic() + _JOB_SECONDS) if may_be_job else deadline
        listens = False
        while (state := self.context.engine.containers.state(container)) and state.running:
            self._require_sandbox()
            if not (listens or to_end or may_be_job) and (listens := self._listens(readiness.ports)):
                deadline = min(deadline, time.monotonic() + readiness.seconds)
            if listens and (not readiness.health or self._output(container, readiness.health) is not None):
                if failed := readiness.failures and self._output(container, ["cat", readiness.failures]):
                    scripts = name_some(failed[:2000].decode(errors="replace").splitlines())
                    self._warn(name, f"runs, but lacks part of its first data, since these failed: {scripts}.")
                return
            if self.context.cancellation.requested:
                return
            if time.monotonic() > deadline:
                if not may_be_job:
                    self._warn(name, "runs, but fails its health check." if listens else "is not ready yet.")
                return
            time.sleep(pause := min(pause * 1.5, 1))
        self._require_sandbox()
        if not state or state.exit_code or readiness.ports or readiness.health:
            self._warn(name, f"has ended{f' with exit code {state.exit_code}' if state else ''}.")

    def _listens(self, ports: list[int]) -> bool:
        if not ports:
            return True
        table = self._output(self.sandbox.container, ["sh", "-c", "cat /proc/net/tcp /proc/net/tcp6; :"]) or b""
        return any(int(port, 16) in ports for port in _LISTENING.findall(table))

    def _output(self, container: str, command: list[str]) -> bytes | None:
        """None if the command fails."""
        with self.context.engine.commands.open_pipes(container, command) as client:
            try:
                output, _ = client.communicate(timeout=_CHECK_SECONDS)
            except subprocess.TimeoutExpired:
                return None
            finally:
                client.kill()
        return None if client.returncode else output

    def _require_sandbox(self) -> None:
        if not self.context.engine.containers.is_running(self.sandbox.container):
            raise _SandboxEnded

    def _warn(self, name: str, problem: str) -> None:
        """Its log may show a password, so that is left for the user to ask for."""
        log = f"See `podman logs {self.sandbox.container}-{name}`."
        self.context.warn("service_failed", f"The service {name.removeprefix('compose-')} {problem} {log}")
