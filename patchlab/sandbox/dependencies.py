"""Installing a project's dependencies in a sandbox of their own, which then becomes an image.

The whole workspace is there, as install scripts and editable installs expect. Its files are deleted before the image
is made, so the image holds none of the project's code, and serves until a lock file changes.
"""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchlab import events
from patchlab.engine.container_request import LAB_LABEL
from patchlab.gateway.indexes import Indexes
from patchlab.images.cache import KIND_LABEL, image_lock, with_state_label
from patchlab.records.storage import cache_key
from patchlab.sandbox.payload import STATE
from patchlab.sandbox.sandbox import Sandbox, remove_sandbox
from patchlab.sandbox.spec import SandboxSpec
from patchlab.workspace.store import Store

_TIMEOUT = 3600
_FAILED = 90  # The script's exit code when a step has failed, and the workspace has been cleared all the same.


@dataclass(frozen=True)
class InstallStep:
    folder: str
    commands: Sequence[str]
    locks: Mapping[str, str]  # Name to object id.


@dataclass(frozen=True)
class Installation:
    tree: str
    steps: Sequence[InstallStep]
    origin: str  # Which files of which repositories the tree has. An install script may copy any of them.


def install(
    store: Store,
    spec: SandboxSpec,
    installation: Installation,
    indexes: Indexes,
    with_network: Callable[[SandboxSpec], SandboxSpec],
    log_file: Path,
    *,
    rebuild: bool,
) -> tuple[str, bool]:
    """The id of the spec's image with as many dependencies as could be installed, and whether that is all.

    `with_network` may build the gateway's image, so it is called only if there is something to install.
    """
    context, images = store.context, store.context.engine.images
    rules = [*spec.workspace.rules, *spec.ignored]
    has_history = any(one.options.history for one in spec.workspace.snapshots)
    key = cache_key(repr((spec.image, rules, has_history, installation.origin, installation.steps, indexes.settings)))
    name = f"localhost/patchlab/dependencies:{key}"
    with image_lock(context, key, "installing the same dependencies"):
        if not rebuild and (cached := images.find(name)):
            context.emit(events.ImageReady(name, cached=True, kind="dependencies"))
            return cached.id, True
        context.emit(events.ImageStarted(name, "install"))
        installer = with_network(_installer(spec, installation, indexes))
        remove_sandbox(context.engine, installer.name)  # A killed command may have left it.
        sandbox = Sandbox.create(store, installer)
        try:
            exit_code = _run(sandbox, log_file)
            if exit_code not in (0, _FAILED):
                return spec.image, False
            # An image that is left without a name is used this once, and then `gc` removes it.
            labels = with_state_label(context, {KIND_LABEL: "dependencies", LAB_LABEL: ""})
            image = images.commit(sandbox.name, None if exit_code else name, labels)
            if not exit_code:
                context.emit(events.ImageReady(name, cached=False, kind="dependencies"))
            return image, not exit_code
        finally:
            sandbox.remove()


def install_script(workspace: str, steps: Sequence[InstallStep]) -> str:
    lines = ['export CI="${CI-true}"']
    for step in steps:
        commands = "\n".join([f"cd {shlex.quote(f'{workspace}/{step.folder}')}", *step.commands])
        lines.append(f"sh -ec {shlex.quote(commands)} || failed=1")
    return "\n".join([*lines, "exit ${failed-0}\n"])


def _installer(spec: SandboxSpec, installation: Installation, indexes: Indexes) -> SandboxSpec:
    script = f"set -a; . {STATE}/variables; set +a\n{install_script(f'{spec.home}/workspace', installation.steps)}"
    files = {f"{spec.home}/{path}": text for path, text in indexes.files.items()}
    return replace(
        spec,
        name=f"{spec.name}-install",
        mode="install",
        command=["sh", f"{STATE}/install.sh"],
        timeout=_TIMEOUT,
        workspace=replace(spec.workspace, tree=installation.tree, repositories=[]),
        files={**files, f"{STATE}/install.sh": script},
        copies=(),
        services=(),
    )


def _run(sandbox: Sandbox, log_file: Path) -> int:
    context, last_line = sandbox.store.context, "it printed nothing"
    sandbox.start()
    with log_file.open("wb") as file, context.cancellation.on_cancel(sandbox.kill):
        for piece in sandbox.output(follow=True):
            file.write(piece)
            line = piece.decode(errors="replace").strip()
            if line.startswith("Not kept, "):
                context.warn("install_changed_files", f"Installing changed or made files. {line}")
            elif line:
                context.emit(events.BuildOutput(last_line := line[:200]))
    sandbox.wait()
    context.cancellation.check()
    if exit_code := state.exit_code if (state := sandbox.state()) else 1:
        message = f"Installing dependencies failed ({last_line}). Going on without."
        context.emit(events.Warning("install_failed", message, str(log_file)))
    return exit_code
