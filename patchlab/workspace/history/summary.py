"""A source's git state as text, for ~/context."""

from patchlab.records.lab import Mount
from patchlab.workspace.git import GitError, lines
from patchlab.workspace.secrets import scan_changes
from patchlab.workspace.snapshot import Snapshot
from patchlab.workspace.store import Store

_LOG_LENGTH = 20
_DIFF_BYTES = 2**20


def describe(store: Store, snapshot: Snapshot, mount: Mount) -> dict[str, bytes]:
    """File name to content: a source's branch, recent log and uncommitted diff."""
    host = snapshot.host
    within = ["--", f":(literal){mount.prefix}"] if mount.prefix else []
    log = b""
    if snapshot.head:
        # The range keeps git from walking a whole history in search of a quiet folder's commits.
        commits = host.git.run("rev-list", "--max-count=500", snapshot.head) if within else lines([snapshot.head])
        log = host.git.run(
            "log",
            "--stdin",
            *(["--no-walk=unsorted"] if within else []),
            f"--max-count={_LOG_LENGTH}",
            "--no-show-signature",
            "--no-color",
            "--format=%h %as %an: %s",
            *within,
            stdin=commits,
        )
    branch = host.head_ref().removeprefix("refs/heads/")
    try:
        diff = _uncommitted(store, snapshot, mount)
    except GitError as error:  # The clone may lack the committed version of a changed file.
        diff = lines([f"[not available: {error.reason}]"])
    return {"branch.txt": lines([branch]), "log.txt": log, "uncommitted.diff": diff}


def _uncommitted(store: Store, snapshot: Snapshot, mount: Mount) -> bytes:
    if snapshot.head_tree == snapshot.tree:
        return b""
    # A diff shows the lines that were taken out, and an edit may have been made to be rid of a secret.
    undoing = [change for change in store.changes(snapshot.tree, snapshot.head_tree) if change.old and change.new]
    revealing = scan_changes(store, undoing, ())
    before = store.edit(snapshot.head_tree, {change.path: change.old for change in undoing if change.path in revealing})
    with store.scratch() as scratch, (scratch / "diff").open("w+b") as file:
        # Hidden paths are the same in both trees. A deleted file may have been a secret, so -D omits its text.
        arguments = ["-r", "--patch", "-D", before, snapshot.tree, "--", mount.prefix or "."]
        store.git.run("diff-tree", *arguments, stdout=file)
        file.seek(0)
        return file.read(_DIFF_BYTES) + (b"\n[cut at 1 MiB]\n" if file.read(1) else b"")
