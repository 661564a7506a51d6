"""A rig is a fresh sandbox that holds one tree, and runs the test commands in it when it is asked to."""

import shlex
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from msgspec import structs

from patchlab.engine import containers, streams
from patchlab.evidence.report import Command
from patchlab.evidence.results import Results
from patchlab.labs.checkouts import Job
from patchlab.labs.environment import Environment
from patchlab.labs.outfit import add_workspace, use_cache
from patchlab.records.lab import Sandbox
from patchlab.sandbox import overlay
from patchlab.sandbox.lifecycle import remove_container
from patchlab.sandbox.payload import STATE, sending
from patchlab.sandbox.services import create_service, start_services
from patchlab.verify.cases import Case

_RUNNERS = Path(__file__).with_name("runners")
_RESULT_BYTES = 64 * 2**20
_GRACE_SECONDS = 120  # The sandbox keeps the time. This is for unpacking, and for a test that stops its clock.


@dataclass
class Reply:
    exit_code: int | None = None  # None if the rig gave no whole answer.
    seconds: float = 0
    output: str = ""  # Its end.
    results: Results | None = None
    unreadable: str = ""
    out_of_memory: bool = False


class Rig:
    def __init__(self, case: Case, sandbox: Sandbox, request: containers.Request) -> None:
        self.tree = sandbox.baseline
        self._case, self._sandbox, self._request = case, sandbox, request
        self._server: subprocess.Popen[bytes] | None = None

    def open(self, environment: Environment, commands: Sequence[Command]) -> Job | None:
        """Returns the job of filling a cached checkout, if later sandboxes would gain by one."""
        case, sandbox, fresh = self._case, self._sandbox, self._case.at(self.tree)
        # Should Patchlab be killed before it has said a word, the container still ends at last.
        lifetime = case.terms.timeout and (case.terms.timeout + _GRACE_SECONDS) * 6 * len(commands) * (
            case.terms.reruns + 1
        )
        plan = replace(case.plan, options=structs.replace(case.plan.options, timeout=lifetime))
        delta, job = use_cache(case.store, plan, fresh, sandbox, [])
        request = replace(self._request, volumes=overlay.mounts(sandbox, self._request.lab))
        containers.create(request)
        for service, image in environment.services:
            create_service(service, image, request)
        with sending(case.store, sandbox) as payload:
            add_workspace(payload, case.store, plan, fresh, sandbox, delta)
            payload.copy(_RUNNERS, f"{STATE}/runners")
            for number, command in enumerate(commands):
                folder = shlex.quote(f"./{command.folder}")
                payload.write(f"{STATE}/runners/check-{number}", f"cd {folder} || exit\n{command.text}\n")
        containers.start(sandbox.container)
        start_services(sandbox)
        self._server = streams.converse(sandbox.container, ["sh", f"{STATE}/runners/serve.sh", sandbox.workspace])
        return job

    def run(self, command: int, *, afresh: bool) -> Reply:
        """`afresh` first undoes what earlier runs did to the workspace, but for its ignored files."""
        server, timeout, reply, started = self._server, self._case.terms.timeout, Reply(), time.monotonic()
        assert server and server.stdin and server.stdout
        watchdog = threading.Timer(timeout + _GRACE_SECONDS if timeout else threading.TIMEOUT_MAX, server.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            server.stdin.write(b"reset\n" * afresh + f"{command} {timeout or 10**9:.2f}\n".encode())
            server.stdin.flush()
            _receive(server.stdout, reply)
        except (OSError, ValueError) as error:
            server.kill()
            state = containers.state(self._sandbox.container)
            reply.seconds, reply.out_of_memory = time.monotonic() - started, bool(state and state.out_of_memory)
            reply.unreadable = str(error) if isinstance(error, _TooMuch) else "its sandbox stopped answering"
        finally:
            watchdog.cancel()
        return reply

    def close(self) -> None:
        remove_container(self._sandbox.container)
        if self._server:
            self._server.kill()
            with suppress(OSError):
                self._server.communicate()


class _TooMuch(ValueError):
    pass


def _receive(stream: IO[bytes], reply: Reply) -> None:
    """Read one of serve.sh's answers. The tests can write to that stream too, so nothing in it is taken on trust."""
    room = _RESULT_BYTES
    while (words := stream.readline(1000).decode().split())[:1] == ["file"]:
        _, size, name = words
        if (room := room - abs(int(size)) - 100) < 0:
            raise _TooMuch("its results are over 64 MiB")
        content = stream.read(abs(int(size)))
        if name == "output":
            reply.output = content.decode(errors="replace")
            continue
        reply.results = reply.results or Results()
        try:
            reply.results.read(name, content)
        except ValueError as error:
            reply.unreadable = f"{name} cannot be read: {str(error)[:200]}"
    exit_code, kills, milliseconds = map(int, words[1:])
    reply.exit_code, reply.seconds, reply.out_of_memory = exit_code, milliseconds / 1000, bool(kills and exit_code)
