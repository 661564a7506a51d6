"""Installing a project's dependencies in a sandbox of their own, which then becomes an image.

The whole workspace is there, as install scripts and editable installs expect. Its files are deleted before the image
is made, so the image holds none of the project's code, and serves until a lock file changes.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchlab import events
from patchlab.context import Context
from patchlab.detection.versions import WARNING
from patchlab.engine.container_request import LAB_LABEL
from patchlab.gateway.indexes import Indexes
from patchlab.images.cache import KIND_LABEL, image_lock, with_state_label
from patchlab.images.failures import LOG_BYTES, NOT_AGAIN, Failure, Retry, failure_cause, recall, remember
from patchlab.records.storage import cache_key
from patchlab.sandbox.downloads import Downloads
from patchlab.sandbox.package_requests import serving_install
from patchlab.sandbox.payload import STATE, stand_in_files
from patchlab.sandbox.sandbox import Sandbox, remove_sandbox
from patchlab.sandbox.spec import SandboxSpec
from patchlab.workspace.paths import join
from patchlab.workspace.store import Store

_TIMEOUT = 3600
_FAILED = 90  # The script's exit code when a step has failed, and the workspace has been cleared all the same.
_RUNS, _HAS_FAILED = "Patchlab runs, ", "Patchlab: that has failed."


@dataclass(frozen=True)
class InstallStep:
    folder: str
    commands: Sequence[str]
    locks: Mapping[str, str]  # Name to object id.
    from_recipe: bool = False


@dataclass(frozen=True)
class Installation:
    tree: str
    steps: Sequence[InstallStep]
    origin: str  # Which files of which repositories the tree has. An install script may copy any of them.
    retry: Retry = "hopeful"
    has_fallback: bool = False  # If so, what a failed install leaves is of no use.
    is_users_own: bool = False  # Whether no tool or patch has changed the tree. Only then are its downloads used again.


def install(
    store: Store,
    spec: SandboxSpec,
    installation: Installation,
    indexes: Indexes,
    with_network: Callable[[SandboxSpec], SandboxSpec],
    log_file: Path,
) -> tuple[str, bool]:
    """The id of the spec's image with as many dependencies as could be installed, and whether that is all.

    `with_network` may build the gateway's image, so it is called only if there is something to install.
    """
    if not any(step.commands for step in installation.steps):
        return spec.image, True
    context, images = store.context, store.context.engine.images
    rules = [*spec.workspace.rules, *spec.ignored]
    has_history = any(one.options.history for one in spec.workspace.snapshots)
    key = cache_key(repr((spec.image, rules, has_history, installation.origin, installation.steps, indexes.settings)))
    name = f"localhost/patchlab/dependencies:{key}"
    seen = "" if installation.has_fallback else installation.tree
    with image_lock(context, key, "installing the same dependencies"):
        if installation.retry != "always" and (cached := images.find(name)):
            context.emit(events.ImageReady(name, cached=True, kind="dependencies"))
            return cached.id, True
        if (failure := recall(context, key, installation.retry, seen)) and images.find(failure.image):
            with log_file.open("a") as file:
                file.write(failure.log)
            _warn(context, installation, failure.log, log_file, again=True)
            return failure.image, False
        context.emit(events.ImageStarted(name, "install"))
        project = repr((installation.origin, installation.steps[0].from_recipe, indexes.settings))
        downloads = Downloads.of(context, project, afresh=installation.retry == "always")
        installer = with_network(downloads.mounted_in(_installer(spec, installation, indexes, downloads)))
        remove_sandbox(context.engine, installer.name)  # A killed command may have left it.
        sandbox = Sandbox.create(store, installer)
        try:
            with serving_install(sandbox, installer):
                (exit_code, log), image = _run(sandbox, log_file), spec.image
            if exit_code == 0 or (exit_code == _FAILED and not installation.has_fallback):
                labels = with_state_label(context, {KIND_LABEL: "dependencies", LAB_LABEL: ""})
                image = images.commit(sandbox.name, f"{name}-failed" if exit_code else name, labels)
        finally:
            sandbox.remove()
        remember(context, key, Failure(log, seen, image) if exit_code else None)
        if exit_code:
            _warn(context, installation, log, log_file, again=False)
        else:
            if installation.is_users_own:
                downloads.note_install(name)
            context.emit(events.ImageReady(name, cached=False, kind="dependencies"))
        return image, not exit_code


def object_ids(store: Store, tree: str, folder: str, names: Sequence[str]) -> dict[str, str]:
    """For a step's locks: the ids of the named paths that exist in the folder, other than the folder itself."""
    paths = {posixpath.normpath(join(folder, name)) for name in names} - {folder, "."}
    inside = [path for path in paths if not path.startswith(("/", ".."))]
    return {path: entry.oid for path, entry in sorted(store.lookup(tree, inside).items())}


def install_script(workspace: str, steps: Sequence[InstallStep]) -> str:
    lines = ["exec 2>&1", 'export CI="${CI-true}"']  # Two streams would lose their order.
    for step in steps:
        script = [f"cd {shlex.quote(f'{workspace}/{step.folder}')}"]
        for command in step.commands:
            shown = f"{_RUNS}in {step.folder or '.'}: {' '.join(command.split())[:100]}"
            script += [f"printf '\\n%s\\n' {shlex.quote(shown)}", command]
        text = shlex.quote("\n".join(script))
        lines.append(f"sh -ec {text} || {{ failed=1; printf '\\n%s\\n' '{_HAS_FAILED}'; }}")
    return "\n".join([*lines, "exit ${failed-0}\n"])


def _installer(spec: SandboxSpec, installation: Installation, indexes: Indexes, downloads: Downloads) -> SandboxSpec:
    script = f"set -a; . {STATE}/variables; set +a\n{downloads.script(spec.home)}"
    script += install_script(f"{spec.home}/workspace", installation.steps)
    files = {f"{spec.home}/{path}": text for path, text in indexes.files.items()}
    return replace(
        spec,
        name=f"{spec.name}-install",
        mode="install",
        command=["sh", f"{STATE}/install.sh"],
        timeout=_TIMEOUT,
        workspace=replace(spec.workspace, tree=installation.tree, repositories=[]),
        files={**files, **stand_in_files(), f"{STATE}/install.sh": script},
        copies=(),
        volumes=(),
        services=(),
    )


def _run(sandbox: Sandbox, log_file: Path) -> tuple[int, str]:
    """Its exit code, and its log as far as the first step that has failed."""
    context = sandbox.store.context
    sandbox.start()
    with log_file.open("a+b") as file, context.cancellation.on_cancel(sandbox.kill):
        start, end = file.tell(), None
        for piece in sandbox.output(follow=True):
            line = piece.decode(errors="replace").strip()
            if line == _HAS_FAILED and end is None:
                end = file.tell()
            file.write(piece)
            if line.startswith("Not kept, "):
                context.warn("install_changed_files", f"Installing changed or made files. {line}")
            elif line.startswith(WARNING):
                context.warn("install_differs", line.removeprefix(WARNING)[:400])
            elif line:
                context.emit(events.BuildOutput(line[:200]))
        end = end or file.tell()
        log = file.read(end - file.seek(max(start, end - LOG_BYTES))).decode(errors="replace")
    sandbox.wait()
    context.cancellation.check()
    state = sandbox.state()
    return state.exit_code if state else 1, log


def _warn(context: Context, installation: Installation, log: str, log_file: Path, *, again: bool) -> None:
    *_, last = log.split(f"\n{_RUNS}")
    place = re.match(r"in (.*?): .*", last)
    cause = failure_cause(re.sub(f"(?m)^{WARNING}.*", "", last[place.end() if place else 0 :]))
    what = "The project's own set-up" if installation.steps[0].from_recipe else "Installing dependencies"
    where = f" in {place[1]}" if place and place[1] != "." else ""
    outcome = "What it needs is detected instead." if installation.has_fallback else "Going on without."
    message = f"{what} failed{where}{' earlier' * again} ({cause}). {outcome}{f' {NOT_AGAIN}' * again}"
    context.emit(events.Warning("install_failed", message, str(log_file)))
