"""Continuing a lab: in a fresh sandbox, or in its running one."""

import os
from contextlib import ExitStack
from dataclasses import replace

from patchlab import events
from patchlab.errors import PatchlabError
from patchlab.labs.base_branch import check_onto, project_files
from patchlab.labs.commits import update_branches
from patchlab.labs.extract import extract, require_no_pending_work, stop_and_extract
from patchlab.labs.lab import Lab
from patchlab.labs.launch import begin_session
from patchlab.labs.refresh import refresh
from patchlab.labs.session import NeverStarted, run_session
from patchlab.planning.plan import make_plan, sources_of
from patchlab.planning.request import SessionRequest
from patchlab.records import runs
from patchlab.records.lab import PendingSync
from patchlab.sandbox.checkout_cache import drop_failed_checkout, refilling_cache
from patchlab.sandbox.spec import CacheRequest
from patchlab.workspace.layout import compose
from patchlab.workspace.store import as_edits


def resume(lab: Lab, request: SessionRequest, onto: str | None = None) -> None:
    runs.require_finished(lab.context, lab.id)
    with ExitStack() as session_lock:
        with lab.editing():
            if lab.is_session_locked() or lab.is_tool_running():
                raise PatchlabError(
                    "lab_busy",
                    f"Lab {lab.id} is in use: its tool, or another command, is still running.",
                    f"`patchlab attach {lab.id}` joins it, and `patchlab stop {lab.id}` ends it.",
                )
            session_lock.enter_context(lab.hold_session_lock())
            cache_request = replace_sandbox(lab, request, onto)
        lab.context.emit(events.SandboxReady(lab.id, len(lab.sessions)))
        try:
            with refilling_cache(lab.context, cache_request):
                run_session(lab, attached=request.mode == "attached")
            return
        except NeverStarted:
            if not drop_failed_checkout(lab.context, lab.sandbox):
                raise
    resume(lab, replace(request, sources=()))


def replace_sandbox(lab: Lab, request: SessionRequest, onto: str | None = None) -> CacheRequest | None:
    """Prepare a new sandbox. The old one is removed only once its work is recorded and the new one is too."""
    if onto is not None:
        check_onto(lab, onto)
    plan = make_plan(lab.context, replace(request, projects=project_files(lab.store, lab, onto)), lab.record)
    stop_and_extract(lab)
    require_no_pending_work(lab)
    old = lab.sandbox and lab.open_sandbox()
    cache_request = begin_session(lab, plan, refresh(lab, plan.sources, plan.options, onto))
    if old:
        old.remove(lazily=bool(cache_request))
    update_branches(lab)
    return cache_request


def sync(lab: Lab, onto: str | None = None) -> tuple[list[str], dict[str, list[str]]]:
    """Merge the hosts' changes into the running sandbox. Returns the paths changed there, and the conflicts."""
    runs.require_finished(lab.context, lab.id)
    with lab.editing():
        if onto is not None:
            check_onto(lab, onto)
        extract(lab)
        sandbox, store = lab.sandbox, lab.store
        if not (sandbox and sandbox.live):
            raise PatchlabError(
                "not_running", f"Lab {lab.id} is not running.", f"`patchlab resume {lab.id}` merges and starts it."
            )
        require_no_pending_work(lab)
        workspace = refresh(lab, sources_of(lab.context, lab.record), lab.options, onto)
        # As edits to what the workspace holds, so that files which no branch could take stay where they are.
        changes = store.changes(compose(store, lab.repositories), workspace.tree)
        tree, rules = store.edit(sandbox.fetched, as_edits(changes)), workspace.write_rules(store, sandbox.ignored)
        lab.begin_sync(pending := PendingSync(os.urandom(8).hex(), tree, rules, workspace.repositories))
        lab.open_sandbox().sync(pending)
        lab.note_fetched(pending.tree, pending.token)
        update_branches(lab)
    return [change.path for change in changes], workspace.conflicts
