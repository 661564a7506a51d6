"""Splitting a workspace's changes among the repositories."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from patchlab.records.lab import Repository
from patchlab.workspace.admitted import copies_of_admitted
from patchlab.workspace.conversion import converted_paths, to_stored
from patchlab.workspace.host import Host
from patchlab.workspace.incoming import refused_by_git
from patchlab.workspace.layout import compose, owner
from patchlab.workspace.paths import collides_with
from patchlab.workspace.secrets import written_secrets
from patchlab.workspace.store import Change, Entry, Store

OUTSIDE = "outside every mount"
REJECTED = "git rejects it"
WITHHELD = "it collides with a path that was kept out of the sandbox"
SECRET = "a secret, which is never put on a branch"
COPIED_SECRET = "it holds a secret that the sandbox was given, which is never put on a branch"
SUBMODULE_REMOVED = "the removal of a submodule, which `git rm` on the host carries out"
NORMALISED = "git's conversion for this path undoes the change"


@dataclass(frozen=True)
class SplitChanges:
    by_root: dict[str, list[Change]] = field(default_factory=dict)  # By root, in the repository's own paths.
    refused: list[tuple[Change, str]] = field(default_factory=list)  # In workspace paths, each with its reason.


def split_changes(store: Store, repositories: Sequence[Repository], tree: str) -> SplitChanges:
    """Assign each unrecorded change in the workspace `tree` to a repository, or refuse it."""
    changes = store.changes(compose(store, repositories), tree)
    split = SplitChanges()
    if not changes:
        return split
    rejected = refused_by_git(store, changes)
    secrets = written_secrets(store, changes)
    copies = copies_of_admitted(store, changes, [one.tip for one in repositories])
    is_hidden = {one.root: collides_with(store.read_list(one.hidden)) for one in repositories}
    # Deleting all its files would be a commit in the submodule, which is not what removing one means.
    places = {
        one.root: one.mounts[0].at for one in repositories if one.parent and one.mounts and one.raw != store.empty_tree
    }
    removed = {root for root, at in places.items() if store.subtree(tree, at) == store.empty_tree}
    split.refused.extend((Change(places[root], None, None), SUBMODULE_REMOVED) for root in sorted(removed))
    for change in changes:
        found = owner(repositories, change.path)
        if found and found[0].root in removed:
            continue
        if found is None:
            split.refused.append((change, OUTSIDE))
        elif change.path in rejected:
            split.refused.append((change, REJECTED))
        elif is_hidden[found[0].root](found[1]):
            split.refused.append((change, SECRET if change.old else WITHHELD))
        elif change.path in secrets:
            split.refused.append((change, SECRET))
        elif change.path in copies:
            split.refused.append((change, COPIED_SECRET))
        else:
            split.by_root.setdefault(found[0].root, []).append(change._replace(path=found[1]))
    return split


def stored_result(store: Store, host: Host, repository: Repository, edited: Sequence[Change]) -> str:
    """The repository's result tree with working-tree changes added, as the host's git would store them."""
    before = store.lookup(repository.result, [change.path for change in edited if change.old])
    changes = []
    for path, old, new in edited:
        stored = before.get(path)
        # The stored mode differs from the file's where the host has core.fileMode or core.symlinks off.
        kept = Entry(stored.mode, new.oid) if stored and old and new and old.mode == new.mode else new
        changes.append(Change(path, stored, kept))
    kinds = converted_paths(host, [change.path for change in changes if change.new])
    return store.edit(repository.result, to_stored(store, host, changes, kinds))
