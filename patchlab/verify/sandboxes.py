"""A fresh sandbox that holds one tree, and runs the test commands in it when it is asked to."""

import json
import shlex
import subprocess
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from patchlab.evidence.replies import Reply, ResultsTooLarge, receive
from patchlab.evidence.report import Command
from patchlab.sandbox.payload import STATE
from patchlab.sandbox.sandbox import GRACE_SECONDS, Sandbox, remove_sandbox
from patchlab.sandbox.spec import SandboxSpec
from patchlab.workspace.store import Store

RUNNERS = Path(__file__).with_name("runners")
_MAX_RUNS = 24  # Of one command in all of a verification's sandboxes, for each rerun.


class TestSandbox:
    def __init__(
        self, store: Store, spec: SandboxSpec, commands: Sequence[Command], timeout: float, reruns: int
    ) -> None:
        """`timeout` is for each run of a command."""
        scripts = {f"{STATE}/runners/check-{number}": check_script(one) for number, one in enumerate(commands)}
        # If Patchlab is killed before it connects, the container still ends in time.
        lifetime = timeout and (timeout + GRACE_SECONDS) * _MAX_RUNS * len(commands) * (reruns + 1)
        self.spec = replace(spec, timeout=lifetime, files={f"{STATE}/runners": RUNNERS, **scripts})
        self._store, self._timeout, self._context = store, timeout, store.context
        self._server: subprocess.Popen[bytes] | None = None

    def open(self) -> None:
        sandbox = Sandbox.create(self._store, self.spec)
        sandbox.start()
        command = ["sh", f"{STATE}/runners/serve.sh", sandbox.record.workspace]
        server = self._server = sandbox.engine.commands.open_pipes(sandbox.name, command)
        assert server.stdout
        with self._limiting(server):
            server.stdout.readline(100)  # If it is not ready, the first run says so.
        self._context.cancellation.check()

    def run(
        self,
        command: int,
        *,
        afresh: bool,
        shared: bool = False,
        watch: Collection[str] = (),
        leave_out: Collection[str] = (),
    ) -> Reply:
        """`afresh` first puts the workspace back as the command's first run found it, but for compilers' caches.

        `shared` says that others may run at the same time. `watch` names functions, and `leave_out` tests.
        """
        server, timeout, reply, started = self._server, self._timeout, Reply(), time.monotonic()
        assert server and server.stdin and server.stdout
        selection = json.dumps({"watch": [*watch], "leave_out": [*leave_out]}) if watch or leave_out else ""
        request = f"{command} {timeout or 10**9:.2f} {afresh:d} {shared:d} {len(selection)}\n{selection}"
        try:
            with self._limiting(server):
                server.stdin.write(request.encode())
                server.stdin.flush()
                receive(server.stdout, reply)
        except (OSError, ValueError) as error:
            server.kill()
            state = self._context.engine.containers.state(self.spec.name)
            reply.seconds, reply.out_of_memory = time.monotonic() - started, bool(state and state.out_of_memory)
            reply.unreadable = str(error) if isinstance(error, ResultsTooLarge) else "its sandbox stopped answering"
        self._context.cancellation.check()
        return reply

    def interrupt(self) -> None:
        """Make a run that another thread waits for return."""
        if self._server:
            self._server.kill()

    def close(self) -> None:
        remove_sandbox(self._context.engine, self.spec.name)
        if self._server:
            self._server.kill()
            with suppress(OSError):
                self._server.communicate()

    @contextmanager
    def _limiting(self, server: "subprocess.Popen[bytes]") -> Iterator[None]:
        seconds = self._timeout + GRACE_SECONDS if self._timeout else threading.TIMEOUT_MAX
        watchdog = threading.Timer(seconds, server.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            with self._context.cancellation.on_cancel(server.kill):
                yield
        finally:
            watchdog.cancel()


def check_script(command: Command) -> str:
    return f"cd {shlex.quote(f'./{command.folder}')} || exit\n{command.text}\n"
