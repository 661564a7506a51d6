"""What Patchlab adds to a host repository: objects, commits, its own refs and the labs' branches."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from patchlab.workspace.ancestry import is_ancestor
from patchlab.workspace.git import lines
from patchlab.workspace.host import Host
from patchlab.workspace.store import IDENTITY, Store

# Not refs/patchlab/<id>, which git would take for the branch patchlab/<id>.
PINS = "refs/patchlab/labs/"


def send_objects(store: Store, host: Host, held: str, tree: str) -> None:
    """Give the host, which has the tree `held`, the objects of `tree`."""
    if held != tree:
        objects = lines(store.new_objects(held, tree))
        with store.git.stream("pack-objects", "--quiet", "--stdout", "--window=0", stdin=objects) as pack:
            writing = host.git.using("core.bigFileThreshold=64m", "core.fsync=objects", "core.fsyncMethod=batch")
            writing.run("unpack-objects", "-q", stdin=pack)


def has_identity(host: Host) -> bool:
    strict = host.git.using("user.useConfigOnly=true")
    return all(strict.attempt("var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER"))


def commit(
    host: Host,
    tree: str,
    parents: Sequence[str | None],
    message: str,
    *,
    as_user: bool = False,
    sign: bool = False,
    author: tuple[str, str] | None = None,
) -> str:
    git = host.git if as_user else host.git.using(**IDENTITY)
    if author:
        git = git.using(GIT_AUTHOR_NAME=author[0], GIT_AUTHOR_EMAIL=author[1])
    flags = [f"-p{parent}" for parent in dict.fromkeys(parents) if parent]
    text = message.replace("\0", "").rstrip() + "\n"
    return git.using("i18n.commitEncoding=UTF-8").text(
        "commit-tree", tree, *flags, "-S" if sign else "--no-gpg-sign", stdin=text.encode(errors="replace")
    )


def pin(host: Host, lab_id: str, tip: str) -> None:
    """Protect the objects that a lab uses from `git gc`, even if its branch is deleted."""
    host.git.run("update-ref", PINS + lab_id, tip)


def pinned(host: Host) -> dict[str, str]:
    """Lab id to tip."""
    rows = host.git.text("for-each-ref", "--format=%(refname) %(objectname)", PINS).splitlines()
    return {ref.removeprefix(PINS): tip for ref, tip in map(str.split, rows)}


def unpin(host: Host, lab_id: str) -> None:
    host.git.run("update-ref", "-d", PINS + lab_id)


def advance(host: Host, branch: str, tip: str, published: str | None = None) -> str | None:
    """Move a branch to `tip`, or say why that would do harm. `published` is where Patchlab last put it."""
    present = host.resolve(f"refs/heads/{branch}")
    if present == tip:
        return None
    if present not in (None, published) and not is_ancestor(host, f"refs/heads/{branch}", tip):
        return "it holds commits of yours"
    if is_checked_out(host, branch):
        return "it is checked out"
    done = host.git.using(**IDENTITY).call("update-ref", f"refs/heads/{branch}", tip, present or "")
    return os.fsdecode(done.stderr).splitlines()[0].removeprefix("fatal: ") if done.returncode else None


def is_on_a_branch(host: Host, commit: str | None, lab_branches: Mapping[str, str]) -> bool:
    """Whether a branch holds it, other than a lab's. `lab_branches` has the branch of each lab on record, by id."""
    listed = host.git.attempt(
        "for-each-ref", "--format=%(refname)", f"--contains={commit}", "refs/heads", "refs/remotes"
    )
    holders = set((listed or "").splitlines()) - {f"refs/heads/{branch}" for branch in lab_branches.values()}
    # A lab of another state folder is known by its pin.
    others = {lab_id: tip for lab_id, tip in pinned(host).items() if lab_id not in lab_branches}
    return any(
        not any(ref.endswith(lab_id) and is_ancestor(host, ref, tip) for lab_id, tip in others.items())
        for ref in holders
    )


def new_name_of(host: Host, ref: str) -> str | None:
    """The new name of a branch that was renamed."""
    search = ("--walk-reflogs", "--fixed-strings", f"--grep-reflog=Branch: renamed {ref} to ", "--format=%gD")
    found = host.git.attempt("log", "--no-show-signature", *search, "--branches", "--")
    return "refs/heads/" + found.splitlines()[0].rpartition("@{")[0].removeprefix("refs/heads/") if found else None


def has_been_at(host: Host, ref: str, commit: str) -> bool:
    return commit in (host.git.attempt("rev-list", "--walk-reflogs", ref, "--") or "").split()


def being_rebased(host: Host) -> str | None:
    """The branch that a rebase under way in this working tree will return to."""
    names = [path.read_bytes() for path in host.git_path("HEAD").parent.glob("rebase-*/head-name")]
    return os.fsdecode(names[0].strip()) if names else None


def worktree_of(host: Host, ref: str) -> Path | None:
    folder = None
    for field in host.git.fields("worktree", "list", "--porcelain", "-z"):
        if field.startswith("worktree "):
            folder = Path(field.removeprefix("worktree "))
        elif field == f"branch {ref}":
            return folder
    return None


def is_checked_out(host: Host, branch: str) -> bool:
    if worktree_of(host, f"refs/heads/{branch}"):
        return True
    # A branch in the middle of a rebase is listed as detached.
    rebases = [
        *host.common_folder.glob("rebase-*/head-name"),
        *host.common_folder.glob("worktrees/*/rebase-*/head-name"),
    ]
    return any(path.read_bytes().strip() == os.fsencode(f"refs/heads/{branch}") for path in rebases)


def delete_branch(host: Host, branch: str, present: str) -> None:
    host.git.run("update-ref", "-d", f"refs/heads/{branch}", present)


def drop_if_unreachable(host: Host, blobs: set[str]) -> None:
    """Free those of a destroyed lab's blobs that `git prune` would free, and nothing of the user's."""
    if blobs:
        unreachable = {row.split()[0] for row in host.git.text("prune", "--dry-run", "--expire=now").splitlines()}
        for oid in blobs & unreachable:
            with suppress(FileNotFoundError):
                (host.common_folder / "objects" / oid[:2] / oid[2:]).unlink()
