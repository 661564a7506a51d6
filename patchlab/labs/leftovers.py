"""Naming and saving what a sandbox held that cannot go on a branch."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from patchlab.records.lab import Leftover, OnlyCopy, Repository, SandboxRecord
from patchlab.sandbox.archives import safe_name, save_file, saved_name
from patchlab.sandbox.collector import Result
from patchlab.sandbox.not_work import CACHE_MARKS, PROGRAM_STATE, PROJECT_FILES, is_build_output
from patchlab.workspace.fan_out import OUTSIDE, REJECTED
from patchlab.workspace.layout import owner
from patchlab.workspace.paths import ancestors, below
from patchlab.workspace.store import SUBMODULE, Change, Store

IGNORED = "ignored"
DEPENDENCIES = "dependencies or a cache"
AT_HOME = "outside the workspace"
IN_GIT_FOLDER = "in a .git folder"
UNMERGED = "a stash or another branch in the tool's git"
WORKTREE = "a worktree of the tool's git"
UNREACHABLE = "a folder that cannot be opened, as when its path is too long"
UNSTORABLE = "an empty folder, a pipe or a socket, which git cannot hold"

MAX_LISTED = 500
_SHARED_FOLDERS = {".config", ".local", ".local/share", ".local/bin", "context"}


def shown_name(path: str) -> str:
    """How a path relative to the sandbox's home is shown to the user."""
    return below(path, "workspace") or f"~/{path}"


def save_refused(store: Store, refused: Sequence[tuple[Change, str]], folder: Path) -> set[str]:
    """Returns the paths that were saved. A link is saved as a file that holds its target."""
    files = {change.path: change.new for change, _ in refused if change.new and change.new.mode != SUBMODULE}
    contents = zip(files.items(), store.contents([entry.oid for entry in files.values()]), strict=True)
    return {path for (path, entry), data in contents if save_file(folder, safe_name(path), data, int(entry.mode, 8))}


def describe_leftovers(
    store: Store, result: Result, repositories: Sequence[Repository], sandbox: SandboxRecord, saved: Path
) -> list[Leftover]:
    """What the sandbox left out of its tree. Work comes first."""
    changes, is_work = store.changes(sandbox.baseline, result.tree), _work_test(store, result, repositories, saved)
    in_git, files = [*_in_git(result, sandbox)], [*_files(result, repositories, is_work)]
    unreachable = [Leftover(path, UNREACHABLE, False, "sandbox") for path in result.paths("unreachable")]
    # A folder that ignores itself from within is listed by its entries.
    caches = {path.rpartition("/")[0] for path in result.paths("ignored") if path.endswith(CACHE_MARKS)} - {""}
    ignored = caches | {path for path in result.paths("ignored") if caches.isdisjoint(ancestors(path))}
    emptied = {folder for change in changes if not change.new for folder in ancestors(change.path)}
    odd = [
        Leftover(path, UNSTORABLE, False)
        for path in result.paths("odd")
        if path not in emptied and ignored.isdisjoint([path, *ancestors(path)]) and not path.endswith("/.git")
    ]
    explained = [*sandbox.guests, *(one.path for one in (*in_git, *files)), *(one.path for one in changes)]
    ignored -= {*result.paths("installed"), *(folder for path in explained for folder in (path, *ancestors(path)))}
    named = [*in_git, *files, *unreachable, *(Leftover(path, DEPENDENCIES, False) for path in sorted(ignored)), *odd]
    # The limit never drops a kept entry, since only listed entries are restored.
    kept = [one for one in named if one.only_copy or one.saved]
    return [*kept, *(one for one in named if not (one.only_copy or one.saved))][: max(len(kept), MAX_LISTED)]


def _in_git(result: Result, sandbox: SandboxRecord) -> Iterator[Leftover]:
    rows = [[*row.split(" ", 3), "", "", ""] for row in result.notes.get("git", "").split("\n")]
    stashes = sum(kind == "stash" for kind, *_ in rows)
    for kind, commit, name, folder, *_ in rows:
        saved = "patch" in result.has and commit != "-"
        place: OnlyCopy | None = "archive" if "git" in result.has and commit != "-" else "sandbox"
        place = None if commit in result.word("redundant").split() else place
        if kind == "stash":
            stashes -= 1
            yield Leftover(f"stash@{{{stashes}}}" if stashes else "stash", UNMERGED, saved, place)
        elif kind in ("branch", "ref"):
            yield Leftover(name.removeprefix("refs/").removeprefix("heads/"), UNMERGED, saved, place)
        elif kind == "detached":
            yield Leftover(f"detached-{commit[:8]}", UNMERGED, saved, place)
        elif kind.endswith("worktree"):
            path = shown_name(inside) if (inside := below(folder, sandbox.home)) else folder
            yield Leftover(path, WORKTREE, saved, place if kind == "worktree" else None)


def _files(result: Result, repositories: Sequence[Repository], is_work: Callable[[str], bool]) -> Iterator[Leftover]:
    roots = {f"workspace/{path}": IN_GIT_FOLDER for path in result.paths("odd") if path.endswith("/.git")}
    roots |= {f"workspace/{p}": IGNORED if owner(repositories, p) else OUTSIDE for p in result.paths("ignored")}
    roots |= {f"workspace/{path}": REJECTED for path in result.paths("rejected")}
    groups = defaultdict(list)
    for path in result.files:
        if found := _root_of(path, roots):
            groups[found].append(path)
    if len(groups) > MAX_LISTED:  # Each top folder then stands for all that it holds.
        singles, groups = groups, defaultdict(list)
        for (root, reason), paths in singles.items():
            groups["/".join(root.split("/")[:2]), reason] += paths
    for (root, reason), paths in sorted(groups.items()):
        work = [*filter(is_work, paths)]
        place: OnlyCopy | None = None if not work else "archive" if result.archived.issuperset(work) else "sandbox"
        name = paths[0] if reason == AT_HOME and len(paths) == 1 else root
        yield Leftover(shown_name(name), reason, result.saved.issuperset(paths), place)


def _root_of(path: str, roots: dict[str, str]) -> tuple[str, str] | None:
    """The file or folder under whose name a file is listed, and why it is on no branch. None if it is on one."""
    downwards = [*reversed([*ancestors(path)]), path]
    if below(path, "workspace/.git"):
        return downwards[2], IN_GIT_FOLDER
    if below(path, "workspace"):
        return next(((one, roots[one]) for one in downwards if one in roots), None)
    return next((one for one in downwards if one not in _SHARED_FOLDERS), path), AT_HOME


def _work_test(store: Store, result: Result, repositories: Sequence[Repository], saved: Path) -> Callable[[str], bool]:
    """A test for whether a file may be work, given its path relative to the home."""
    tops = {mount.at for one in repositories for mount in one.mounts}

    @functools.cache
    def project_files(folder: str) -> list[str] | None:
        found = [*filter(PROJECT_FILES.fullmatch, store.entries(store.subtree(result.tree, folder)))]
        return found if found or folder in tops else None

    def is_work(path: str) -> bool:
        installed = path in result.links and path.startswith(".local/bin/")
        if installed or PROGRAM_STATE.fullmatch(path) or is_build_output(path, project_files):
            return False
        try:
            with (saved / saved_name(path)).open("rb") as file:
                return file.read(4) != b"\x7fELF"  # A compiled program can have any name.
        except (OSError, ValueError):
            return True

    return is_work


def is_worth_naming(leftover: Leftover) -> bool:
    """Nobody needs to be told of a shell's history, or of pytest's cache."""
    is_cache = leftover.reason == DEPENDENCIES and leftover.path.rstrip("_").endswith("cache")
    return bool(leftover.only_copy) or not (is_cache or leftover.reason in (AT_HOME, IN_GIT_FOLDER))
