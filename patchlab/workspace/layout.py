"""How the repositories' mounted folders make up one workspace, and which of them owns a path in it."""

from collections.abc import Iterable, Sequence

from patchlab.records.lab import Mount, Repository
from patchlab.workspace.paths import below, join
from patchlab.workspace.store import FOLDER, Entry, Store


def compose(store: Store, repositories: Sequence[Repository]) -> str:
    return graft(store, ((one.raw, mount) for one in repositories for mount in one.mounts))


def graft(store: Store, parts: Iterable[tuple[str, Mount]]) -> str:
    """One tree holding the mounted folder of each given tree."""
    folders = {mount.at: store.subtree(tree, mount.prefix) for tree, mount in parts}
    root = folders.pop("", store.empty_tree)
    return store.edit(root, {at: Entry(FOLDER, oid) for at, oid in sorted(folders.items()) if oid != store.empty_tree})


def owner(repositories: Sequence[Repository], path: str) -> tuple[Repository, str] | None:
    """The repository of the deepest mount above a workspace path, and the path's name there."""
    found = [
        (len(mount.at), repository, join(mount.prefix, rest))
        for repository in repositories
        for mount in repository.mounts
        if (rest := below(path, mount.at))
    ]
    return max(found, key=lambda one: one[0])[1:] if found else None


def family(repositories: Sequence[Repository], root: str) -> list[Repository]:
    """A repository followed by its submodules, and theirs."""
    children = [child for one in repositories if one.parent == root for child in family(repositories, one.root)]
    return [one for one in repositories if one.root == root] + children
