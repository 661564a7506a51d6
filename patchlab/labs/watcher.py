"""What makes a running lab's automatic checkpoints, and installs the packages that its tool asks for: threads of the
command that follows it, or else a process.

They sleep before they import the rest, so a short session pays nothing for them.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from patchlab.cancellation import Cancellation, Cancelled
from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.labs.lab import Lab
from patchlab.locks import is_held, try_lock
from patchlab.package import start_module

_POLL_SECONDS = 0.25
_FIRST_PAUSE = 1
_CLEAN_UP_SECONDS = 30  # For removing an installer's containers.
_JOIN_SECONDS = 2  # A slow sandbox must not hold up the command. A checkpoint that is cut off does no harm.


@contextmanager
def watching(lab: Lab) -> Iterator[None]:
    with _checkpointing(lab), _installing(lab):
        yield


@contextmanager
def _checkpointing(lab: Lab) -> Iterator[None]:
    """Checkpoint its sandbox during the block, unless a process does so already."""
    if not (lab.sandbox and (interval := _interval(lab))) or is_held(lab.folder / f"watcher-{lab.sandbox.container}"):
        yield
        return
    over = threading.Event()
    arguments = (_silent(lab.context), lab.id, lab.sandbox.container, interval, over.wait)
    thread = threading.Thread(target=_watch, args=arguments, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join(_JOIN_SECONDS)


@contextmanager
def _installing(lab: Lab) -> Iterator[threading.Thread | None]:
    """Answer its sandbox's requests for packages during the block, or until the thread sees the sandbox stop."""
    if not (lab.sandbox and _may_install(lab)):
        yield None
        return
    context = _silent(lab.context)
    thread = threading.Thread(target=_install, args=(context, lab.id, lab.sandbox.container), daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        context.cancellation.cancel()
        thread.join(_CLEAN_UP_SECONDS)


def _silent(context: Context) -> Context:
    """A context of its own has its own connection to Podman, and writes nothing over the tool's screen."""
    return replace(context, emit=lambda _event: None, cancellation=Cancellation())


def watch_in_background(lab: Lab) -> None:
    """Start a process that watches its sandbox and ends with it, unless there is one."""
    if not (lab.sandbox and ((interval := _interval(lab)) or _may_install(lab))):
        return
    context, environment = lab.context, dict(lab.context.environment)
    if environment.get("PATCHLAB_HOME"):
        environment["PATCHLAB_HOME"] = str(context.state.parent)
    with suppress(OSError), (lab.folder / f"watcher-{lab.sandbox.container}").open("ab") as lock:
        if try_lock(lock):
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            argument = json.dumps([lab.id, lab.sandbox.container, interval])
            process = start_module(__name__, argument, environment, lock, **streams)
            lock.truncate(0)
            lock.write(b"%d" % process.pid)


def _interval(lab: Lab) -> float:
    return 0 if lab.sessions[-1].is_read_only else lab.context.configuration.checkpoints.interval.value


def _may_install(lab: Lab) -> bool:
    return lab.options.network != "none"


def _install(context: Context, lab_id: str, container: str) -> None:
    with context, suppress(Cancelled, PatchlabError, OSError):
        context.cancellation.sleep(_FIRST_PAUSE)
        from patchlab.labs.system_packages import keep_installing

        keep_installing(Lab(context, lab_id), container)


def _watch(context: Context, lab_id: str, container: str, interval: float, wait: Callable[[float], bool]) -> None:
    if wait(interval):
        return
    from patchlab.labs.automatic_checkpoints import keep_checkpointing

    with context, suppress(PatchlabError):
        keep_checkpointing(context, lab_id, container, wait)


class _SandboxEnd:
    """Notices that a command has closed a lab's sandbox, or destroyed the lab, without asking Podman."""

    def __init__(self, lab: Lab, container: str) -> None:
        self._lab, self._container, self._version = lab, container, (0, 0)

    def wait(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._has_come():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            time.sleep(min(left, _POLL_SECONDS))
        return True

    def _has_come(self) -> bool:
        try:
            found = (self._lab.folder / "lab.json").stat()
            if self._version != (version := (found.st_ino, found.st_mtime_ns)):
                self._version = version
                self._lab.reload()
        except (PatchlabError, OSError):
            return True
        sandbox = self._lab.sandbox
        return not (self._lab.record.ready and sandbox and sandbox.live and sandbox.container == self._container)


def _main(lab_id: str, container: str, interval: float) -> None:
    context = Context.of_process()
    end = _SandboxEnd(Lab(context, lab_id), container)
    with _installing(Lab(context, lab_id)) as installer:
        if interval:
            _watch(context, lab_id, container, interval, end.wait)
        while installer and installer.is_alive() and not end.wait(_POLL_SECONDS):
            pass


if __name__ == "__main__":
    os.nice(10)
    _main(*json.loads(sys.argv[1]))
