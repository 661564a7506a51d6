"""Bringing a lab up to date with its hosts: the one routine behind create, resume and sync."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from patchlab.context import Context
from patchlab.errors import name_some
from patchlab.labs import base_branch
from patchlab.labs.base_branch import HostRef, short
from patchlab.labs.lab import Lab
from patchlab.labs.merged_by_git import with_merged_work
from patchlab.labs.messages import message_for
from patchlab.labs.stashed_files import merge_base, stashed_edits
from patchlab.labs.withheld import report_withheld
from patchlab.planning.request import Start
from patchlab.records.lab import Mount, Options, Repository
from patchlab.workspace import branches
from patchlab.workspace.ancestry import is_ancestor
from patchlab.workspace.conversion import to_working
from patchlab.workspace.host import Host
from patchlab.workspace.layout import compose
from patchlab.workspace.merge import Merge, lab_copy_name, merge_keeping_both, still_marked
from patchlab.workspace.private import Private, find_private
from patchlab.workspace.snapshot import Snapshot, submodules_of, take_snapshot, workspace_path
from patchlab.workspace.sources import Source, by_repository
from patchlab.workspace.store import Store
from patchlab.workspace.workspace_input import WorkspaceInput, rules_of


def refresh(
    lab: Lab, sources: Sequence[Source], options: Options, onto: str | None = None, starts: Mapping[Path, Start] = {}
) -> WorkspaceInput:
    """`onto` moves the lab to that branch, in each repository that has one of the name. `starts` is for a new lab."""
    store = lab.store
    earlier = {one.root: one for one in lab.repositories}
    repositories, snapshots, conflicts = [], [], {}
    for snapshot, parent, place in _read_hosts(store, sources, options, lab, onto, starts):
        root = str(snapshot.host.root)
        if old := earlier.pop(root, None):
            _report_place(lab.context, old, place)
            repository, conflicts[root] = _merged(lab, snapshot, old, place)
        else:
            private = find_private(store, snapshot)
            repository = _from_host(store, snapshot, parent, place, private)
            repository.tip = _baseline(store, snapshot, private.public)
            store.keep(private.public, [snapshot.tree])
        repositories.append(repository)
        snapshots.append(snapshot)
    # A submodule that is no longer checked out keeps its work, but is not in the workspace.
    repositories += [structs.replace(one, mounts=[]) for one in earlier.values()]

    report_withheld(lab.context, snapshots)
    if clones := [workspace_path(path, one.mounts) for one in snapshots for path in one.clones]:
        lab.context.warn(
            "nested_repositories", f"Left out, being repositories of their own (--source adds one): {name_some(clones)}"
        )
    conflicts = {root: paths for root, paths in conflicts.items() if paths}
    return WorkspaceInput(
        compose(store, repositories), snapshots, rules_of(sources, snapshots), repositories, conflicts
    )


def workspace_without_refresh(lab: Lab, sources: Sequence[Source]) -> WorkspaceInput:
    """For a sandbox that gets none of what the hosts have gained meanwhile."""
    store = lab.store
    snapshots = snapshots_of(store, lab, sources, lab.options)
    return WorkspaceInput(compose(store, lab.repositories), snapshots, rules_of(sources, snapshots), lab.repositories)


def snapshots_of(store: Store, lab: Lab, sources: Sequence[Source], options: Options) -> list[Snapshot]:
    """Each repository, as the branch that the lab belongs to has it."""
    return [snapshot for snapshot, _, _ in _read_hosts(store, sources, options, lab, None, {})]


def _read_hosts(
    store: Store, sources: Sequence[Source], options: Options, lab: Lab, onto: str | None, starts: Mapping[Path, Start]
) -> Iterator[tuple[Snapshot, str | None, HostRef]]:
    known = {one.root: one for one in lab.repositories}
    queue: list[tuple[Host, list[Mount], tuple[Snapshot, HostRef] | None]]
    queue = [(*one, None) for one in by_repository(sources)]
    committed_only = set(starts)  # The repositories whose submodules give no uncommitted work either.
    for host, mounts, parent in queue:
        store.borrow_from(host)
        snapshot, old = take_snapshot(store, host, mounts, options), known.get(str(host.root))
        if parent and not parent[1].checked_out:
            commit = _recorded_commit(store, parent[0], host, None if parent[1].moved or not old else known)
            place = replace(base_branch.locate_submodule(old, host, commit), moved=parent[1].moved)
            if commit and not host.resolve(f"{commit}^{{commit}}"):
                message = f"The submodule {host.root} lacks commit {commit:.12}, so it goes in at another. Fetch there."
                lab.context.warn("submodule_behind", message)
            if parent[0].host.root in committed_only or not base_branch.can_be_checked_out(parent[1].branch):
                committed_only.add(host.root)
                place = replace(place, ref=host.head() or "HEAD") if place.checked_out else place
        elif parent and parent[1].moved:
            place = replace(base_branch.here(host), moved=True)
        elif old:
            place = base_branch.locate(store, lab, old, host, None if parent else onto)
        elif start := starts.get(host.root):
            place = HostRef(start.ref, start.ref if host.resolve(start.ref) == start.commit else start.commit)
        else:
            place = base_branch.here(host)
        snapshot = base_branch.snapshot_at(store, lab, old, snapshot, place, options)
        if host.root in starts:
            _report_absent_submodules(lab.context, snapshot)
        yield snapshot, parent and str(parent[0].host.root), place
        seen = {one.root for one, _, _ in queue}
        queue += [(sub, [mount], (snapshot, place)) for sub, mount in submodules_of(snapshot) if sub.root not in seen]


def _recorded_commit(store: Store, parent: Snapshot, host: Host, known: dict[str, Repository] | None) -> str | None:
    """The commit that a parent's branch gives a submodule, unless that is as it was in the `known` record."""
    path = str(host.root.relative_to(parent.host.root))
    old = known and known.get(str(parent.host.root))
    now, then = (store.lookup(tree, [path]).get(path) for tree in (parent.tree, old.base if old else store.empty_tree))
    return now.oid if now and now != then else None


def _from_host(store: Store, snapshot: Snapshot, parent: str | None, place: HostRef, private: Private) -> Repository:
    """The record of a repository in which the lab has done nothing, as yet without a commit."""
    return Repository(
        root=str(snapshot.host.root),
        parent=parent,
        mounts=snapshot.mounts,
        base=snapshot.tree,
        result=snapshot.tree,
        raw=snapshot.raw,
        hidden=store.write_list(snapshot.hidden),
        tip="",
        branch=place.branch,
        head=snapshot.head,
        seen=snapshot.tree,
        publishable=private.public,
        private=private.save(),
    )


def _baseline(store: Store, snapshot: Snapshot, tree: str) -> str:
    if snapshot.head and tree == snapshot.head_tree:
        return snapshot.head
    branches.send_objects(store, snapshot.host, snapshot.head_tree, tree)
    return branches.commit(snapshot.host, tree, [snapshot.head], "Patchlab baseline: uncommitted work")


def _merged(lab: Lab, snapshot: Snapshot, old: Repository, place: HostRef) -> tuple[Repository, list[str]]:
    store = lab.store
    if not snapshot.host.resolve(f"{old.tip}^{{commit}}"):
        old = structs.replace(old, tip="")  # The repository has been cloned afresh.
    private = _private_now(lab, snapshot, old)
    new = _from_host(store, snapshot, old.parent, place, private)
    old = with_merged_work(lab, old, snapshot.host, place.ref)
    base = merge_base(lab, old, new.base)
    with base_branch.conversion_host(store, new) as host:
        merged = merge_keeping_both(store, host, base, new.base, old.result)
        if not place.moved and (stashed := stashed_edits(lab, old, snapshot, merged.conflicts)):
            # Markers would be wrong as soon as the stash was popped.
            new.base = store.edit(new.base, stashed)
            merged = merge_keeping_both(store, host, base, new.base, old.result)
            lab.context.warn(
                "stashed_edits_kept",
                f"The lab's work builds on edits that you have stashed in {old.root}, so it keeps them: "
                f"{name_some(stashed, 50)}. Pop the stash before you apply, or drop it and resume.",
            )
        changes = store.changes(new.base, merged.tree)
        work = {change.path: change.new for change in changes if change.path not in snapshot.hidden}
        new.raw = store.edit(new.raw, to_working(store, host, work, [(old.result, old.raw)]))
    new.result, new.published, new.unapplied = merged.tree, old.published, old.unapplied if changes else []
    new.exported, new.exported_as = merged.tree if old.exported == old.result else None, old.exported_as
    new.conflicts = still_marked(store, merged.tree, {*old.conflicts, *merged.conflicts})
    _commit_merge(lab, snapshot, old, new, store.edit(private.public, private.screen(changes).edits), place)
    if merged.conflicts:
        _report_conflicts(lab, snapshot, old, merged)
    return new, merged.conflicts


def _private_now(lab: Lab, snapshot: Snapshot, old: Repository) -> Private:
    store = lab.store
    earlier, own = base_branch.private_of(store, old), set[str]()
    if snapshot.untracked and old.tip:
        # An apply that committed nothing has left the lab's own new files untracked.
        done = lab.contributions_to(old.root)
        made = snapshot.untracked & {path for one in done for path in store.changed_paths(one.before, one.after)}
        own = {path for path, _ in store.lookup(old.tip, made).items() & store.lookup(snapshot.tree, made).items()}
    private = find_private(store, snapshot, earlier.edits, own)
    copies = {change.new.oid for change in store.changes(old.base, old.result) if change.new} & earlier.untracked
    return replace(private, untracked=private.untracked | copies)


def _commit_merge(lab: Lab, snapshot: Snapshot, old: Repository, new: Repository, tree: str, place: HostRef) -> None:
    """Give the new record a tip that holds `tree`."""
    host, public, kept = snapshot.host, new.publishable or new.base, [new.base, new.result]
    # If the old branch's commits stayed in the history, merging the lab's branch would later make git skip them.
    old_head = place.moved and base_branch.last_head(old, host)
    new_history = old_head and not (snapshot.head and is_ancestor(host, old_head, snapshot.head))
    if old.tip and not new_history and lab.store.tree_of(old.tip) == tree:
        new.tip = old.tip
    else:
        new.tip = _baseline(lab.store, snapshot, public)
        branches.send_objects(lab.store, host, public, tree)
        if not new_history:
            new.tip = branches.commit(host, tree, [old.tip, new.tip], "Patchlab sync: the host's changes")
        elif tree != public:
            message = message_for(lab, [lab.sessions[number - 1] for number in new.unapplied])
            new.tip = branches.commit(host, tree, [new.tip], f"{message}\n\nPatchlab-Lab: {lab.id}")
    if new_history and old.tip:
        kept += [side for one in lab.contributions_to(old.root) for side in (one.before, one.after)]
    lab.store.keep(tree, [public, *kept])


def _report_absent_submodules(context: Context, snapshot: Snapshot) -> None:
    if absent := [path for path in snapshot.submodules if not (snapshot.host.root / path / ".git").exists()]:
        context.warn(
            "submodules_absent",
            f"These submodules are not checked out in {snapshot.host.root}, so they are left out: {name_some(absent)}",
        )


def _report_place(context: Context, old: Repository, place: HostRef) -> None:
    if old.parent:
        return
    if place.branch != old.branch and (old.seen or place.moved):
        context.info(
            "branch_changed", f"In {old.root} the lab now belongs to {short(place.branch)}, not {short(old.branch)}."
        )
    if not base_branch.can_be_checked_out(place.branch):
        message = f"The lab belongs to {short(place.branch)} in {old.root}, and not to your working tree."
        context.info("starting_point", f"{message} --onto BRANCH moves it.")
    elif not place.checked_out and not place.moved:
        state = "has been deleted" if place.branch and place.branch != place.ref else "is not checked out"
        taken = "that branch's commits" if place.branch == place.ref else "the files that it last saw"
        context.warn(
            "branch_not_checked_out",
            f"The lab belongs to {short(place.branch or place.ref)}, which "
            f"{state} in {old.root}, so it takes {taken} and not your working tree. --onto BRANCH moves it.",
        )


def _report_conflicts(lab: Lab, snapshot: Snapshot, old: Repository, merged: Merge) -> None:
    paths = set(merged.conflicts)
    seen, hosts, labs, kept = (
        lab.store.lookup(tree, paths).keys() for tree in (old.base, snapshot.tree, old.result, merged.tree)
    )
    copies = {path for path in paths if "~lab" in path}
    paired = {path for path in paths if lab_copy_name(path) in paths}
    marked = set(still_marked(lab.store, merged.tree, paths - copies))
    outcomes = {
        "The sandbox has both versions of {}, between conflict markers.": marked,
        "The lab's version is beside yours, as {}.": copies,
        "Your files lack {}, so the sandbox keeps the lab's version.": (kept & labs) - hosts - marked - copies,
        "The lab lacks {}, so the sandbox keeps your version.": (kept & hosts) - labs - marked - paired,
    }
    details = [text.format(name_some(some, 50)) for text, some in outcomes.items() if some]
    if untracked := (marked & snapshot.untracked) - seen:
        details.append(f"Your untracked {name_some(untracked, 50)} is therefore now on {lab.branch}.")
    lab.context.warn(
        "merge_conflicts",
        f"The host and the lab both changed these files in {old.root}: {name_some(paths, 50)}. {' '.join(details)}",
    )
