"""Going on with a lab: in a fresh sandbox, in its running one, or as a second lab."""

import logging
import os
import shutil
from contextlib import ExitStack
from dataclasses import replace

from msgspec import structs

from patchlab.errors import PatchlabError
from patchlab.labs.base_branch import check_onto, project_files
from patchlab.labs.checkouts import Job, filling_afterwards, forget_failed
from patchlab.labs.commits import publish
from patchlab.labs.destroy import discard
from patchlab.labs.extract import adopt_sync, extract
from patchlab.labs.launch import prepare_sandbox
from patchlab.labs.plan import Confirm, Order, make_plan, sources_of
from patchlab.labs.refresh import refresh, store_of, write_rules
from patchlab.labs.session import NeverStarted, is_running, run_session, stop_and_extract
from patchlab.records import catalogue, runs
from patchlab.records.lab import Lab, Sync
from patchlab.sandbox import lifecycle
from patchlab.settings.configuration import load_configuration
from patchlab.workspace.layout import compose
from patchlab.workspace.store import as_edits

log = logging.getLogger(__name__)


def resume(lab_id: str, order: Order, confirm: Confirm, onto: str | None = None) -> Lab:
    runs.require_over(lab_id)
    with ExitStack() as attendance:
        with catalogue.editing(lab_id) as lab:
            if catalogue.is_attended(lab_id) or (lab.sandbox and lab.sandbox.launched and is_running(lab)):
                raise PatchlabError(
                    "lab_busy",
                    f"Lab {lab_id} is in use: its tool, or another command, is still running.",
                    f"`patchlab attach {lab_id}` joins it, and `patchlab stop {lab_id}` ends it.",
                )
            attendance.enter_context(catalogue.attending(lab_id))
            job = replace_sandbox(lab, order, confirm, onto)
        log.info("Sandbox resumed: %s, session %d", lab.id, len(lab.sessions))
        try:
            with filling_afterwards(job):
                return run_session(lab, attached=order.mode == "attached", to_stderr=order.to_stderr)
        except NeverStarted:
            if not forget_failed(lab):
                raise
    return resume(lab_id, replace(order, sources=()), confirm)


def replace_sandbox(lab: Lab, order: Order, confirm: Confirm, onto: str | None = None) -> Job | None:
    """Prepare a new sandbox. The old one is removed only once its work is recorded and the new one is too."""
    if onto is not None:
        check_onto(lab, onto)
    plan = make_plan(replace(order, projects=project_files(store_of(lab), lab, onto)), confirm, lab)
    stop_and_extract(lab)
    require_settled(lab)
    old = lab.sandbox
    job = prepare_sandbox(lab, plan, refresh(lab, plan.sources, plan.options, onto))
    lab.applied = []
    catalogue.save(lab)
    if old:
        lifecycle.remove_container(old.container)
    publish(lab)
    return job


def sync(lab_id: str, onto: str | None = None) -> tuple[list[str], dict[str, list[str]]]:
    """Merge the hosts' changes into the running sandbox. Returns the paths changed there, and the conflicts."""
    runs.require_over(lab_id)
    with catalogue.editing(lab_id) as lab:
        if onto is not None:
            check_onto(lab, onto)
        extract(lab)
        sandbox, store = lab.sandbox, store_of(lab)
        if not (sandbox and sandbox.live):
            raise PatchlabError(
                "not_running",
                f"Lab {lab_id} is not running.",
                f"`patchlab resume {lab_id}` merges and starts it.",
            )
        require_settled(lab)
        fresh = refresh(lab, sources_of(lab), lab.options, onto)
        # As edits to what the workspace holds, so that files which no branch could take stay where they are.
        changes = store.changes(compose(store, lab.repositories), fresh.tree)
        tree = store.edit(sandbox.fetched, as_edits(changes))
        sandbox.sync = Sync(os.urandom(8).hex(), tree, write_rules(store, fresh, sandbox.ignored), fresh.repositories)
        catalogue.save(lab)
        lifecycle.synchronise(store, sandbox, sandbox.sync)
        adopt_sync(lab, sandbox)
        catalogue.save(lab)
        publish(lab)
    return [change.path for change in changes], fresh.conflicts


def fork(lab_id: str, name: str | None) -> Lab:
    """A second lab with the first one's work, conversation and context, and no sandbox yet."""
    prefix = load_configuration().branch_prefix
    with catalogue.editing(lab_id) as original:
        leftovers = [one for session in original.sessions[-1:] for one in session.leftovers]
        extract(original, everything=any(one.only_copy == "sandbox" for one in leftovers))
        require_settled(original)
        with catalogue.new_lab(name, prefix, original.options) as lab:
            try:
                for folder in ("store", "sessions", "context"):
                    if (original.folder / folder).is_dir():
                        shutil.copytree(original.folder / folder, lab.folder / folder, symlinks=True)
                lab.repositories = [structs.replace(one, published=None) for one in original.repositories]
                lab.sessions = [
                    one if one.ended else structs.replace(one, ended=lab.created, ending="extracted")
                    for one in original.sessions
                ]
                lab.ready = True
                catalogue.save(lab)
                publish(lab)
            except BaseException:
                discard(lab)
                raise
    return lab


def require_settled(lab: Lab) -> None:
    if lab.applying:
        raise PatchlabError(
            "apply_unfinished",
            f"An apply of lab {lab.id} was interrupted.",
            f"`patchlab apply {lab.id}` finishes it, and with --undo takes it back.",
        )
    if lab.sandbox and lab.sandbox.fetched != lab.sandbox.recorded:
        raise PatchlabError(
            "work_not_recorded",
            f"Some of lab {lab.id}'s work could not be committed, so its sandbox is kept as it is.",
            f"Put right the cause that is named above, then run `patchlab extract {lab.id}`.",
        )
