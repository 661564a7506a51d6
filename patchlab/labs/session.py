"""Running a lab's sandbox: starting it, following it, entering it and stopping it."""

import logging
import subprocess
from collections.abc import Iterator
from contextlib import suppress

from patchlab.engine import containers, streams
from patchlab.engine.connection import PodmanError
from patchlab.errors import PatchlabError
from patchlab.labs.extract import extract
from patchlab.records import catalogue, runs
from patchlab.records.lab import Lab
from patchlab.sandbox import lifecycle

log = logging.getLogger(__name__)

TIMEOUT_GRACE = 120  # The sandbox keeps its own time; this is for a tool that has killed the timekeeper.
_EXIT_LAG = 1  # `podman attach` can return before Podman knows of the exit, which would look like a detach.


class NeverStarted(PatchlabError):
    def __init__(self, details: str = "") -> None:
        super().__init__(
            "start_failed",
            "The sandbox stopped before the tool could start.",
            "What Podman printed above says why; a full disk or too small a limit are the usual causes.",
            details=details,
        )


def run_session(lab: Lab, *, attached: bool, to_stderr: bool) -> Lab:
    """Start a prepared sandbox, as the lab's attendant. Returns the lab as it stands afterwards."""
    assert lab.sandbox
    if attached:
        with lifecycle.starting(lab.sandbox):
            return _follow(lab, start=True, to_stderr=to_stderr)
    try:
        lifecycle.start_in_background(lab.sandbox)
    except PodmanError as error:
        raise NeverStarted(error.message) from error
    with catalogue.editing(lab.id) as lab:
        if is_running(lab):
            _leave_running(lab)
        elif not extract(lab):
            raise NeverStarted
    return lab


def attach(lab_id: str, *, to_stderr: bool) -> Lab:
    with catalogue.attending(lab_id):
        lab = catalogue.load(lab_id)
        if not (lab.sandbox and lab.sandbox.launched and is_running(lab)):
            runs.require_over(lab_id)
            raise PatchlabError(
                "not_running",
                f"No tool is running in lab {lab_id}.",
                f"`patchlab resume {lab_id}` starts it again, and `patchlab shell {lab_id}` opens a shell.",
            )
        if lab.sandbox.terminal:
            log.info("Attached. Press Ctrl-] twice to detach.")
        return _follow(lab, start=False, to_stderr=to_stderr)


def _follow(lab: Lab, *, start: bool, to_stderr: bool) -> Lab:
    sandbox, interrupted, overdue = lab.sandbox, False, False
    assert sandbox
    try:
        streams.attach(
            sandbox.container,
            start=start,
            stdin=lab.sessions[-1].prompt is None,
            to_stderr=to_stderr,
            timeout=lab.options.timeout + TIMEOUT_GRACE if lab.options.timeout and not lab.sessions[-1].role else None,
        )
        if not start:
            containers.wait(sandbox.container, _EXIT_LAG)
    except KeyboardInterrupt:
        interrupted = True
    except subprocess.TimeoutExpired:
        overdue = True
    with catalogue.editing(lab.id) as lab:
        if lab.sandbox and lab.sandbox.container == sandbox.container:
            if overdue or (interrupted and start):
                log.info("Stopping the tool and saving its work.")
                stop_and_extract(lab)
            elif is_running(lab) and lab.sandbox.launched:
                _leave_running(lab)
            elif not extract(lab) and not interrupted:
                raise NeverStarted
    if interrupted and start:
        raise Interrupted(lab)
    return lab


class Interrupted(KeyboardInterrupt):
    """Ctrl-C ended a session, whose work has been recorded."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab


def _leave_running(lab: Lab) -> None:
    assert lab.sandbox
    lab.sandbox.state = "detached"
    catalogue.save(lab)


def is_running(lab: Lab) -> bool:
    state = containers.state(lab.sandbox.container) if lab.sandbox else None
    return bool(state and state.running)


def stop(lab_id: str) -> Lab:
    with catalogue.editing(lab_id) as lab:
        stop_and_extract(lab)
    return lab


def stop_and_extract(lab: Lab) -> None:
    if lab.sandbox and is_running(lab):
        lifecycle.stop(lab.sandbox)
    extract(lab)


def logs(lab: Lab, session: int | None, *, follow: bool) -> Iterator[bytes]:
    """What the tool has printed: in its running sandbox, or else in its last session or a given one."""
    if session is None and lab.sandbox and lab.sandbox.launched and containers.state(lab.sandbox.container):
        yield from containers.output(lab.sandbox.container, follow=follow)
        return
    saved = [lab.session_folder(one.number) / "log.txt" for one in lab.sessions if session in (None, one.number)]
    with suppress(StopIteration), next(path for path in reversed(saved) if path.exists()).open("rb") as file:
        yield from file
