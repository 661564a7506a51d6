"""What a branch adds to its merge base, as the two workspaces that are tested."""

from collections.abc import Iterator, Sequence

from patchlab.errors import PatchlabError, name_some
from patchlab.evidence.report import RepositoryTrees
from patchlab.planning.plan import Plan
from patchlab.planning.ref_settings import settings_in
from patchlab.settings.project import FILE_NAME
from patchlab.verify.branches import nothing_added
from patchlab.verify.options import Branch, Patch
from patchlab.workspace.branch_snapshot import snapshot_of_branch
from patchlab.workspace.paths import below, collides_with, join
from patchlab.workspace.snapshot import Snapshot, submodules_of, take_snapshot
from patchlab.workspace.store import SUBMODULE, Store
from patchlab.workspace.workspace_input import hosts_tree

_MAX_MESSAGES = 20
_TASK_LENGTH = 20_000


def snapshots_at(store: Store, present: Snapshot, commit: str) -> list[Snapshot]:
    """A repository at a commit, and then the submodules that are checked out and have the commit that it gives them."""
    found = [top := snapshot_of_branch(store, present, commit, store.tree_of(commit), present.options, {})]
    for host, mount in submodules_of(top):
        path = str(host.root.relative_to(top.host.root))
        store.borrow_from(host)
        if (entry := store.lookup(top.tree, [path]).get(path)) and host.resolve(f"{entry.oid}^{{commit}}"):
            found += snapshots_at(store, take_snapshot(store, host, [mount], present.options), entry.oid)
    return found


def patch_of(store: Store, plan: Plan, branch: Branch, present: Sequence[Snapshot]) -> tuple[Patch, list[Snapshot]]:
    """`present` are the snapshots of the working trees. It returns those of the merge base."""
    before = snapshots_at(store, present[0], branch.merge_base)
    after = present if branch.working_tree else snapshots_at(store, present[0], branch.commit)
    old, new, root = before[0], after[0], before[0].host.root
    trees = hosts_tree(store, before), hosts_tree(store, after)
    if trees[0] == trees[1] and old.tree == new.tree:
        raise nothing_added(present[0].host, branch)
    _require_submodules(before, after)
    # No ref holds a fetched pull request, and a branch may be rebased, so a replay needs a copy.
    store.keep(old.tree, trees)
    patch = Patch(
        f"{root.name}: {branch.name} against {branch.base_name}",
        *trees,
        [RepositoryTrees(str(root), old.tree, new.tree)],
        unseen=sorted(_unseen(store, before, after)),
        branch=branch,
        notes=[*_notes(store, plan, branch, old, after), *branch.notes],
    )
    return patch, before


def task_of(present: Snapshot, branch: Branch) -> str:
    """The branch's commit messages, oldest first."""
    flags = ("--no-merges", "--reverse", f"--max-count={_MAX_MESSAGES}", "--no-commit-header", "--format=%B")
    text = present.host.git.text("rev-list", *flags, f"{branch.merge_base}..{branch.commit}", "--")
    return text.encode(errors="replace").decode().strip()[:_TASK_LENGTH]


def _require_submodules(before: Sequence[Snapshot], after: Sequence[Snapshot]) -> None:
    """With a submodule on only one side, the tests would fail on the other for want of it."""
    for side in (before, after):
        taken = {one.host.root for one in side}
        if lacking := [str(host.root) for one in side for host, _ in submodules_of(one) if host.root not in taken]:
            raise PatchlabError(
                "submodule_behind",
                f"These submodules lack the commit that one side gives them: {name_some(lacking)}.",
                "Run `git fetch` in them, with --unshallow if they are shallow.",
            )


def _unseen(store: Store, before: Sequence[Snapshot], after: Sequence[Snapshot]) -> Iterator[str]:
    """The changed paths that no sandbox would hold."""
    top, earlier = before[0].host.root, {one.host.root: one for one in before}
    taken = earlier.keys() | {one.host.root for one in after}
    for new in (one for one in after if one.host.root in earlier):
        old = earlier[new.host.root]
        hidden, folder = collides_with(old.hidden | new.hidden), "/".join(new.host.root.relative_to(top).parts)
        for change in store.changes(old.tree, new.tree):
            if any(entry and entry.mode == SUBMODULE for entry in (change.old, change.new)):
                seen = new.host.root / change.path in taken
            else:
                seen = bool(below(change.path, new.mounts[0].prefix)) and not hidden(change.path)
            if not seen:
                yield join(folder, change.path)


def _notes(store: Store, plan: Plan, branch: Branch, old: Snapshot, after: Sequence[Snapshot]) -> Iterator[str]:
    yield (
        f"This judges what {branch.name} ({branch.commit:.12}) adds to its merge base with {branch.base_name} "
        f"({branch.merge_base:.12})."
    )
    uncommitted = [change.path for one in after for change in store.changes(one.head_tree, one.tree)]
    if branch.working_tree and uncommitted:
        yield f"It includes uncommitted changes, which --from HEAD leaves out: {name_some(uncommitted)}."
    prefixes = ["", plan.sources[0].mount.prefix]
    first, second = (
        settings_in(store, tree, prefixes) | store.lookup(tree, {join(prefix, FILE_NAME) for prefix in prefixes})
        for tree in (old.tree, after[0].tree)
    )
    if changed := {path for path, _ in first.items() ^ second.items()}:
        yield f"The sandboxes are set up as {branch.base_name} says, not by the branch's {name_some(changed)}."
