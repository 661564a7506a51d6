"""Ending a run: record its work, remove its containers, and let the next run start."""

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.labs.cleanup.destroy import remove_containers
from patchlab.labs.extract import fetch_large_leftovers, stop_and_extract
from patchlab.labs.lab import Lab
from patchlab.pipeline import queue
from patchlab.records import runs
from patchlab.records.runs import Failure, Run, State
from patchlab.sandbox.orphans import remove_orphans


def end_run(context: Context, run: Run, state: State, error: PatchlabError | None = None) -> None:
    try:
        if run.state != "queued":
            _remove_sandbox(context, run)
    except (PatchlabError, OSError) as problem:
        context.warn("sandbox_kept", f"The sandbox of run {run.id} is kept. {problem}")
    run.failure = Failure(run.state, error.code, error.message, error.hint) if error else None
    runs.change_state(context, run, state)
    queue.leave(context, run.id)


def cancel(context: Context, lab_id: str) -> Run:
    """A run that ends first is left as it ended."""
    if not (run := runs.load(context, lab_id)).is_over:
        runs.cancel_file(context, run.id).touch()
        with queue.replacing_worker(context, lab_id):
            if not (run := runs.load(context, lab_id)).is_over:
                end_run(context, run, "cancelled")
    return run


def _remove_sandbox(context: Context, run: Run) -> None:
    if run.restarts or runs.cancel_file(context, run.id).exists():  # A verification may have been cut off.
        remove_orphans(context)
    with Lab(context, run.id).editing() as lab:
        stop_and_extract(lab)
        fetch_large_leftovers(lab)
        if not lab.sandbox or lab.sandbox.fetched == lab.sandbox.recorded:
            lab.forget_sandbox()
            remove_containers(lab)
