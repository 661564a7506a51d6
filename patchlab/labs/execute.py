"""Running a command in a lab, whether or not its sandbox is running."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack

from patchlab.cancellation import Cancelled
from patchlab.errors import PatchlabError
from patchlab.labs.extract import checkpoint, extract, stop_and_extract
from patchlab.labs.lab import Lab
from patchlab.labs.resume import replace_sandbox
from patchlab.labs.session import start_in_background
from patchlab.labs.watcher import watching
from patchlab.planning.request import SessionRequest
from patchlab.records import runs
from patchlab.sandbox.installer import own_stand_in
from patchlab.sandbox.payload import shell_file


def execute(lab: Lab, command: Sequence[str], *, root: bool) -> int:
    context = lab.context
    with ExitStack() as session_lock:
        with lab.editing():
            session_lock.enter_context(lab.hold_session_lock())
            _ensure_running(lab)
        if root:
            own_stand_in(lab.open_sandbox())
        with watching(lab):
            exit_code = lab.open_sandbox().exec(_with_environment(lab, command), context.streams, root=root)
        if context.cancellation.requested and not context.cancellation.stops_tool:
            raise Cancelled
        with lab.editing():
            session_lock.close()
            try:
                # A sandbox that was started only for commands stops when the last of them ends.
                temporary = lab.sandbox and lab.sandbox.state == "attached" and not lab.sandbox.launched
                if temporary and not lab.is_session_locked():
                    stop_and_extract(lab)
                else:
                    checkpoint(lab)
            except PatchlabError as error:
                if error.code != "return_limit":  # It may take several commands to get under the limit.
                    raise
                context.warn(error.code, f"{error.message} {error.hint}")
    return 130 if context.cancellation.requested else exit_code


def _with_environment(lab: Lab, command: Sequence[str]) -> list[str]:
    """The terminal may be another than the one that the sandbox was made in."""
    context = lab.context
    names = ("TERM", "COLORTERM") if context.streams and context.streams.terminal else ()
    own = {name: context.environment.get(name) for name in names if name not in lab.options.variables}
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in own.items() if value)
    return ["/bin/sh", "-c", f'{exports}{shell_file("environment.sh")}exec "$@"', "sh", *command]


def _ensure_running(lab: Lab) -> None:
    state = lab.open_sandbox().state() if lab.sandbox else None
    if lab.sandbox and lab.sessions[-1].is_read_only:
        lab.context.warn(
            "read_only_sandbox", f"This is the {lab.sessions[-1].role}'s sandbox, so no edit made in it will return."
        )
    if state and state.running:
        return
    runs.require_finished(lab.context, lab.id)
    if lab.sandbox and state and state.started:
        if lab.sandbox.live:
            extract(lab)
        lab.mark_sandbox("attached", launched=False)
        lab.open_sandbox().restart_idle()
    else:
        lab.context.info("new_container", f"Lab {lab.id} has no container, so it gets a fresh one.")
        replace_sandbox(lab, SessionRequest(mode="idle"))
        start_in_background(lab)
