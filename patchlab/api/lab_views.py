"""Describing labs and their sessions. Most imports are late, to keep `list` quick."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from patchlab.api import views
from patchlab.api.refusals import open_refusals, refusal_views, remedies
from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.labs.activity import activity_of, observation_of, unrecorded_workspace
from patchlab.labs.change_size import change_size
from patchlab.labs.lab import Lab
from patchlab.labs.status import Status, is_unapplied, statuses, work
from patchlab.records import runs
from patchlab.records.lab import Repository, Session

if TYPE_CHECKING:
    from patchlab.labs.review import TreeRange


def lab_summaries(context: Context, labs: Sequence[Lab], *, fetch: bool = True) -> list[views.LabSummary]:
    """`fetch` looks into the running sandboxes that no watcher is checkpointing."""
    status, queued = statuses(context, labs), runs.tickets(context)
    for lab in (lab for lab in labs if fetch and status[lab.id] == "running"):
        if not ((seen := observation_of(lab)) and seen.look):
            from patchlab.labs.review import fetch_current

            with suppress(PatchlabError):
                fetch_current(lab)
    return [lab_summary(lab, status[lab.id], lab.id in queued) for lab in labs]


def lab_summary(lab: Lab, status: Status, in_queue: bool) -> views.LabSummary:
    refused = open_refusals(lab) if status == "running" else []
    basics, size = _basics(lab, status), change_size(lab, unrecorded_workspace(lab))
    here = f"{os.path.realpath(lab.context.working_folder)}/"
    return views.LabSummary(
        **basics,
        activity=activity_of(lab) if status == "running" else None,
        exit_code=lab.sessions[-1].exit_code if lab.sessions and status != "running" else None,
        task=_task_of_run(lab) if basics["run"] else lab.task,
        base_branch=next((_base_branch(one) for one in lab.top_level), None),
        change=views.extended(views.ChangeSize, size) if size else None,
        is_here=any(here.startswith(f"{one.root}/") for one in lab.repositories),
        refused=refusal_views(lab, refused),
        remedies=remedies(lab, refused),
        in_queue=in_queue,
        has_unapplied_work=any(map(is_unapplied, lab.repositories)),
    )


def _task_of_run(lab: Lab) -> str | None:
    with suppress(PatchlabError):
        return runs.load(lab.context, lab.id).task
    return lab.task


def _base_branch(repository: Repository) -> str | None:
    return repository.branch and repository.branch.removeprefix("refs/heads/").removeprefix("refs/remotes/")


def lab_details(lab: Lab, status: Status) -> views.LabDetails:
    from patchlab.labs.review import branch_state

    repositories = [
        views.RepositoryDetails(
            root=one.root,
            parent=one.parent,
            mounts=[views.SourceMount(mount.prefix, mount.at) for mount in one.mounts],
            base_branch=_base_branch(one),
            commit=one.tip,
            branch_state=branch_state(lab, one),
            unapplied_sessions=one.unapplied,
            conflicts=one.conflicts,
        )
        for one in lab.repositories
    ]
    return views.LabDetails(
        **_basics(lab, status),
        task=_task_of_run(lab),
        folder=str(lab.folder),
        container=lab.sandbox.container if lab.sandbox else None,
        image=lab.sandbox.image if lab.sandbox else None,
        options=lab.options,
        repositories=repositories,
        sessions=[_session_details(lab, one) for one in lab.sessions],
    )


def session_view(lab: Lab, session: Session | None = None) -> views.Session:
    """By default, of the latest."""
    session = session or _latest_session(lab)
    done = {one.root: session.contributions.get(one.root) for one in lab.repositories}
    return views.Session(
        id=lab.id,
        session=session.number,
        exit_code=session.exit_code,
        ending=session.ending,
        branch=lab.branch,
        commit_shas={root: one.commit if one else None for root, one in done.items()},
        patches={root: str(lab.folder / one.patch) if one else None for root, one in done.items()},
        fallback_patches={root: str(lab.folder / path) for root, path in session.fallback_patches.items()},
        leftovers=session.leftovers,
        contacts=session.contacts,
        installed_packages=session.installed_packages,
        folder=str(lab.folder / "sessions" / str(session.number)),
    )


def changed_files(lab: Lab, ranges: "Sequence[TreeRange]", *, count_lines: bool = False) -> list[views.FileChange]:
    from patchlab.labs.review import file_changes

    found = file_changes(lab, ranges, count_lines=count_lines)
    return [views.extended(views.FileChange, one) for one in found]


def session_summary(lab: Lab) -> views.SessionSummary:
    from patchlab.api.system_packages import package_offer
    from patchlab.labs.leftovers import is_worth_naming
    from patchlab.labs.review import work_ranges
    from patchlab.workspace.hazards import may_run_on_host

    session, sandbox = _latest_session(lab), lab.sandbox
    changes = changed_files(lab, work_ranges(lab, session.number))
    saved = lab.folder / "sessions" / str(session.number) / "saved"
    # An `extract` along the way splits one run of a tool, and of its gateway, into several sessions.
    contacts = lab.sessions[sandbox.gateway.session - 1].contacts if sandbox and sandbox.gateway else session.contacts
    installed = sorted({name for one in lab.sandbox_sessions for name in one.installed_packages})
    return views.SessionSummary(
        session=_session_details(lab, session),
        lab=lab_summary(lab, "running" if sandbox and sandbox.live else "stopped", lab.id in runs.tickets(lab.context)),
        timeout=lab.options.timeout,
        tool_started=bool(sandbox and sandbox.launched),
        changes=changes,
        unmoved_branches=[one.root for one in lab.repositories if one.published != one.tip],
        workspace_is_empty=bool(sandbox and sandbox.fetched == lab.store.empty_tree),
        hazards=[one.workspace_path for one in changes if one.status != "deleted" and may_run_on_host(one.path)],
        leftovers=[*filter(is_worth_naming, session.leftovers)],
        saved_folder=str(saved) if saved.exists() else None,
        refused=[one for one in contacts if one.verdict != "allowed"],
        remedies=remedies(lab, contacts),
        installed_packages=installed,
        package_offer=package_offer(lab) if installed else None,
    )


def _basics(lab: Lab, status: Status) -> dict[str, Any]:
    return {
        "id": lab.id,
        "name": lab.name,
        "status": status,
        "work": work(lab),
        "run": runs.state_of(lab.context, lab.id),
        "tool": lab.options.tool,
        "branch": lab.branch,
        "created": lab.record.created,
        "updated": lab.record.updated,
        "roots": [one.root for one in lab.top_level],
    }


def _session_details(lab: Lab, session: Session) -> views.SessionDetails:
    more = {name: getattr(session, name) for name in ("tool", "role", "prompt", "started", "ended", "limits")}
    return views.extended(views.SessionDetails, session_view(lab, session), **more)


def _latest_session(lab: Lab) -> Session:
    if not lab.sessions:
        raise PatchlabError("not_running", f"No tool has run in lab {lab.id}.", f"See `patchlab runs {lab.id}`.")
    return lab.sessions[-1]
