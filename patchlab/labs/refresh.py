"""Bringing a lab up to date with its hosts: the one routine behind create, resume and sync."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import structs

from patchlab.errors import name_some
from patchlab.records.lab import Lab, Mount, Options, Repository
from patchlab.workspace import branches
from patchlab.workspace.conversion import to_working
from patchlab.workspace.git import lines
from patchlab.workspace.host import Host
from patchlab.workspace.ignores import outside_rules
from patchlab.workspace.layout import compose, graft
from patchlab.workspace.merge import merge_keeping_both, still_marked
from patchlab.workspace.snapshot import Snapshot, submodules_of, take_snapshot, workspace_path
from patchlab.workspace.sources import Source, by_repository
from patchlab.workspace.store import Store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Refresh:
    """What the lab would become. Nothing but git objects has been written."""

    repositories: list[Repository]
    snapshots: list[Snapshot]
    tree: str  # The workspace.
    rules: list[str]
    conflicts: dict[str, list[str]]


def store_of(lab: Lab) -> Store:
    return Store(lab.folder / "store")


def write_rules(store: Store, fresh: Refresh, more: Sequence[str]) -> str:
    return store.write_blob(lines(["# The host's ignore rules, frozen by Patchlab.", *fresh.rules, *more]))


def refresh(lab: Lab, sources: Sequence[Source], options: Options) -> Refresh:
    store = store_of(lab)
    earlier = {one.root: one for one in lab.repositories}
    repositories, snapshots, conflicts = [], [], {}
    for snapshot, parent in snapshots_of(store, sources, options):
        root = str(snapshot.host.root)
        if root in earlier and not snapshot.host.resolve(f"{earlier[root].tip}^{{commit}}"):
            earlier[root] = structs.replace(earlier[root], tip="")  # The repository has been cloned afresh.
        repository = _from_host(store, snapshot, parent, earlier.get(root))
        if root in earlier:
            repository, conflicts[root] = _merged(store, snapshot, earlier.pop(root), repository)
        repositories.append(repository)
        snapshots.append(snapshot)
    # A submodule that is no longer checked out keeps its work, but is not in the workspace.
    repositories += [structs.replace(one, mounts=[]) for one in earlier.values()]

    _report(snapshots, options, conflicts)
    conflicts = {root: paths for root, paths in conflicts.items() if paths}
    return Refresh(repositories, snapshots, compose(store, repositories), rules_of(sources, snapshots), conflicts)


def as_it_stands(lab: Lab, sources: Sequence[Source]) -> Refresh:
    """For a sandbox that gets none of what the hosts have gained meanwhile."""
    store = store_of(lab)
    snapshots = [snapshot for snapshot, _ in snapshots_of(store, sources, lab.options)]
    return Refresh(lab.repositories, snapshots, compose(store, lab.repositories), rules_of(sources, snapshots), {})


def rules_of(sources: Sequence[Source], snapshots: Sequence[Snapshot]) -> list[str]:
    outside = outside_rules([source.mount.at for source in sources])
    return [*outside, *(rule for snapshot in snapshots for rule in snapshot.ignore_rules)]


def snapshots_of(store: Store, sources: Sequence[Source], options: Options) -> Iterator[tuple[Snapshot, str | None]]:
    queue: list[tuple[Host, list[Mount], str | None]] = [(*one, None) for one in by_repository(sources)]
    for host, mounts, parent in queue:
        store.borrow_from(host)
        snapshot = take_snapshot(store, host, mounts, options)
        yield snapshot, parent
        seen = {one.root for one, _, _ in queue}
        queue += [(sub, [mount], str(host.root)) for sub, mount in submodules_of(snapshot) if sub.root not in seen]


def hosts_tree(store: Store, snapshots: Sequence[Snapshot]) -> str:
    """The workspace with none of a lab's work in it."""
    return graft(store, ((snapshot.raw, mount) for snapshot in snapshots for mount in snapshot.mounts))


def _from_host(store: Store, snapshot: Snapshot, parent: str | None, earlier: Repository | None) -> Repository:
    """The record of a repository in which the lab has done nothing."""
    host, tip = snapshot.host, snapshot.head
    if earlier and earlier.tip and earlier.base == snapshot.tree:
        tip = earlier.tip
    elif tip is None or snapshot.tree != snapshot.head_tree:
        branches.deliver(store, host, snapshot.head_tree, snapshot.tree)
        tip = branches.commit(host, snapshot.tree, [tip], "Patchlab baseline: uncommitted work")
    return Repository(
        root=str(host.root),
        parent=parent,
        mounts=snapshot.mounts,
        base=snapshot.tree,
        result=snapshot.tree,
        raw=snapshot.raw,
        hidden=store.write_list(snapshot.hidden),
        tip=tip,
    )


def _merged(store: Store, snapshot: Snapshot, old: Repository, fresh: Repository) -> tuple[Repository, list[str]]:
    host = snapshot.host
    merged = merge_keeping_both(store, host, old.base, fresh.base, old.result)
    work = {c.path: c.new for c in store.changes(fresh.base, merged.tree) if c.path not in snapshot.hidden}
    tip = old.tip
    if fresh.base != old.base or not tip:
        branches.deliver(store, host, fresh.base, merged.tree)
        tip = branches.commit(host, merged.tree, [old.tip, fresh.tip], "Patchlab sync: the host's changes")
    repository = structs.replace(
        fresh,
        result=merged.tree,
        raw=store.edit(fresh.raw, to_working(store, host, work, [(old.result, old.raw)])),
        tip=tip,
        published=old.published,
        unapplied=old.unapplied if merged.tree != fresh.base else [],
        exported=merged.tree if old.exported == old.result else None,
        exported_as=old.exported_as,
        conflicts=still_marked(store, merged.tree, {*old.conflicts, *merged.conflicts}),
    )
    return repository, merged.conflicts


def _report(snapshots: Sequence[Snapshot], options: Options, conflicts: dict[str, list[str]]) -> None:
    secrets = [workspace_path(path, one.mounts) for one in snapshots for path in one.secrets]
    if secrets and options.include_secrets:
        log.warning("Secrets go into the sandbox, and changes to them will not return: %s", name_some(secrets))
    elif secrets:
        log.info("Withheld as secrets (--include-secrets lets them in): %s", name_some(secrets, 50))
    if clones := [workspace_path(path, one.mounts) for one in snapshots for path in one.clones]:
        log.warning("Left out, being repositories of their own (--source adds one): %s", name_some(clones))
    for root, paths in conflicts.items():
        if paths:
            log.warning(
                "The host and the lab both changed these files in %s: %s. "
                "The sandbox has both versions, between conflict markers or side by side.",
                root,
                name_some(paths, 50),
            )
