"""Turning a sandbox's work into commits and a patch in each repository, and moving the branches."""

from collections.abc import Sequence

from msgspec import structs

from patchlab.errors import PatchlabError, name_some
from patchlab.labs.account import PendingStep
from patchlab.labs.base_branch import conversion_host, private_of
from patchlab.labs.lab import Lab
from patchlab.labs.messages import message_for, uncommitted_message, with_trailers
from patchlab.records.lab import Contribution, Repository, Session, Step
from patchlab.records.storage import replacing
from patchlab.workspace import branches
from patchlab.workspace.fan_out import NORMALISED, SplitChanges, stored_result
from patchlab.workspace.host import Host, open_host
from patchlab.workspace.markers import newly_marked
from patchlab.workspace.patches import write_patch
from patchlab.workspace.private import Private
from patchlab.workspace.snapshot import workspace_path
from patchlab.workspace.store import Change, as_edits

HIDDEN_EDIT = "it holds a hidden edit or an untracked file of yours, so only `apply` brings it"


def commit_changes(
    lab: Lab, session: Session, split: SplitChanges, commits: Sequence[PendingStep] = ()
) -> list[tuple[Change, str]]:
    """Commit the tool's `commits`, and then the rest in `split`. The lab's record is updated, and not saved.

    Returns the changes that no commit holds, each with its reason.
    """
    steps = [*commits, PendingStep(split, follows_commits=any(one.split.by_root for one in commits))]
    session.fallback_patches = {}
    undone = []
    for repository in lab.repositories:
        if own := [one for one in steps if repository.root in one.split.by_root or repository.root in one.claims]:
            try:
                for change, reason in _commit(lab, session, repository, own):
                    undone.append((change._replace(path=workspace_path(change.path, repository.mounts)), reason))
            except PatchlabError as error:
                if error.code == "disk_full":
                    raise
                raw = repository.raw
                for one in own:
                    raw = lab.store.edit(raw, as_edits(one.split.by_root.get(repository.root, ())))
                patch = _write_patch(lab, session, repository, repository.raw, raw, ".fallback.patch")
                session.fallback_patches[repository.root] = patch
                lab.context.warn("commit_failed", f"No commit could be made in {repository.root}. {error.message}")
    return undone


def _commit(
    lab: Lab, session: Session, repository: Repository, pending: Sequence[PendingStep]
) -> list[tuple[Change, str]]:
    """The record changes only once every commit has been made."""
    store, private, reached = lab.store, private_of(lab.store, repository), structs.replace(repository)
    steps: list[Step] = []
    with conversion_host(store, repository) as host:
        for one in pending:
            steps += filter(None, [_commit_step(lab, session, reached, one, host, private, len(steps) + 1)])
    edited, changes = store.changes(repository.raw, reached.raw), store.changes(repository.result, reached.result)
    left_off = {change.path for change in private.screen(changes).left_off}
    if steps:
        untracked = private.untracked_in(store.changes(repository.tip, reached.tip)) if private.untracked else []
        marked = newly_marked(store, changes)
        patch = _write_patch(lab, session, repository, repository.result, reached.result, ".patch")
        listed = tuple(steps) if any(one.commit or one.follows_commits for one in pending) else ()
        done = Contribution(repository.result, reached.result, reached.raw, reached.tip, patch, listed)
        session.contributions[repository.root] = done
        repository.result, repository.tip = reached.result, reached.tip
        repository.unapplied.append(session.number)
        _warn(lab, repository, untracked, marked)
    repository.raw = reached.raw
    changed = {change.path for change in changes}
    return [
        (change, HIDDEN_EDIT if change.path in left_off else NORMALISED)
        for change in edited
        if change.path in left_off or change.path not in changed
    ]


def _commit_step(
    lab: Lab,
    session: Session,
    reached: Repository,
    pending: PendingStep,
    converter: Host,
    private: Private,
    number: int,
) -> Step | None:
    """Make one commit, if the step changes what git stores, and move `reached` on."""
    store, edited, claims = lab.store, pending.split.by_root.get(reached.root, ()), pending.claims.get(reached.root, ())
    before, after = reached.result, stored_result(store, converter, reached, edited)
    reached.raw, changes = store.edit(reached.raw, as_edits(edited)), store.changes(before, after)
    if not changes and not claims:
        return None
    host, held, edits = open_host(lab.context, reached.root), store.tree_of(reached.tip), private.screen(changes).edits
    tree = after if held == before and edits == as_edits(changes) else store.edit(held, edits)
    store.keep(tree, [after])
    branches.send_objects(store, host, held, tree)
    origin, message, author = (made.id, made.message, made.author) if (made := pending.commit) else (None, None, None)
    trailers = [f"Patchlab-Lab: {lab.id}", f"Patchlab-Session: {session.number}"]
    trailers += [f"Patchlab-Step: {number}"] if origin or number > 1 else []
    rest = uncommitted_message(lab, session) if pending.follows_commits or number > 1 else None
    text = with_trailers(message or rest or message_for(lab, [session]), trailers)
    reached.result, reached.tip = after, branches.commit(host, tree, [reached.tip], text, author=author)
    return Step(before, after, reached.raw, reached.tip, origin, message, author, tuple(claims))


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
