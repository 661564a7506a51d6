"""The commits that take a remote's branch to the lab's work. They only ever add to what is there."""

from dataclasses import dataclass, replace

from msgspec import structs

from patchlab.errors import PatchlabError, name_some
from patchlab.labs.apply.committing import with_commits
from patchlab.labs.apply.options import PlannedCommit
from patchlab.labs.base_branch import short
from patchlab.labs.lab import Lab
from patchlab.labs.messages import message_for
from patchlab.labs.publish.work import Work
from patchlab.workspace import branches
from patchlab.workspace.ancestry import common_ancestor, is_ancestor
from patchlab.workspace.merge import merge


@dataclass(frozen=True)
class ExtraCommit:
    tree: str
    message: str
    merged: str | None = None  # Its second parent.


@dataclass(frozen=True)
class Commits:
    """On `parent` come `first`, the work's steps but for the `skipped` ones, and `last`."""

    parent: str
    skipped: int = 0
    first: ExtraCommit | None = None  # It brings what was published up to date with the base, or with a rewind.
    last: ExtraCommit | None = None  # It merges other people's commits.
    unchanged: str | None = None  # The remote's commit, if that needs nothing.

    def planned(self, work: Work) -> list[PlannedCommit]:
        first, last = ([PlannedCommit(one.tree, one.message)] if one else [] for one in (self.first, self.last))
        return [*first, *work.application.steps[self.skipped :], *last]


def plan_commits(lab: Lab, work: Work, branch: str, tip: str | None, published: str | None) -> Commits:
    """`tip` is the remote's branch. `published` is the lab's last commit on it, which has nobody else's changes."""
    store, host, count = lab.store, work.host, len(work.application.steps)
    if tip is None:
        return Commits(work.start)
    if store.tree_of(tip) == work.tree:  # Also after a kill between the push and its record.
        return Commits(tip, count, unchanged=tip)
    if published is None:
        message = f"The remote of {host.root} already has a branch '{branch}', which this lab did not push."
        raise PatchlabError("branch_exists", message, "Choose another --branch.")
    if is_ancestor(host, tip, work.start):
        return Commits(work.start)
    take_in = f"`git fetch`, `git switch {branch}`, `git pull` and `patchlab resume {lab.id} --onto {branch}`"
    hint = f"To build on it, run {take_in}, and publish again. Or choose another --branch."
    if not is_ancestor(host, published, tip):
        message = f"Somebody has rewritten '{branch}' on the remote of {host.root}, so nothing was pushed."
        raise PatchlabError("branch_diverged", message, hint)
    if store.tree_of(published) == work.tree:
        return Commits(published, count, unchanged=tip)
    commits = _continuing(lab, work, published)
    if tip == published:
        return commits
    merged = merge(store, store.tree_of(published), store.tree_of(tip), work.tree)
    if merged.conflicts:
        message = f"Somebody else's commits on '{branch}' conflict with the work, in {name_some(merged.conflicts)}."
        raise PatchlabError("branch_diverged", message, hint)
    return replace(commits, last=ExtraCommit(merged.tree, f"Merge the other commits on {branch}", tip))


def _continuing(lab: Lab, work: Work, published: str) -> Commits:
    store, old = lab.store, lab.store.tree_of(published)
    common = common_ancestor(work.host, published, work.start)
    reached = old
    if old not in work.trees and common:
        reached = merge(store, store.tree_of(common), work.trees[0], old).tree
    # If no step has the published files, as after a rewind, one commit makes up the whole difference.
    found = reached in work.trees
    skipped = max(index for index, tree in enumerate(work.trees) if tree == reached or not found)
    if (tree := work.trees[skipped]) == old:
        return Commits(published, skipped)
    if common != work.start:
        message = f"Merge {short(work.ref)}" + ("" if found else ", and update the work")
        return Commits(published, skipped, ExtraCommit(tree, message, work.start))
    latest = message_for(lab, [one for one in lab.sessions if work.application.root in one.contributions][-1:])
    earlier = work.host.git.text("rev-list", "--format=%s", f"{work.start}..{published}").split("\n")
    message = f"Update the work of lab {lab.id}" if latest.partition("\n")[0] in earlier else latest
    return Commits(published, skipped, ExtraCommit(tree, message))


def make_commits(lab: Lab, work: Work, commits: Commits) -> tuple[str, str]:
    """The lab's own last commit, and the one to push."""
    own, application = _commit(lab, work, commits.parent, commits.first), work.application
    if (steps := application.steps[commits.skipped :]) and (transition := application.transition):
        before = structs.replace(transition.before, head=own)
        transition = structs.replace(transition, ref=f"refs/heads/{lab.branch}", before=before)
        own = with_commits(lab.store, replace(application, steps=steps, transition=transition)).commits[-1]
    return own, commits.unchanged or _commit(lab, work, own, commits.last)


def _commit(lab: Lab, work: Work, parent: str, extra: ExtraCommit | None) -> str:
    if extra is None:
        return parent
    host = work.host
    branches.send_objects(lab.store, host, lab.store.tree_of(parent), extra.tree)
    as_user, sign = branches.has_identity(host), host.enabled("commit.gpgsign", False)
    return branches.commit(host, extra.tree, [parent, extra.merged], extra.message, as_user=as_user, sign=sign)
