"""Looking at a lab's work without changing a branch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from msgspec import Struct

from patchlab.errors import PatchlabError, UsageError
from patchlab.labs.base_branch import conversion_host
from patchlab.labs.extract import checkpoint
from patchlab.labs.lab import Lab
from patchlab.records.lab import Repository, Session
from patchlab.workspace import patches
from patchlab.workspace.fan_out import split_changes, stored_result
from patchlab.workspace.host import find_host, open_host
from patchlab.workspace.layout import family
from patchlab.workspace.paths import below, join
from patchlab.workspace.store import Change


@dataclass(frozen=True)
class TreeRange:
    repository: Repository
    old: str
    new: str


class FileChange(Struct, frozen=True):
    repository: str
    path: str
    workspace_path: str
    status: str  # added, modified or deleted
    lines: tuple[int, int] | None = None  # Added and removed, if counted and not binary.


def fetch_current(lab: Lab) -> None:
    """Fetch the files of its running sandbox, if it has one."""
    with lab.editing():
        if lab.sandbox and lab.sandbox.state != "closed":
            checkpoint(lab)


def work_ranges(lab: Lab, session: int | None = None) -> list[TreeRange]:
    """One session's work in each repository, or all that is unapplied, extracted or not."""
    if session is not None:
        done = find_session(lab, session).contributions
        return [
            TreeRange(one, done[one.root].before, done[one.root].after) for one in lab.repositories if one.root in done
        ]
    store, sandbox = lab.store, lab.sandbox
    results = {one.root: one.result for one in lab.repositories}
    if sandbox and sandbox.has_unrecorded_work:
        by_root = split_changes(store, lab.repositories, sandbox.fetched).by_root
        for one in lab.repositories:
            if one.root in by_root:
                with conversion_host(store, one) as host:
                    results[one.root] = stored_result(store, host, one, by_root[one.root])
    return [TreeRange(one, one.base, results[one.root]) for one in lab.repositories if one.base != results[one.root]]


def file_changes(lab: Lab, chosen: Sequence[TreeRange], *, count_lines: bool = False) -> list[FileChange]:
    store = lab.store
    found = []
    for part in chosen:
        counts = patches.line_counts(store, part.old, part.new) if count_lines else {}
        for change in store.changes(part.old, part.new):
            inside = [join(m.at, rest) for m in part.repository.mounts if (rest := below(change.path, m.prefix))]
            path = inside[0] if inside else change.path
            found.append(FileChange(part.repository.root, change.path, path, status(change), counts.get(change.path)))
    return found


def status(change: Change) -> str:
    return "added" if change.old is None else "deleted" if change.new is None else "modified"


def write_patches(lab: Lab, chosen: Sequence[TreeRange], top: Repository | None, file: IO[bytes]) -> int:
    """Write each repository's patch, with its submodules' in it. Returns how many patches that made."""
    store = lab.store
    written = 0
    changed = {part.repository.root for part in chosen}
    if not top and sum(any(m.root in changed for m in family(lab.repositories, one.root)) for one in lab.top_level) > 1:
        file.write(patches.MULTI_REPOSITORY)
    for one in [top] if top else lab.top_level:
        members = {member.root for member in family(lab.repositories, one.root)}
        parts = [part for part in chosen if part.repository.root in members]
        if parts and not top and len(lab.top_level) > 1:
            file.write(patches.header(one.root))
        for part in parts:
            patches.write_patch(store, part.old, part.new, file, below(part.repository.root, one.root) or "")
        written += bool(parts)
    return written


def branch_state(lab: Lab, repository: Repository) -> str:
    """`current` if the branch is at the lab's latest commit, else `differs`, `deleted` or `repository_missing`."""
    try:
        present = open_host(lab.context, repository.root).resolve(f"refs/heads/{lab.branch}")
    except PatchlabError:
        return "repository_missing"
    return "current" if present == repository.tip else "differs" if present else "deleted"


def find_session(lab: Lab, number: int) -> Session:
    if not 1 <= number <= len(lab.sessions):
        raise PatchlabError(
            "unknown_session",
            f"Lab {lab.id} has no session {number}; its last is {len(lab.sessions)}.",
            f"`patchlab inspect {lab.id}` shows the sessions.",
        )
    return lab.sessions[number - 1]


def find_repository(lab: Lab, path: Path) -> Repository:
    """The lab's repository that holds a path, or that is mounted under that name."""
    place = (lab.context.working_folder / path).resolve()
    host = find_host(lab.context, place)
    by_root = [one for one in lab.repositories if Path(one.root) == (host.root if host else place)]
    by_mount = [one for one in lab.repositories if any(mount.at == str(path) for mount in one.mounts)]
    if found := by_root or by_mount:
        return found[0]
    roots = ", ".join(one.root for one in lab.top_level)
    raise UsageError(f"{path} is not one of lab {lab.id}'s repositories.", f"They are: {roots}.")
