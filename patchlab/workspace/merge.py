"""Three-way merges of trees, with the base stated rather than found."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field

from patchlab.workspace.conversion import converted_paths
from patchlab.workspace.git import GitError
from patchlab.workspace.host import Host
from patchlab.workspace.store import FOLDER, Entry, Store


@dataclass(frozen=True)
class Merge:
    tree: str
    conflicts: list[str] = field(default_factory=list)


def merge(store: Store, base: str, host_side: str, lab_side: str) -> Merge:
    """Conflicting text gets markers. In other conflicts the host's version may be all that the tree holds."""
    if base in (host_side, lab_side) or host_side == lab_side:
        return Merge(lab_side if base == host_side else host_side)
    # merge-tree has no --merge-base before git 2.40, so the sides get a parent; the names label the markers.
    ancestor = store.commit(base)
    with store.scratch() as scratch:
        (scratch / "refs").mkdir()
        (scratch / "config").symlink_to(store.path / "config")
        (scratch / "HEAD").write_text(ancestor)
        (scratch / "refs" / "host").write_text(store.commit(host_side, ancestor))
        (scratch / "refs" / "lab").write_text(store.commit(lab_side, ancestor))
        git = store.git.using(GIT_DIR=str(scratch), GIT_OBJECT_DIRECTORY=str(store.path / "objects"))
        done = git.call("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", "host", "lab")
    if done.returncode not in (0, 1) or not done.stdout:
        raise GitError("merge-tree", store.path, done.stderr)
    tree, *conflicts = os.fsdecode(done.stdout).rstrip("\0").split("\0")
    return Merge(tree, conflicts)


def merge_keeping_both(store: Store, host: Host, base: str, host_side: str, lab_side: str) -> Merge:
    """Where markers cannot hold both versions of a file, put the lab's beside the host's, marked `~lab`."""
    merged = merge(store, base, host_side, lab_side)
    ours, theirs, results = (store.lookup(tree, merged.conflicts) for tree in (host_side, lab_side, merged.tree))
    kinds = converted_paths(host, merged.conflicts)
    edits: dict[str, Entry | None] = {}
    for path in ours.keys() & theirs.keys() & results.keys():
        unmarked = results[path].oid in (ours[path].oid, theirs[path].oid)
        # Markers in an LFS pointer would spoil it.
        spoilt = unmarked or kinds.get(path) == "filter"
        alike = ours[path].mode != FOLDER and ours[path].mode[:2] == theirs[path].mode[:2]
        if spoilt and alike and ours[path].oid != theirs[path].oid:
            edits |= {path: ours[path], lab_copy_name(path): theirs[path]}
    return Merge(store.edit(merged.tree, edits), sorted({*merged.conflicts, *edits}))


def still_marked(store: Store, tree: str, paths: Collection[str]) -> list[str]:
    """Those of the files that hold a merge's markers, or that it put beside another."""
    files = {path: entry.oid for path, entry in store.lookup(tree, paths).items() if entry.mode[:2] == "10"}
    blobs = zip(files, store.contents(list(files.values())), strict=True)
    return [path for path, pieces in blobs if "~lab" in path or any(b"<<<<<<< host" in piece for piece in pieces)]


def lab_copy_name(path: str) -> str:
    """A name for the lab's version that keeps the extension, and so the attributes, of the original."""
    stem, extension = os.path.splitext(path)  # noqa: PTH122
    return f"{stem}~lab{extension}"
