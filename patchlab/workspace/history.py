"""What a sandbox may learn of a repository's past: a summary, and on request real commits."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from patchlab.records.lab import Mount
from patchlab.workspace.git import lines
from patchlab.workspace.layout import graft
from patchlab.workspace.secrets import scan_changes
from patchlab.workspace.snapshot import Snapshot
from patchlab.workspace.store import Store

_LOG_LENGTH = 20
_DIFF_BYTES = 2**20


@dataclass(frozen=True)
class History:
    heads: list[str]
    shallow: list[str]  # The commits whose parents were left behind.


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
    return {"branch.txt": lines([branch]), "log.txt": log, "uncommitted.diff": _uncommitted(store, snapshot, mount)}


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


def pack_history(store: Store, snapshots: Sequence[Snapshot], depth: int, folder: Path) -> History:
    """The last commits of each repository. They keep their ids if it is the whole workspace and tracks no secret."""
    heads, shallow, commits = [], [], []
    for snapshot in snapshots:
        if not snapshot.head:
            continue
        limit = [f"--max-count={depth}", snapshot.head]
        withheld = store.lookup(snapshot.head_tree, snapshot.secrets - snapshot.admitted)
        if snapshot.mounts == [Mount("", "")] and not withheld:
            recent = snapshot.host.git.text("rev-list", "--date-order", *limit).split()
            parents = zip(recent, store.contents(recent), strict=True)
            shallow += [one for one, pieces in parents if not set(recent) >= _parents(b"".join(pieces))]
        else:
            originals = snapshot.host.git.text("rev-list", "--first-parent", *limit).split()
            recent = _remounted(store, snapshot, originals, withheld)
        heads.append(recent[0])
        commits += recent
    with store.scratch() as scratch:
        (scratch / "shallow").write_bytes(lines(shallow))
        git = store.git.using(GIT_SHALLOW_FILE=str(scratch / "shallow"))
        git.run("pack-objects", "--quiet", "--revs", str(folder / "pack"), stdin=lines(commits))
    return History(heads, shallow)


def _parents(commit: bytes) -> set[str]:
    headers = commit.partition(b"\n\n")[0].split(b"\n")
    return {line[7:].decode() for line in headers if line.startswith(b"parent ")}


def _remounted(store: Store, snapshot: Snapshot, commits: list[str], withheld: Collection[str]) -> list[str]:
    """Copies of commits, newest first, that hold only the mounted folders, where the workspace has them."""
    copies: list[str] = []
    for original in reversed([b"".join(pieces) for pieces in store.contents(commits)]):
        headers, _, message = original.partition(b"\n\n")
        whole = store.edit(headers[5:45].decode(), dict.fromkeys(withheld))
        tree = graft(store, ((whole, mount) for mount in snapshot.mounts))
        people = [line for line in headers.split(b"\n") if line.startswith((b"author ", b"committer "))]
        start = lines([f"tree {tree}", *(f"parent {copy}" for copy in copies[-1:])])
        content = start + b"\n".join(people) + b"\n\n" + message
        copies.append(store.git.text("hash-object", "-w", "-t", "commit", "--literally", "--stdin", stdin=content))
    return copies[::-1]
