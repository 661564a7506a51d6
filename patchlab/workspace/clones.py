"""The clones behind sources that are URLs. Each is an ordinary repository, which gets its labs' branches and work."""

import hashlib
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.workspace.fetching import FETCH, run_remote, run_to_end, with_login
from patchlab.workspace.git import Git, GitError
from patchlab.workspace.git_urls import GitUrl
from patchlab.workspace.host import Host, open_host

REMOTE_BRANCHES = "refs/remotes/origin/"
_REMOTE_TAGS = "refs/patchlab/origin-tags"  # To tell the remote's tags from those that the user makes.
_STALE_LOCK_SECONDS = 60


def clone_folder(context: Context, url: GitUrl) -> Path:
    return context.state / "clones" / hashlib.sha256(os.fsencode(url.identity)).hexdigest()[:12] / url.name


def all_clones(context: Context) -> list[Path]:
    return sorted(path for path in context.state.glob("clones/*/*") if path.is_dir() and path.name[0] != ".")


def lock_file(context: Context, folder: Path) -> Path:
    """Its time says when the clone was last used."""
    return context.state_subfolder("locks") / f"clone-{folder.parent.name}"


def update_clone(context: Context, url: GitUrl) -> Host:
    """Clone it, or fetch what is new."""
    context.state_subfolder("clones")
    folder = clone_folder(context, url)
    with context.lock(lock := lock_file(context, folder), f"fetching {url.address}"):
        lock.touch()
        try:
            _fetch(context, url, folder) if (folder / ".git").exists() else _clone(context, url, folder)
        except GitError as error:
            if error.code != "git":
                raise
            offline = f" To go without fetching, give {folder} as the source." if folder.exists() else ""
            raise PatchlabError(
                "fetch_failed",
                f"{url.address} could not be fetched: {error.reason}",
                f"Check that `git ls-remote` works with it.{offline}",
            ) from error
    return open_host(context, str(folder))


def default_ref(host: Host) -> str:
    """The remote's default branch, or else the clone's own HEAD."""
    ref = host.git.attempt("symbolic-ref", "--quiet", f"{REMOTE_BRANCHES}HEAD")
    return ref if ref and host.resolve(ref) else "HEAD"


def as_local(host: Host, ref: str) -> str:
    """The clone's own branch of that name, if it is at the same commit."""
    local = f"refs/heads/{ref.removeprefix(REMOTE_BRANCHES)}"
    return local if ref.startswith(REMOTE_BRANCHES) and host.resolve(local) == host.resolve(ref) else ref


def holds_work(host: Host) -> bool:
    """Whether it has anything that its remote lacked at the last fetch."""
    theirs = ("--remotes=origin", f"--glob={_REMOTE_TAGS}")
    return bool(
        host.git.text("rev-list", "--max-count=1", "--all", "--not", *theirs)
        or host.git.text("status", "--porcelain", "--ignored", "--untracked-files=normal", "--ignore-submodules=none")
        or any(row[0] != "H" for row in host.git.fields("ls-files", "-z", "-v"))  # Edits that `status` would not show.
        or any((host.common_folder / name).exists() for name in ("worktrees", "modules"))
    )


def remove_clone(folder: Path) -> None:
    """Call it with the lock held. The rename makes it vanish at once."""
    folder.rename(folder.with_name(f".{os.urandom(4).hex()}"))
    remove_partial(folder.parent)


def remove_partial(place: Path) -> None:
    """What a killed command left half cloned or half removed."""
    for path in place.glob(".????????"):
        shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        place.rmdir()


def _clone(context: Context, url: GitUrl, folder: Path) -> None:
    context.info("cloning", f"Cloning {url.address}")
    remove_partial(folder.parent)
    folder.parent.mkdir(exist_ok=True)
    draft = folder.with_name(f".{os.urandom(4).hex()}")
    # Without a template the clone has no hooks, not even for the user's own commands there.
    plain = ("--quiet", "--template=", "--origin=origin", "--no-recurse-submodules")
    tags = f"--config=remote.origin.fetch=+refs/tags/*:{_REMOTE_TAGS}/*"
    try:
        git = with_login(Git.as_user(context, folder.parent), url)
        run_remote(context, git, "clone", *plain, tags, "--", url.address, str(draft))
        draft.rename(folder)
    finally:
        remove_partial(folder.parent)


def _fetch(context: Context, url: GitUrl, folder: Path) -> None:
    context.info("fetching", f"Fetching {url.address}")
    host = open_host(context, str(folder))
    for lock in (host.common_folder / REMOTE_BRANCHES).rglob("*.lock"):  # A killed fetch leaves these.
        with suppress(FileNotFoundError):
            if lock.stat().st_mtime < time.time() - _STALE_LOCK_SECONDS:
                lock.unlink()
    git = with_login(host.git, url)
    run_remote(context, git.using("fetch.pruneTags=false"), *FETCH, "--prune", "origin")
    with suppress(GitError):  # The default branch may have changed. An empty repository has none.
        run_remote(context, git, "remote", "set-head", "origin", "--auto")
    # If the checked-out branch cannot simply follow, it stays as it is, and labs start from the remote's.
    upstream = REMOTE_BRANCHES + host.head_ref().removeprefix("refs/heads/")
    if host.resolve(upstream) not in (None, host.head()) and not git.text("status", "--porcelain"):
        merging = git.using("submodule.recurse=false", "maintenance.auto=false")
        run_to_end(merging, "merge", "--quiet", "--ff-only", "--no-overwrite-ignore", upstream)
