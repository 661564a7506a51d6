"""A rig is a fresh sandbox that holds one tree, and runs the test commands in it when it is asked to."""

import shlex
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from patchlab.engine import containers, streams
from patchlab.evidence import shelf
from patchlab.evidence.replies import Reply, TooMuch, receive
from patchlab.evidence.report import Command
from patchlab.labs.checkouts import Job
from patchlab.labs.environment import Environment
from patchlab.labs.outfit import add_workspace, bare_request, use_cache
from patchlab.records.lab import Sandbox
from patchlab.sandbox import overlay
from patchlab.sandbox.lifecycle import remove_container
from patchlab.sandbox.payload import STATE, sending
from patchlab.sandbox.services import create_service, start_services
from patchlab.verify.cases import Case

RUNNERS = Path(__file__).with_name("runners")
_GRACE_SECONDS = 120  # The sandbox keeps the time. This is for unpacking, and for a test that stops its clock.


class Rig:
    def __init__(self, case: Case, environment: Environment, pattern: Sandbox, name: str, tree: str) -> None:
        self.tree, self._case, self._environment = tree, case, environment
        self._sandbox = structs.replace(pattern, container=f"{pattern.container}-{name}", baseline=tree)
        self._server: subprocess.Popen[bytes] | None = None

    def open(self, commands: Sequence[Command]) -> Job | None:
        """Returns the job of filling a cached checkout, if later sandboxes would gain by one."""
        case, sandbox, fresh = self._case, self._sandbox, self._case.at(self.tree)
        # Should Patchlab be killed before it has said a word, the container still ends at last.
        lifetime = case.terms.timeout and (case.terms.timeout + _GRACE_SECONDS) * 24 * len(commands) * (
            case.terms.reruns + 1
        )
        plan = replace(case.plan, options=structs.replace(case.plan.options, timeout=lifetime))
        delta, job = use_cache(case.store, plan, fresh, sandbox, [])
        owner, network, environment = shelf.OWNER_PREFIX + case.id, plan.options.network, self._environment
        request = replace(
            bare_request(plan, sandbox, environment, owner),
            network=network,
            environment=containers.proxy_variables(network) | environment.variables | case.variables,
            binds=plan.binds,
            volumes=overlay.mounts(sandbox, owner),
        )
        containers.create(request)
        for service, image in environment.services:
            create_service(service, image, request)
        with sending(case.store, sandbox) as payload:
            add_workspace(payload, case.store, plan, fresh, sandbox, delta)
            payload.copy(RUNNERS, f"{STATE}/runners")
            for number, command in enumerate(commands):
                payload.write(f"{STATE}/runners/check-{number}", check_script(command))
        containers.start(sandbox.container)
        start_services(sandbox)
        self._server = streams.converse(sandbox.container, ["sh", f"{STATE}/runners/serve.sh", sandbox.workspace])
        return job

    def run(self, command: int, *, afresh: bool) -> Reply:
        """`afresh` first puts the workspace back as the command's first run found it, but for compilers' caches."""
        server, timeout, reply, started = self._server, self._case.terms.timeout, Reply(), time.monotonic()
        assert server and server.stdin and server.stdout
        watchdog = threading.Timer(timeout + _GRACE_SECONDS if timeout else threading.TIMEOUT_MAX, server.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            server.stdin.write(f"{command} {timeout or 10**9:.2f}{' afresh' * afresh}\n".encode())
            server.stdin.flush()
            receive(server.stdout, reply)
        except (OSError, ValueError) as error:
            server.kill()
            state = containers.state(self._sandbox.container)
            reply.seconds, reply.out_of_memory = time.monotonic() - started, bool(state and state.out_of_memory)
            reply.unreadable = str(error) if isinstance(error, TooMuch) else "its sandbox stopped answering"
        finally:
            watchdog.cancel()
        return reply

    def close(self) -> None:
        remove_container(self._sandbox.container)
        if self._server:
            self._server.kill()
            with suppress(OSError):
                self._server.communicate()


def check_script(command: Command) -> str:
    return f"cd {shlex.quote(f'./{command.folder}')} || exit\n{command.text}\n"
