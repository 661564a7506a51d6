"""Finishing what a killed command left undone. Every command that deals with labs begins with this."""

import logging
from contextlib import suppress

from patchlab.engine import containers
from patchlab.engine.connection import connect
from patchlab.errors import PatchlabError, explaining_system_errors, name_some
from patchlab.labs.commits import publish
from patchlab.labs.destroy import discard
from patchlab.labs.extract import extract
from patchlab.records import catalogue, runs
from patchlab.records.lab import Lab

log = logging.getLogger(__name__)

_ENDINGS = {
    "exited": "its tool exited",
    "stopped": "it was stopped",
    "timeout": "it reached its timeout",
    "out_of_memory": "it ran out of memory",
    "killed": "its container was killed",
}


def recover(labs: list[Lab]) -> None:
    running: set[str] | None = None
    for lab in (lab for lab in labs if lab.id not in runs.tickets()):  # A run's next worker sees to it.
        try:
            if running is None and lab.sandbox and lab.sandbox.state == "detached":
                running = {name for name, _, is_running in containers.listing() if is_running}
            # A lab that another command is attending to, or changing, is in good hands.
            with explaining_system_errors(), catalogue.editing_if_free(lab.id) as free:
                if free and not catalogue.is_attended(lab.id):
                    _recover(free, running or set())
        except PatchlabError as error:
            if error.code in ("podman", "no_podman"):
                log.warning("Work that may be in lab %s's sandbox could not be fetched: %s", lab.id, error.message)
                if not _podman_answers():
                    return
            elif error.code != "unknown_lab":
                log.warning("Lab %s could not be recovered: %s %s", lab.id, error.message, error.hint)


def _podman_answers() -> bool:
    with suppress(PatchlabError):
        return connect().answers()
    return False


def _recover(lab: Lab, running: set[str]) -> None:
    if not lab.ready:
        discard(lab)
        log.info("Removed lab %s, whose creation was interrupted before any tool ran.", lab.id)
        return
    if lab.applying:
        log.warning(
            "An apply of lab %s was interrupted. `patchlab apply %s` finishes it, and with --undo takes it back.",
            lab.id,
            lab.id,
        )
    publish(lab, quietly=True)
    sandbox = lab.sandbox
    if not sandbox or not sandbox.live or (sandbox.state == "detached" and sandbox.container in running):
        return
    tips = [one.tip for one in lab.repositories]
    sandbox.state = "detached"
    extract(lab)
    session = lab.sessions[-1]
    changed = session.contributions or tips != [one.tip for one in lab.repositories]
    work = f"Its work is on {lab.branch}." if changed else "It had changed nothing."
    if kept := [one.path for one in session.leftovers if one.only_copy]:
        work = f"{work if changed else ''} Not on a branch: {name_some(kept)}.".strip()
    if sandbox.live:
        log.info(
            "Recovered lab %s: its command was cut off, and its sandbox is still running. %s "
            "`patchlab attach %s` joins it, and `patchlab stop %s` ends it.",
            *(lab.id, work, lab.id, lab.id),
        )
    elif session.ending == "missing":
        log.warning(
            "The container of lab %s was removed from outside. %s is as Patchlab last saw the workspace; "
            "any later edits went with the container.",
            *(lab.id, lab.branch),
        )
    else:
        code = "" if session.exit_code is None else f" (exit code {session.exit_code})"
        log.info("Recovered lab %s: %s%s. %s", lab.id, _ENDINGS.get(session.ending or "", "it ended"), code, work)
