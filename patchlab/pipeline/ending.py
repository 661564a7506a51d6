"""The end of a run, however it comes: the work is recorded, the containers go, and the next run may start."""

import logging

from patchlab.engine import containers
from patchlab.errors import PatchlabError
from patchlab.evidence import shelf
from patchlab.labs.destroy import remove_containers
from patchlab.labs.extract import empty_sandbox
from patchlab.labs.session import stop_and_extract
from patchlab.pipeline import queue
from patchlab.records import catalogue, runs
from patchlab.records.runs import Failure, Run, State
from patchlab.sandbox.lifecycle import remove_container

log = logging.getLogger(__name__)


def end(run: Run, state: State, error: PatchlabError | None = None) -> None:
    try:
        if run.state != "queued":
            _clear(run)
    except (PatchlabError, OSError) as obstacle:
        log.warning("The sandbox of run %s is kept. %s", run.id, obstacle)
    run.failure = Failure(run.state, error.code, error.message, error.hint) if error else None
    run.enter(state)
    queue.leave(run.id)


def cancel(lab_id: str) -> Run:
    """A run that ends first is left as it ended."""
    if not (run := runs.load(lab_id)).is_over:
        run.cancellation.touch()
        with queue.in_place_of_worker(lab_id):
            if not (run := runs.load(lab_id)).is_over:
                end(run, "cancelled")
    return run


def _clear(run: Run) -> None:
    if run.restarts or run.cancellation.exists():  # A verification may have been cut off.
        for name, owner, _ in containers.listing():
            if owner.startswith(shelf.OWNER_PREFIX) and not shelf.is_being_gathered(owner[len(shelf.OWNER_PREFIX) :]):
                remove_container(name)
    with catalogue.editing(run.id) as lab:
        stop_and_extract(lab)
        empty_sandbox(lab)
        if not lab.sandbox or lab.sandbox.fetched == lab.sandbox.recorded:
            lab.sandbox = None
            catalogue.save(lab)
            remove_containers(lab.id)
