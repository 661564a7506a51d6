"""Files that a lab's work builds on, and that the user has stashed or removed for a while."""

from collections.abc import Collection

from patchlab.labs.base_branch import last_head
from patchlab.labs.lab import Lab
from patchlab.records.lab import Repository, timestamp
from patchlab.workspace.snapshot import Snapshot
from patchlab.workspace.store import FOLDER, Entry, as_edits


def merge_base(lab: Lab, repository: Repository, host_tree: str) -> str:
    """The base, plus the files that the lab changed and that the host lacked at a resume but has again."""
    store = lab.store
    added = [change.path for change in store.changes(repository.base, repository.result) if not change.old]
    back = {path for path, entry in store.lookup(host_tree, added).items() if entry.mode != FOLDER}
    origins = dict[str, Entry | None]()
    for number in reversed(repository.unapplied) if back else ():
        done = lab.sessions[number - 1].contributions[repository.root]
        if len(store.sizes({done.before, done.after})) == 2:  # A fresh clone may lack them.
            origins |= {c.path: c.old for c in store.changes(done.before, done.after) if c.path in back}
    return store.edit(repository.base, {path: entry for path, entry in origins.items() if entry})


def stashed_edits(lab: Lab, repository: Repository, now: Snapshot, paths: Collection[str]) -> dict[str, Entry]:
    """The base's version of those tracked files whose uncommitted edits have since gone into a stash."""
    if not paths or not (head := last_head(repository, now.host)):
        return {}
    committed, seen, present = (lab.store.lookup(tree, paths) for tree in (head, repository.base, now.tree))
    undone = {path for path in seen.keys() & present.keys() if seen[path] != present[path] == committed.get(path)}
    since = int(timestamp(lab.record.created))
    stashes = undone and now.host.git.attempt("rev-list", "--walk-reflogs", f"--max-age={since}", "refs/stash", "--")
    stashed = {path for one in (stashes or "").split() for path in as_edits(lab.store.changes(f"{one}^", one))}
    return {path: seen[path] for path in undone & stashed}
