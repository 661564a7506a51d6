"""Starting, entering and stopping a sandbox."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from patchlab.engine import containers, lent_socket, streams, volumes
from patchlab.errors import PatchlabError
from patchlab.gateway import lifecycle as gateway
from patchlab.records.lab import Sandbox, Sync
from patchlab.sandbox.overlay import own_volume
from patchlab.sandbox.payload import RESULTS, STATE, script, sending
from patchlab.sandbox.services import start_services
from patchlab.settings.configuration import ReturnLimits
from patchlab.workspace.store import Store

# Linux's SIGUSR2, on which the script ends the tool and describes its work. Scripts send SIGTERM to their whole group.
STOP_SIGNAL = 12

_COLLECTING_SECONDS = 120
_KILLED = 137


def entry_command(tool_command: Sequence[str]) -> list[str]:
    return ["sh", f"{STATE}/sandbox.sh", "main", *tool_command]


def verb(*arguments: str) -> list[str]:
    """A command for a running sandbox. The script comes along, since the tool may have deleted its copy."""
    return ["sh", "-c", script(), "patchlab", *arguments]


def result_volume(container: str) -> str:
    return f"{container}-result"


def result_mount(sandbox: Sandbox, lab: str) -> containers.Volume:
    """Make the volume in which the sandbox describes its work, so that `podman rm` loses none."""
    volumes.create(result_volume(sandbox.container), {containers.LAB_LABEL: lab})
    sandbox.has_result_volume = True
    return containers.Volume(result_volume(sandbox.container), RESULTS, ("U",))  # U: the sandbox's user owns it.


def start_in_background(sandbox: Sandbox) -> None:
    """Start the container and wait until its workspace is there."""
    _lend_socket(sandbox)
    containers.start(sandbox.container)
    _release(sandbox)
    try:
        streams.run(sandbox.container, verb("await"))
    except streams.CommandFailed:
        if not containers.wait(sandbox.container, 5):  # A quick tool may have finished already.
            raise


@contextmanager
def starting(sandbox: Sandbox) -> Iterator[None]:
    """For a block that starts the container by attaching to it."""
    over = threading.Event()

    def release_once_running() -> None:
        while not over.wait(0.1):
            if (state := containers.state(sandbox.container)) and state.running:
                _release(sandbox)
                return

    _lend_socket(sandbox)
    if sandbox.services:
        threading.Thread(target=release_once_running, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _lend_socket(sandbox: Sandbox) -> None:
    if sandbox.socket:
        lent_socket.open_socket(Path(sandbox.socket))


def _release(sandbox: Sandbox) -> None:
    """The tool waits for this."""
    if sandbox.services:
        start_services(sandbox)
        with suppress(streams.CommandFailed):
            streams.run(sandbox.container, ["rm", "-f", f"{STATE}/waiting"])


def revive(store: Store, sandbox: Sandbox, limits: ReturnLimits) -> None:
    """Start a stopped container with nothing running in it."""
    with gateway.starting(sandbox.gateway), sending(store, sandbox) as payload:
        payload.instruct("idle", limits, known=sandbox.fetched)
    start_in_background(sandbox)


def remove_container(name: str) -> None:
    """Remove a sandbox's container, with those beside it and their volumes."""
    containers.remove(name)
    volumes.remove(own_volume(name))
    volumes.remove(result_volume(name))
    gateway.remove(name)


def take_back_socket(sandbox: Sandbox) -> None:
    if sandbox.socket:
        lent_socket.close_socket(Path(sandbox.socket))


def enter(sandbox: Sandbox, command: Sequence[str], *, to_stderr: bool, root: bool) -> int:
    wrapper = f'while [ -e {STATE}/unpacking ]; do sleep 0.05; done; cd "$0" || cd; exec "$@"'
    return streams.execute(
        sandbox.container,
        ["sh", "-c", wrapper, sandbox.workspace, *command],
        terminal=streams.at_terminal(),
        to_stderr=to_stderr,
        root=root,
    )


def stop(sandbox: Sandbox) -> None:
    """Ask the tool to end, make it after five seconds, and let the container finish describing its work."""
    try:
        streams.run(sandbox.container, verb("stop"))
    except streams.CommandFailed as failure:
        if failure.exit_code != _KILLED:  # The main process kills all others once the tool has ended.
            containers.halt(sandbox.container)
    if not containers.wait(sandbox.container, _COLLECTING_SECONDS):
        containers.halt(sandbox.container)


def synchronise(store: Store, sandbox: Sandbox, sync: Sync) -> None:
    """Change the running workspace from the tree last fetched to that of `sync`."""
    with sending(store, sandbox) as payload:
        payload.add_objects(sandbox.baseline, sandbox.fetched)
        payload.add_objects(sandbox.fetched, sync.tree)
        payload.add_rules(sync.rules, "repo")
    try:
        streams.run(sandbox.container, verb("sync", sandbox.fetched, sync.tree, sync.token))
    except streams.CommandFailed as failure:
        raise PatchlabError(
            "sync_failed",
            "The sandbox was not synced; the tool may have changed one of the files just now.",
            "Run `patchlab sync` again.",
            details=failure.message,
        ) from failure
