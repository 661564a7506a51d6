"""Running a lab's tool: starting it, attaching to it, and reading what it has printed."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress

from patchlab import events
from patchlab.cancellation import Cancelled
from patchlab.engine.connection import PodmanError
from patchlab.errors import PatchlabError
from patchlab.labs.extract import extract, stop_and_extract
from patchlab.labs.lab import Lab
from patchlab.labs.notifications import Notifier, terminal_of
from patchlab.labs.watcher import watch_in_background, watching
from patchlab.records import runs
from patchlab.sandbox.terminal import DETACHED_SIZE, redrawing

_EXIT_LAG = 1  # `podman attach` can return before Podman knows of the exit, which would look like a detach.


class NeverStarted(PatchlabError):
    def __init__(self, details: str = "") -> None:
        super().__init__(
            "start_failed",
            "The sandbox stopped before the tool could start.",
            "What Podman printed above says why; a full disk or too small a limit are the usual causes.",
            details=details,
        )


class SessionCancelled(Cancelled):
    """A cancellation has ended the tool, and its work has been recorded."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab


def run_session(lab: Lab, *, attached: bool) -> None:
    """Start a prepared sandbox. The caller holds the session lock."""
    if attached:
        _follow(lab, start=True)
        return
    try:
        start_in_background(lab)
    except PodmanError as error:
        raise NeverStarted(error.message) from error
    with lab.editing():
        if lab.is_running():
            lab.mark_sandbox("detached")
            watch_in_background(lab)
            return
        if not extract(lab):
            raise NeverStarted
    notifier = Notifier(lab, terminal_of(lab.context))  # The tool has ended before there was a watcher to say so.
    notifier.tool_ended(lab.sessions[-1].exit_code)
    notifier.finish()


def start_in_background(lab: Lab) -> None:
    sandbox = lab.open_sandbox()
    sandbox.start()
    if sandbox.record.terminal:
        sandbox.engine.containers.resize(sandbox.name, *DETACHED_SIZE)
    sandbox.wait_for_workspace()
    if sandbox.record.state == "detached":  # A run's.
        watch_in_background(lab)


def attach(lab: Lab) -> None:
    with lab.hold_session_lock():
        if not (lab.sandbox and lab.is_tool_running()):
            runs.require_finished(lab.context, lab.id)
            raise PatchlabError(
                "not_running",
                f"No tool is running in lab {lab.id}.",
                f"`patchlab resume {lab.id}` starts it again, and `patchlab shell {lab.id}` opens a shell.",
            )
        if lab.sandbox.terminal and lab.context.streams:
            lab.context.emit(events.Attached(lab.id))
        _follow(lab, start=False)


def _follow(lab: Lab, *, start: bool) -> None:
    """Cancelling stops the tool only if this call has started it."""
    sandbox, session, cancellation = lab.open_sandbox(), lab.sessions[-1], lab.context.cancellation
    join = sandbox.run if start else sandbox.attach
    streams = lab.context.streams
    redraws = not start and sandbox.record.terminal and streams and streams.terminal
    with watching(lab), redrawing(sandbox.engine, sandbox.name, streams) if redraws and streams else nullcontext():
        in_time = join(streams, stdin=session.prompt is None, timeout=0 if session.role else lab.options.timeout)
    if cancellation.requested and not cancellation.stops_tool:
        watch_in_background(lab)
        raise Cancelled
    if not start and not cancellation.requested:
        sandbox.wait(_EXIT_LAG)
    with lab.editing():
        if lab.sandbox and lab.sandbox.container == sandbox.name:
            running = lab.is_running()
            if not in_time or (start and cancellation.requested and cancellation.stops_tool):
                lab.context.info("stopping", "Stopping the tool and saving its work.")
                stop_and_extract(lab)
            elif running and lab.sandbox.launched:
                lab.mark_sandbox("detached")
                watch_in_background(lab)
            elif not extract(lab) and not cancellation.requested:
                raise NeverStarted
    if start and cancellation.requested:
        raise SessionCancelled(lab)


def logs(lab: Lab, session: int | None, *, follow: bool) -> Iterator[bytes]:
    """What the tool has printed: in its running sandbox, or else in its last session or a given one."""
    if session is None and lab.sandbox and lab.sandbox.launched and lab.open_sandbox().state():
        yield from lab.open_sandbox().output(follow=follow)
        return
    saved = [lab.session_folder(one.number) / "log.txt" for one in lab.sessions if session in (None, one.number)]
    with suppress(StopIteration), next(path for path in reversed(saved) if path.exists()).open("rb") as file:
        yield from file
