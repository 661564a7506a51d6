"""One repository's work, as clean commits on top of the branch that the lab belongs to."""

from dataclasses import dataclass

from patchlab.errors import PatchlabError, name_some
from patchlab.labs import base_branch
from patchlab.labs.apply.options import ApplyOptions, RepositoryApply
from patchlab.labs.apply.plan import plan_branch
from patchlab.labs.lab import Lab
from patchlab.labs.merged_by_git import with_merged_work
from patchlab.records.lab import Repository
from patchlab.workspace.host import Host, open_host
from patchlab.workspace.markers import newly_marked
from patchlab.workspace.merge import still_marked
from patchlab.workspace.snapshot import Snapshot, take_snapshot


@dataclass(frozen=True)
class Work:
    host: Host
    ref: str | None  # What the lab belongs to.
    start: str  # Its commit, which holds any work that has been applied.
    application: RepositoryApply  # The rest, as `apply --branch` would commit it there.
    trees: list[str]  # Of `start`, and of each step.
    paths: set[str]  # All that the lab has changed, applied or not.

    @property
    def tree(self) -> str:
        return self.trees[-1]


def has_work(lab: Lab, repository: Repository) -> bool:
    return repository.base != repository.result or bool(lab.contributions_to(repository.root))


def find_work(lab: Lab, recorded: Repository, branch: str) -> Work:
    store, host = lab.store, open_host(lab.context, recorded.root)
    store.borrow_from(host)
    place = base_branch.locate(store, lab, recorded, host)
    repository = with_merged_work(lab, recorded, host, place.ref)
    changes = store.changes(repository.base, repository.result)
    touched = [change.path for change in changes]
    unmerged = still_marked(store, repository.result, set(repository.conflicts).intersection(touched))
    if marked := {*unmerged, *newly_marked(store, changes)}:
        raise PatchlabError(
            "conflict",
            f"The work in {host.root} has conflict markers: {name_some(marked)}.",
            f"`patchlab resume {lab.id}` can mend them. If they belong there, `apply --keep-markers`, then publish.",
        )
    present = take_snapshot(store, host, repository.mounts, lab.options, also=touched)
    now = base_branch.snapshot_at(store, lab, repository, present, place, lab.options)
    if now.head is None:
        raise PatchlabError("no_commits", f"{host.root} has no commit to build on.", "Commit and push one first.")
    _require_committed(lab, repository, now)
    application = RepositoryApply(recorded.root, "nothing", exports=True)
    if changes:
        application = plan_branch(lab, repository, now, repository.result, ApplyOptions(branch=branch))
    if application.conflicts:
        raise PatchlabError(
            "conflict",
            f"In {host.root}, there are conflicts in {name_some(application.conflicts)}: {application.reason}.",
            f"Commit your changes to them. `patchlab resume {lab.id}` merges your commits in the sandbox.",
        )
    done = lab.contributions_to(recorded.root)
    paths = {*touched, *(path for one in done for path in store.changed_paths(one.before, one.after))}
    trees = [now.head_tree, *(step.tree for step in application.steps)]
    return Work(host, place.branch, now.head, application, trees, paths)


def _require_committed(lab: Lab, repository: Repository, now: Snapshot) -> None:
    """Applied work that lies in the working tree cannot be told from the user's own, so it would be left out."""
    store, root = lab.store, repository.root
    dirty = set(store.changed_paths(now.head_tree, now.tree))
    loose = [one for one in lab.applies_to(root) if one.before.head == one.after.head]
    if paths := dirty & {path for one in loose for path in store.changed_paths(one.before.base, one.after.base)}:
        raise PatchlabError(
            "uncommitted",
            f"Lab {lab.id} was applied to {root}, where its work is not committed: {name_some(paths)}.",
            f"Commit it, or take it back with `patchlab apply {lab.id} --undo`. Then publish.",
        )
    applied = [one.contributions.get(root) for one in lab.sessions if one.number not in repository.unapplied]
    if paths := dirty & {path for one in applied if one for path in store.changed_paths(one.before, one.after)}:
        message = f"Uncommitted changes in {root} are not published, and may hold applied work: {name_some(paths)}."
        lab.context.warn("uncommitted_left_out", message)
