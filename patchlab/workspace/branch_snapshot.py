"""Reading a branch that is not checked out, as `git switch` would show it. It changes nothing of the host's."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from patchlab.records.lab import Options
from patchlab.workspace.checkout import write_files
from patchlab.workspace.git import joined
from patchlab.workspace.host import Host
from patchlab.workspace.snapshot import Snapshot, take_snapshot
from patchlab.workspace.store import SUBMODULE, Change, Entry, Store, as_edits

_RULE_FILES = (".gitattributes", ".gitignore")


@contextmanager
def scratch_checkout(store: Store, host: Host, tree: str) -> Iterator[Host]:
    """The host with another working tree, which holds only the attributes and ignore rules of `tree`."""
    with store.scratch() as scratch:
        (folder := scratch / "files").mkdir()
        git = store.shared_with(host).using(
            "core.sparseCheckout=false",
            "core.splitIndex=false",
            "index.sparse=false",
            GIT_DIR=str(host.git_path("HEAD").parent),
            GIT_WORK_TREE=str(folder),
            GIT_INDEX_FILE=str(scratch / "index"),
        )
        view = replace(host, root=folder, git=replace(git, folder=folder))
        view.git.run("read-tree", "--no-recurse-submodules", tree)
        _check_out(view, view.git.fields("ls-files", "-z", "--", *(f":(glob)**/{name}" for name in _RULE_FILES)))
        yield view


def snapshot_of_branch(
    store: Store, present: Snapshot, ref: str, tree: str, options: Options, written: Mapping[str, Entry]
) -> Snapshot:
    """What `present` would be with `ref` checked out and the files of `tree` on it.

    Only the files that differ are checked out, in a scratch folder. `written` has the bytes of uncommitted ones.
    """
    host, prefixes = replace(present.host, ref=ref), [mount.prefix for mount in present.mounts]
    sparse = (present.hidden & present.unchecked) - present.secrets
    differing = {change.path for change in store.changes(present.tree, tree, prefixes)}
    differing |= {change.path for change in store.changes(store.tree_of(host.head() or ref), tree, prefixes)}
    # What makes a file a secret may be an edit that the branch does not have.
    differing |= store.lookup(tree, present.secrets).keys() - store.lookup(present.raw, present.secrets).keys()
    differing -= sparse
    with scratch_checkout(store, host, tree) as view:
        files = {row.partition("\t")[2] for row in view.git.fields("ls-files", "-z", "--stage") if row[:6] != SUBMODULE}
        known = {path: entry for path, entry in written.items() if path.rpartition("/")[2] not in _RULE_FILES}
        known = {path: entry for path, entry in known.items() if path in files and path in differing}
        _check_out(view, (files & differing) - known.keys())
        write_files(store, view.root, [Change(path, None, entry) for path, entry in known.items()])
        view.git.run("update-index", "-z", "--skip-worktree", "--stdin", stdin=joined(files - differing))
        part = take_snapshot(store, view, present.mounts, options)

    def joint(here: set[str], there: set[str]) -> set[str]:
        return (here - differing) | (there & differing)

    taken = [change for change in store.changes(store.empty_tree, part.raw) if change.path in differing]
    return replace(
        present,
        host=host,
        head=part.head,
        head_tree=part.head_tree,
        tree=part.tree,
        raw=store.edit(store.edit(present.raw, dict.fromkeys(differing)), as_edits(taken)),
        hidden=joint(present.hidden, part.hidden) | part.submodules,
        secrets=joint(present.secrets, part.secrets),
        admitted=joint(present.admitted, part.admitted),
        as_committed=joint(present.as_committed, part.as_committed),
        untracked=set(),
        submodules=part.submodules,
        clones=present.clones - part.submodules,
        ignore_rules=part.ignore_rules,
    )


def _check_out(view: Host, paths: Collection[str]) -> None:
    if paths:
        view.git.run("checkout-index", "--force", "--index", "-z", "--stdin", stdin=joined(paths))
