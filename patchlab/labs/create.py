"""Creating a lab."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import structs

from patchlab import events
from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.labs.cleanup.destroy import discard
from patchlab.labs.commits import update_branches
from patchlab.labs.context_folder import keep_context
from patchlab.labs.extract import extract, require_no_pending_work
from patchlab.labs.lab import Lab
from patchlab.labs.launch import begin_session
from patchlab.labs.refresh import refresh
from patchlab.labs.session import NeverStarted, run_session
from patchlab.planning.plan import Plan, make_plan
from patchlab.planning.request import SessionRequest
from patchlab.sandbox.checkout_cache import drop_failed_checkout, refilling_cache
from patchlab.sandbox.service_data import copy_data, data_of, lab_keeper
from patchlab.sandbox.service_start import start_services
from patchlab.workspace.workspace_input import WorkspaceInput


def create(context: Context, request: SessionRequest) -> Lab:
    plan = make_plan(context, request)  # Resolves the sources, chooses the tool and confirms trust.
    with Lab.new(context, request.name, plan.options) as lab:
        with _setting_up(lab):
            workspace = _first_workspace(lab, plan)  # Snapshots the repositories.
            cache_request = begin_session(lab, plan, workspace)  # Builds the image, and makes the containers.
            _create_branches(lab)
            context.cancellation.check()
        context.emit(events.SandboxReady(lab.id, 1))
        try:
            with refilling_cache(context, cache_request):
                run_session(lab, attached=request.mode == "attached")  # Runs the tool, and commits its work.
            return lab
        except NeverStarted:
            discard(lab)
            if not drop_failed_checkout(context, lab.sandbox):
                raise
    return create(context, request)


def create_without_sandbox(plan: Plan) -> Lab:
    with Lab.new(plan.context, plan.request.name, plan.options) as lab, _setting_up(lab):
        keep_context(lab, plan.request.context_files)
        lab.mark_ready(_first_workspace(lab, plan).repositories, [])
        _create_branches(lab)
    return lab


def fork(original: Lab, name: str | None) -> Lab:
    """A second lab with the first one's work, conversation, context and services' data, and no sandbox yet."""
    with original.editing():
        leftovers = [one for session in original.sessions[-1:] for one in session.leftovers]
        extract(original, everything=any(one.only_copy == "sandbox" for one in leftovers))
        require_no_pending_work(original)
        with Lab.new(original.context, name, original.options) as lab, _setting_up(lab):
            for folder in ("store", "sessions", "context"):
                if (original.folder / folder).is_dir():
                    shutil.copytree(original.folder / folder, lab.folder / folder, symlinks=True, dirs_exist_ok=True)
            _copy_service_data(original, lab)
            lab.mark_ready(
                [structs.replace(one, published=None) for one in original.repositories],
                [
                    one if one.ended else structs.replace(one, ended=lab.record.created, ending="extracted")
                    for one in original.sessions
                ],
            )
            if original.record.task:
                lab.note_task(original.record.task)
            if original.record.issue:
                lab.note_issue(original.record.issue)
            update_branches(lab)
    return lab


def _copy_service_data(original: Lab, lab: Lab) -> None:
    context, sandbox = original.context, original.sandbox
    if not (volumes := data_of(context.engine, lab_keeper(original.id))):
        return
    if running := original.is_running():
        context.info("services_restarted", f"The services of lab {original.id} stop while their data is copied.")
    try:
        if sandbox:
            original.open_sandbox().stop_services()
        copy_data(context, volumes, lab.id)
    finally:
        if sandbox and running:
            start_services(context, sandbox)


@contextmanager
def _setting_up(lab: Lab) -> Iterator[None]:
    """Lock a new lab and give it a store. If the block fails, nothing of the lab is left."""
    try:
        with lab.editing():
            lab.store.create()
            yield
    except BaseException:
        discard(lab)
        raise


def _first_workspace(lab: Lab, plan: Plan) -> WorkspaceInput:
    if plan.request.issue_url:
        lab.note_issue(plan.request.issue_url)
    return refresh(lab, plan.sources, plan.options, starts=plan.request.starts)


def _create_branches(lab: Lab) -> None:
    update_branches(lab, quietly=True)
    for repository in lab.repositories:
        if repository.published is None:
            raise PatchlabError(
                "branch_refused",
                f"The branch {lab.branch} could not be made in {repository.root}.",
                f"If a branch is named '{lab.branch.partition('/')[0]}', rename it or set branch_prefix in "
                "configuration.yaml. Otherwise check that you can write to the repository.",
            )
