"""The workspace that a sandbox starts with."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from patchlab.records.lab import Options, Repository
from patchlab.workspace.git import lines
from patchlab.workspace.ignores import outside_rules
from patchlab.workspace.layout import graft
from patchlab.workspace.snapshot import Snapshot, submodules_of, take_snapshot
from patchlab.workspace.sources import Source, by_repository
from patchlab.workspace.store import Store


@dataclass(frozen=True)
class WorkspaceInput:
    tree: str
    snapshots: Sequence[Snapshot] = ()  # None of these if there is no repository behind the tree.
    rules: Sequence[str] = ()  # The hosts' ignore rules.
    repositories: list[Repository] = field(default_factory=list)  # What a lab's record would become.
    conflicts: dict[str, list[str]] = field(default_factory=dict)

    @property
    def files(self) -> int:
        return sum(snapshot.files for snapshot in self.snapshots)

    def write_rules(self, store: Store, more: Sequence[str]) -> str:
        return store.write_blob(lines(["# The host's ignore rules, frozen by Patchlab.", *self.rules, *more]))


def snapshot_sources(store: Store, sources: Sequence[Source], options: Options) -> list[Snapshot]:
    """The working tree of each repository, and then of its submodules."""
    queue, snapshots = by_repository(sources), []
    for host, mounts in queue:
        store.borrow_from(host)
        snapshots.append(take_snapshot(store, host, mounts, options))
        seen = {one.root for one, _ in queue}
        queue += [(sub, [mount]) for sub, mount in submodules_of(snapshots[-1]) if sub.root not in seen]
    return snapshots


def rules_of(sources: Sequence[Source], snapshots: Sequence[Snapshot]) -> list[str]:
    outside = outside_rules([source.mount.at for source in sources])
    return [*outside, *(rule for snapshot in snapshots for rule in snapshot.ignore_rules)]


def hosts_tree(store: Store, snapshots: Sequence[Snapshot]) -> str:
    """The workspace with none of a lab's work in it."""
    return graft(store, ((snapshot.raw, mount) for snapshot in snapshots for mount in snapshot.mounts))
