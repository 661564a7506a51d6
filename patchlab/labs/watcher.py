"""What follows a running lab's activity, makes its automatic checkpoints, and installs the packages that its tool asks
for: threads of the command that follows it, or else a process.

The threads sleep before they import the rest, so a short session pays nothing for them.
"""

import json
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
from patchlab.labs.notifications import Notifier, Terminal, terminal_of
from patchlab.locks import is_held, try_lock
from patchlab.package import start_module
from patchlab.records import activity

_POLL_SECONDS = 0.25
_FIRST_PAUSE = 1
_CLEAN_UP_SECONDS = 30  # For removing an installer's containers.
_JOIN_SECONDS = 2  # A slow sandbox must not hold up the command. A checkpoint that is cut off does no harm.


@contextmanager
def watching(lab: Lab) -> Iterator[None]:
    with _observing(lab), _installing(lab):
        yield


@contextmanager
def _observing(lab: Lab) -> Iterator[None]:
    """Observe its sandbox during the block, whenever nobody else does."""
    if not lab.sandbox:
        yield
        return
    context, over = _silent(lab.context), threading.Event()
    own, container, interval = Lab(context, lab.id), lab.sandbox.container, _interval(lab)
    notifier = Notifier(own, terminal_of(context))

    def observe() -> None:
        if not over.wait(min(interval or _FIRST_PAUSE, _FIRST_PAUSE)):
            with context:
                _observe(own, container, interval, notifier, over.wait)

    thread = threading.Thread(target=observe, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        context.cancellation.cancel()
        thread.join(_JOIN_SECONDS)


@contextmanager
def _installing(lab: Lab) -> Iterator[None]:
    """Answer its sandbox's requests for packages during the block, or until the thread sees the sandbox stop."""
    if not (lab.sandbox and _may_install(lab)):
        yield
        return
    context = _silent(lab.context)
    thread = threading.Thread(target=_install, args=(context, lab.id, lab.sandbox.container), daemon=True)
    thread.start()
    try:
        yield
    finally:
        context.cancellation.cancel()
        thread.join(_CLEAN_UP_SECONDS)


def _silent(context: Context) -> Context:
    """A context of its own has its own connection to Podman, and writes nothing over the tool's screen."""
    return replace(context, emit=lambda _event: None, cancellation=Cancellation())


def watch_in_background(lab: Lab) -> None:
    """Start a process that watches its sandbox and ends with it, unless there is one."""
    if not (lab.sandbox and (lab.sandbox.launched or _interval(lab) or _may_install(lab))):
        return
    context, environment = lab.context, dict(lab.context.environment)
    if environment.get("PATCHLAB_HOME"):
        environment["PATCHLAB_HOME"] = str(context.state.parent)
    with suppress(OSError), (lab.folder / f"watcher-{lab.sandbox.container}").open("ab") as lock:
        if try_lock(lock):
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            argument = json.dumps([lab.id, lab.sandbox.container, _interval(lab), terminal_of(context)])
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


def _observe(lab: Lab, container: str, interval: float, notifier: Notifier, wait: Callable[[float], bool]) -> None:
    """Only one watcher of a lab observes it at a time. The others are ready to take over."""
    with suppress(PatchlabError, OSError), (lab.folder / activity.LOCK).open("ab") as lock:
        while not try_lock(lock):
            if wait(_POLL_SECONDS):
                return
        from patchlab.labs.observer import observe

        if (sandbox := lab.reload().sandbox) and sandbox.container == container:
            observe(lab, sandbox, interval, notifier, wait)


def _announce_end(lab: Lab, container: str, first_session: int, notifier: Notifier) -> None:
    """Unless the user has ended the tool. A run announces only its own end."""
    with suppress(PatchlabError, OSError):
        was_attached = lab.is_session_locked()
        while is_held(lab.folder / "lock"):  # Taking it would make a command pass over this lab's recovery.
            time.sleep(_POLL_SECONDS)
        session = next((one for one in lab.reload().sessions[first_session - 1 :] if one.ending != "extracted"), None)
        if not session or session.ending == "stopped" or session.role or (was_attached and session.prompt is None):
            return
        if session.ending:
            notifier.tool_ended(session.exit_code)
        elif not ((state := lab.context.engine.containers.state(container)) and state.running):
            notifier.tool_ended(state.exit_code if state else None)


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


def _main(lab_id: str, container: str, interval: float, terminal: Terminal | None) -> None:
    context = Context.of_process()
    lab, end = Lab(context, lab_id), _SandboxEnd(Lab(context, lab_id), container)
    notifier = Notifier(lab, terminal)
    own = lab.sandbox if lab.sandbox and lab.sandbox.container == container else None
    session = len(lab.sessions) if own and (own.launched or not own.live) else None
    with _installing(Lab(context, lab_id)):
        _observe(lab, container, interval, notifier, end.wait)
        context.cancellation.cancel()
        if session:
            _announce_end(lab, container, session, notifier)
    notifier.finish()


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
