"""Finishing what a killed command left undone. Every command that deals with labs begins with this."""

from contextlib import suppress

from patchlab.context import Context
from patchlab.errors import PatchlabError, explaining_system_errors, name_some
from patchlab.labs.cleanup.destroy import discard
from patchlab.labs.commits import update_branches
from patchlab.labs.extract import extract
from patchlab.labs.history import orphaned_checkpoint
from patchlab.labs.lab import Lab
from patchlab.labs.watcher import watch_in_background
from patchlab.records import runs

_ENDINGS = {
    "exited": "its tool exited",
    "stopped": "it was stopped",
    "timeout": "it reached its timeout",
    "out_of_memory": "it ran out of memory",
    "killed": "its container was killed",
}


def recover(labs: list[Lab]) -> None:
    running: set[str] | None = None
    for lab in (lab for lab in labs if lab.id not in runs.tickets(lab.context)):  # Workers recover runs.
        try:
            if running is None and lab.sandbox and lab.sandbox.state == "detached":
                running = {name for name, _, is_running in lab.context.engine.containers.listing() if is_running}
            # A lab that another command is using is left to that command.
            with explaining_system_errors(), lab.editing_if_free() as free:
                if free and not lab.is_session_locked():
                    _recover(lab, running or set())
        except PatchlabError as error:
            if error.code in ("podman", "no_podman"):
                lab.context.warn(
                    "recovery_failed",
                    f"Work that may be in lab {lab.id}'s sandbox could not be fetched: {error.message}",
                )
                if not _podman_answers(lab.context):
                    return
            elif error.code != "unknown_lab":
                lab.context.warn(
                    "recovery_failed", f"Lab {lab.id} could not be recovered: {error.message} {error.hint}"
                )


def _podman_answers(context: Context) -> bool:
    with suppress(PatchlabError):
        return context.engine.connection.answers()
    return False


def _recover(lab: Lab, running: set[str]) -> None:
    if not lab.record.ready:
        discard(lab)
        lab.context.info(
            "interrupted_lab_removed", f"Removed lab {lab.id}, whose creation was interrupted before any tool ran."
        )
        return
    if lab.record.applying:
        lab.context.warn(
            "apply_interrupted",
            f"An apply of lab {lab.id} was interrupted. `patchlab apply {lab.id}` finishes it, and with --undo takes "
            "it back.",
        )
    update_branches(lab, quietly=True)
    sandbox = lab.sandbox
    if not sandbox or not sandbox.live:
        return
    if sandbox.state == "detached" and sandbox.container in running:
        watch_in_background(lab)  # Its watcher may have been killed.
        return
    tips, was_detached = [one.tip for one in lab.repositories], sandbox.state == "detached"
    lab.mark_sandbox("detached")
    extract(lab)
    session = lab.sessions[-1]
    changed = session.contributions or tips != [one.tip for one in lab.repositories]
    work = f"Its work is on {lab.branch}." if changed else "It had changed nothing."
    if kept := [one.path for one in session.leftovers if one.only_copy]:
        work = f"{work if changed else ''} Not on a branch: {name_some(kept)}.".strip()
    if sandbox.live:
        watch_in_background(lab)
        lab.context.info(
            "recovered",
            f"Recovered lab {lab.id}: its command was cut off, and its sandbox is still running. {work} `patchlab "
            f"attach {lab.id}` joins it, and `patchlab stop {lab.id}` ends it.",
        )
    elif session.ending == "missing":
        lab.context.warn(
            "container_missing",
            f"The container of lab {lab.id} was removed from outside. {lab.branch} is as Patchlab last saw the "
            f"workspace; {_later_edits(lab)}",
        )
    else:
        code = "" if session.exit_code is None else f" (exit code {session.exit_code})"
        start = f"Lab {lab.id} has ended" if was_detached and session.ending == "exited" else f"Recovered lab {lab.id}"
        lab.context.info("recovered", f"{start}: {_ENDINGS.get(session.ending or '', 'it ended')}{code}. {work}")


def _later_edits(lab: Lab) -> str:
    if (revision := orphaned_checkpoint(lab)) is not None:
        return f"`patchlab rewind {lab.id} {revision}` brings back its last checkpoint."
    return "any later edits went with the container."
