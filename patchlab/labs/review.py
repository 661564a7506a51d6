"""Looking at a lab's work without changing a branch."""

from collections.abc import Callable, Sequence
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
from patchlab.workspace.paths import below, collides_with, join, matcher
from patchlab.workspace.store import Change, Store, as_edits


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
    renamed_from: str | None = None
    renamed_to: str | None = None


def fetch_current(lab: Lab) -> None:
    """Fetch the files of its running sandbox, if it has one."""
    with lab.editing():
        if lab.sandbox and lab.sandbox.state != "closed":
            checkpoint(lab)


def work_ranges(
    lab: Lab, session: int | None = None, *, revision: int | None = None, paths: Sequence[str] = ()
) -> list[TreeRange]:
    """One session's work in each repository, or what is unapplied: up to a revision, or all, extracted or not."""
    if session is not None:
        done = find_session(lab, session).contributions
        ranges = [
            TreeRange(one, done[one.root].before, done[one.root].after) for one in lab.repositories if one.root in done
        ]
    else:
        if revision is None:
            results = latest_results(lab)
        else:
            from patchlab.labs.revisions import trees_at

            results = trees_at(lab, revision)
        ranges = [TreeRange(one, one.base, results[one.root]) for one in lab.repositories]
    if paths:
        ranges = [_narrowed(lab.store, part, paths) for part in ranges]
    return [part for part in ranges if part.old != part.new]


def latest_results(lab: Lab) -> dict[str, str]:
    """Each repository's result, with the work that has been fetched and not yet recorded."""
    return results_with(lab, lab.sandbox.fetched if lab.sandbox and lab.sandbox.has_unrecorded_work else None)


def results_with(lab: Lab, workspace: str | None) -> dict[str, str]:
    """Each repository's result, with the work in a workspace tree."""
    store, results = lab.store, {one.root: one.result for one in lab.repositories}
    if workspace:
        by_root = split_changes(store, lab.repositories, workspace).by_root
        for one in lab.repositories:
            if one.root in by_root:
                with conversion_host(store, one) as host:
                    results[one.root] = stored_result(store, host, one, by_root[one.root])
    return results


def _narrowed(store: Store, part: TreeRange, globs: Sequence[str]) -> TreeRange:
    changes = changes_matching(store, part.old, part.new, path_matcher(part.repository, globs))
    return TreeRange(part.repository, part.old, store.edit(part.old, as_edits(changes)))


def path_matcher(repository: Repository, globs: Sequence[str]) -> Callable[[str], bool]:
    """A glob may name a file as its repository does, or as the workspace does."""
    matches = matcher(globs)
    return lambda path: matches(path) or matches(workspace_path(repository, path))


def changes_matching(store: Store, old: str, new: str, matches: Callable[[str], bool]) -> list[Change]:
    """With each goes the other side of its rename, and what it replaces where a file and a folder change places."""
    changes = store.changes(old, new)
    renames = patches.find_renames(store, changes)
    partners = renames | {source: path for path, source in renames.items()}
    chosen, more = set[str](), {change.path for change in changes if matches(change.path)}
    while more:
        chosen |= more | {partners[path] for path in more & partners.keys()}
        is_replaced = collides_with({change.path for change in changes if change.new and change.path in chosen})
        more = {change.path for change in changes if is_replaced(change.path)} - chosen
    return [change for change in changes if change.path in chosen]


def workspace_path(repository: Repository, path: str) -> str:
    return next((join(m.at, rest) for m in repository.mounts if (rest := below(path, m.prefix))), path)


def file_changes(lab: Lab, chosen: Sequence[TreeRange], *, count_lines: bool = False) -> list[FileChange]:
    """A rename is a deleted file and an added one, which name each other."""
    store = lab.store
    found = []
    for part in chosen:
        counts = patches.line_counts(store, part.old, part.new) if count_lines else {}
        changes = store.changes(part.old, part.new)
        sources = patches.find_renames(store, changes)
        destinations = {source: path for path, source in sources.items()}
        found += [
            FileChange(
                part.repository.root,
                change.path,
                workspace_path(part.repository, change.path),
                status(change),
                counts.get(change.path),
                sources.get(change.path),
                destinations.get(change.path),
            )
            for change in changes
        ]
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
