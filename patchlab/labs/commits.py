"""Turning a workspace tree into a commit and a patch in each repository, and moving the branches."""

from collections.abc import Sequence

from patchlab.errors import PatchlabError, name_some
from patchlab.labs.base_branch import conversion_host, private_of
from patchlab.labs.lab import Lab
from patchlab.labs.messages import message_for, redact_subjects
from patchlab.records.lab import Contribution, Repository, Session
from patchlab.records.storage import replacing
from patchlab.workspace import branches
from patchlab.workspace.fan_out import NORMALISED, SplitChanges, stored_result
from patchlab.workspace.host import open_host
from patchlab.workspace.markers import newly_marked
from patchlab.workspace.patches import write_patch
from patchlab.workspace.snapshot import workspace_path
from patchlab.workspace.store import Change, as_edits

HIDDEN_EDIT = "it holds a hidden edit or an untracked file of yours, so only `apply` brings it"


def commit_changes(lab: Lab, session: Session, split: SplitChanges) -> list[tuple[Change, str]]:
    """Update the lab's record, without saving it. Returns the changes that no commit holds, each with its reason."""
    session.fallback_patches = {}
    redact_subjects(lab, session)
    undone = []
    for repository in lab.repositories:
        if edited := split.by_root.get(repository.root):
            try:
                for change, reason in _commit(lab, session, repository, edited):
                    undone.append((change._replace(path=workspace_path(change.path, repository.mounts)), reason))
            except PatchlabError as error:
                if error.code == "disk_full":
                    raise
                raw = lab.store.edit(repository.raw, as_edits(edited))
                patch = _write_patch(lab, session, repository, repository.raw, raw, ".fallback.patch")
                session.fallback_patches[repository.root] = patch
                lab.context.warn("commit_failed", f"No commit could be made in {repository.root}. {error.message}")
    return undone


def _commit(lab: Lab, session: Session, repository: Repository, edited: Sequence[Change]) -> list[tuple[Change, str]]:
    store = lab.store
    with conversion_host(store, repository) as host:
        before, after = repository.result, stored_result(store, host, repository, edited)
    raw, changes = store.edit(repository.raw, as_edits(edited)), store.changes(before, after)
    private = private_of(store, repository)
    screened = private.screen(changes)
    if changes:
        host, held = open_host(lab.context, repository.root), store.tree_of(repository.tip)
        tree = after if held == before and screened.edits == as_edits(changes) else store.edit(held, screened.edits)
        store.keep(tree, [after])
        branches.send_objects(store, host, held, tree)
        trailers = f"Patchlab-Lab: {lab.id}\nPatchlab-Session: {session.number}"
        untracked = private.untracked_in(store.changes(held, tree)) if private.untracked else []
        marked = newly_marked(store, changes)
        tip = branches.commit(host, tree, [repository.tip], f"{message_for(lab, [session])}\n\n{trailers}")
        patch = _write_patch(lab, session, repository, before, after, ".patch")
        session.contributions[repository.root] = Contribution(before, after, raw, tip, patch)
        repository.result, repository.tip = after, tip
        repository.unapplied.append(session.number)
        _warn(lab, repository, untracked, marked)
    repository.raw = raw
    changed, left_off = ({change.path for change in some} for some in (changes, screened.left_off))
    return [
        (change, HIDDEN_EDIT if change.path in left_off else NORMALISED)
        for change in edited
        if change.path in left_off or change.path not in changed
    ]


def _warn(lab: Lab, repository: Repository, untracked: list[str], marked: list[str]) -> None:
    if untracked:
        lab.context.warn(
            "untracked_on_branch",
            f"The session changed untracked files of yours in {repository.root}, so they are now on {lab.branch}, "
            f"whole: {name_some(untracked, 50)}. Look at them before you push that branch.",
        )
    if marked:
        lab.context.warn(
            "conflict_markers",
            f"The session left conflict markers in {repository.root}: {name_some(marked, 50)}. `apply` refuses the "
            "work until they are gone. If they belong there, as in a test's data, `apply --keep-markers` takes them.",
        )


def _write_patch(lab: Lab, session: Session, repository: Repository, old: str, new: str, suffix: str) -> str:
    name = f"{lab.repositories.index(repository) + 1}-{repository.root.rpartition('/')[2][:100]}{suffix}"
    path = lab.session_folder(session.number) / name
    with replacing(path) as file:
        write_patch(lab.store, old, new, file)
    return str(path.relative_to(lab.folder))


def update_branches(lab: Lab, *, quietly: bool = False) -> None:
    """Move each branch to its recorded tip. One that cannot move now is tried again by later commands."""
    moved = []
    for repository in lab.repositories:
        if repository.published == repository.tip:
            continue
        try:
            host = open_host(lab.context, repository.root)
            branches.pin(host, lab.id, repository.tip)
            obstacle = branches.advance(host, lab.branch, repository.tip, repository.published)
        except PatchlabError as error:
            obstacle = error.message
        if obstacle is None:
            moved.append(repository)
        elif not quietly:
            lab.context.warn(
                "branch_not_moved",
                f"{lab.branch} was not moved in {repository.root}: {obstacle.rstrip('.')}. The work is in commit "
                f"{repository.tip[:12]}, and `patchlab apply` still works.",
            )
    if moved:
        lab.mark_published(moved)
