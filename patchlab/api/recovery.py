"""Finding labs, after finishing whatever a killed command left undone. The imports are late, to keep `list` quick."""

import os

from patchlab.context import Context
from patchlab.labs.activity import is_surely_running
from patchlab.labs.lab import Lab, all_labs
from patchlab.records import runs


def recovered_labs(context: Context, *, warn: bool = False) -> list[Lab]:
    """Every lab, oldest first."""
    if runs.tickets(context):
        from patchlab.pipeline.queue import restart_dead_workers

        restart_dead_workers(context)
    labs = all_labs(context, warn=warn)
    missing = any(not os.path.lexists(f"{one.root}/.git") for lab in labs for one in lab.top_level)
    if missing and _follow_moves(context, labs):
        labs = all_labs(context)
    if waiting := [lab for lab in labs if _needs_recovery(lab)]:
        from patchlab.labs.recovery import recover

        recover(waiting)
        labs = all_labs(context)
    return [lab for lab in labs if lab.record.ready]


def _needs_recovery(lab: Lab) -> bool:
    if lab.record.has_unfinished_change:
        return True
    if not (lab.sandbox and lab.sandbox.live):
        return False
    return not (is_surely_running(lab) and (lab.sandbox.state == "detached" or lab.is_session_locked()))


def find_lab(context: Context, reference: str | None) -> str:
    """The id of the lab that the user means."""
    from patchlab.labs.lookup import find_by_name, latest_here

    labs = recovered_labs(context)
    if _follow_moves(context, labs):  # Another repository may have taken the old place.
        labs = recovered_labs(context)
    return latest_here(context, labs).id if reference is None else find_by_name(context, reference)


def _follow_moves(context: Context, labs: list[Lab]) -> bool:
    from patchlab.labs.lookup import host_at, relocate_moved_labs

    elsewhere = any(one.root != str(context.working_folder) for lab in labs for one in lab.top_level)
    return elsewhere and relocate_moved_labs(labs, host_at(context, context.working_folder))
