"""Installing a project's dependencies in a sandbox of their own, which then becomes an image.

The whole workspace is there, as install scripts and editable installs expect. Its files are deleted before the image
is made, so the image holds none of the project's code, and serves until a lock file changes.
"""

import hashlib
import logging
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from patchlab.engine import containers, images
from patchlab.gateway.indexes import Indexes
from patchlab.images.cache import KIND_LABEL, image_lock, own_labels
from patchlab.records.lab import Sandbox
from patchlab.sandbox.lifecycle import entry_command
from patchlab.sandbox.payload import STATE, sending
from patchlab.settings.configuration import ReturnLimits
from patchlab.workspace.store import Store

log = logging.getLogger(__name__)

_SECONDS = 3600
_FAILED = 90  # The script's exit code when a step has failed, and the workspace has been cleared all the same.


@dataclass(frozen=True)
class Step:
    folder: str
    commands: Sequence[str]
    locks: Mapping[str, str]  # Name to object id.


@dataclass(frozen=True)
class Installation:
    tree: str
    steps: Sequence[Step]
    origin: str  # Which files of which repositories the tree has. An install script may copy any of them.


@dataclass(frozen=True)
class Route:
    """How an install gets to its indexes."""

    indexes: Indexes
    # Gives the request for its container, behind a gateway if it needs one. It is not called for a cached image.
    connect: Callable[[], AbstractContextManager[containers.Request]]


def install(
    store: Store, sandbox: Sandbox, route: Route, job: Installation, log_file: Path, *, rebuild: bool
) -> tuple[str, bool]:
    """The id of the sandbox's image with as many dependencies as could be installed, and whether that is all."""
    inputs = (sandbox.image, sandbox.rules, job.origin, job.steps, route.indexes.settings)
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]
    name = f"localhost/patchlab/dependencies:{key}"
    with image_lock(key, "installing the same dependencies"):
        if not rebuild and (cached := images.find(name)):
            log.info("Using cached dependencies: %s", name)
            return cached.id, True
        log.info("Installing dependencies (--no-install skips this)")
        with route.connect() as request:
            containers.remove(request.name)
            # The variables go by a file, since the container's own would stay in the image.
            containers.create(replace(request, command=entry_command(["sh", f"{STATE}/install.sh"]), environment={}))
            try:
                _send(store, sandbox, route.indexes, install_script(sandbox.workspace, job.steps, request.environment))
                exit_code, last_line = _run(request.name, log_file)
                if exit_code:
                    log.warning("Installing dependencies failed (%s). Going on without. Log: %s", last_line, log_file)
                if exit_code not in (0, _FAILED):
                    return sandbox.image, False
                # An image that is left without a name is used this once, and then falls to `gc`.
                labels = own_labels({KIND_LABEL: "dependencies", containers.LAB_LABEL: ""})
                return images.commit(request.name, None if exit_code else name, labels), not exit_code
            finally:
                containers.remove(request.name)


def _send(store: Store, sandbox: Sandbox, indexes: Indexes, script: str) -> None:
    with sending(store, sandbox) as payload:
        payload.add_baseline()
        payload.instruct("install", ReturnLimits(), known=sandbox.baseline, timeout=_SECONDS)
        payload.write(f"{STATE}/install.sh", script)
        for path, text in indexes.files.items():
            payload.write(f"{sandbox.home}/{path}", text)


def install_script(workspace: str, steps: Sequence[Step], variables: Mapping[str, str]) -> str:
    lines = [f"export {name}={shlex.quote(value)}" for name, value in {"CI": "true", **variables}.items()]
    for step in steps:
        commands = "\n".join([f"cd {shlex.quote(f'{workspace}/{step.folder}')}", *step.commands])
        lines.append(f"sh -ec {shlex.quote(commands)} || failed=1")
    return "\n".join([*lines, "exit ${failed-0}\n"])


def _run(container: str, log_file: Path) -> tuple[int, str]:
    containers.start(container)
    last_line = "it printed nothing"
    with log_file.open("wb") as file:
        for piece in containers.output(container, follow=True):
            file.write(piece)
            line = piece.decode(errors="replace").strip()
            if line.startswith("Not kept, "):
                log.warning("Installing changed or made files. %s", line)
            elif line:
                images.progress.info("%s", last_line := line[:200])
    containers.wait(container)
    state = containers.state(container)
    return state.exit_code if state else 1, last_line
