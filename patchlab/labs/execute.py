"""Running a command in a lab, whether or not its sandbox is running."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack

from patchlab.engine import containers
from patchlab.errors import PatchlabError
from patchlab.labs.extract import checkpoint, extract
from patchlab.labs.plan import Confirm, Order
from patchlab.labs.refresh import store_of
from patchlab.labs.resume import replace_sandbox
from patchlab.labs.session import stop_and_extract
from patchlab.records import catalogue, runs
from patchlab.records.lab import Lab
from patchlab.sandbox import lifecycle
from patchlab.settings.configuration import load_configuration

log = logging.getLogger(__name__)


def execute(lab_id: str, command: Sequence[str], confirm: Confirm, *, root: bool, to_stderr: bool) -> tuple[Lab, int]:
    with ExitStack() as attendance:
        with catalogue.editing(lab_id) as lab:
            attendance.enter_context(catalogue.attending(lab_id))
            _ensure_running(lab, confirm)
        assert lab.sandbox
        try:
            exit_code = lifecycle.enter(lab.sandbox, command, to_stderr=to_stderr, root=root)
        except KeyboardInterrupt:
            exit_code = 130
        with catalogue.editing(lab_id) as lab:
            attendance.close()
            try:
                # A sandbox that was started only for commands stops when the last of them ends.
                borrowed = lab.sandbox and lab.sandbox.state == "attached" and not lab.sandbox.launched
                if borrowed and not catalogue.is_attended(lab_id):
                    stop_and_extract(lab)
                else:
                    checkpoint(lab)
            except PatchlabError as error:
                if error.code != "return_limit":  # The command may be one of several that put that right.
                    raise
                log.warning("%s %s", error.message, error.hint)
    return lab, exit_code


def _ensure_running(lab: Lab, confirm: Confirm) -> None:
    sandbox = lab.sandbox
    state = containers.state(sandbox.container) if sandbox else None
    if sandbox and lab.sessions[-1].only_looks:
        log.warning("This is the %s's sandbox, so no edit made in it will return.", lab.sessions[-1].role)
    if state and state.running:
        return
    runs.require_over(lab.id)
    if sandbox and state and state.started:
        if sandbox.live:
            extract(lab)
        sandbox.state, sandbox.launched = "attached", False
        catalogue.save(lab)
        lifecycle.revive(store_of(lab), sandbox, load_configuration().return_limits)
    else:
        log.info("Lab %s has no container, so it gets a fresh one.", lab.id)
        replace_sandbox(lab, Order(mode="idle"), confirm)
        assert lab.sandbox
        lifecycle.start_in_background(lab.sandbox)
