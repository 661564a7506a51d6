"""Which part of a lab's unapplied work an apply takes: a session, a revision, some paths or some hunks."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import structs

from patchlab.errors import PatchlabError, counted, name_some
from patchlab.labs.apply.options import ApplyOptions
from patchlab.labs.extract import require_no_unfinished_apply
from patchlab.labs.history import entries_of, find_entry
from patchlab.labs.lab import Lab
from patchlab.labs.merged_by_git import with_merged_work
from patchlab.labs.review import TreeRange, changes_matching, path_matcher
from patchlab.records.lab import Repository
from patchlab.workspace.host import open_host
from patchlab.workspace.hunks import Hunk, find_hunks, with_hunks
from patchlab.workspace.merge import merge
from patchlab.workspace.store import as_edits


def target_of(lab: Lab, repository: Repository, options: ApplyOptions) -> tuple[str, list[str]]:
    """The tree that the lab's base moves to, and the files in which the session builds on unapplied ones."""
    target, conflicts = _before_hunks(lab, repository, options)
    if options.hunks is not None and not conflicts:
        found = find_hunks(lab.store, repository.base, target)
        chosen = [hunk for hunk in found if hunk.id_in(repository.root) in options.hunks]
        target = with_hunks(lab.store, repository.base, chosen)
    return target, conflicts


def remaining_sessions(lab: Lab, repository: Repository, target: str, options: ApplyOptions) -> list[int]:
    """The sessions that still have unapplied work once the base is `target`."""
    if target == repository.result:
        return []
    if options.paths or options.hunks is not None:
        return list(repository.unapplied)
    if options.revision is not None:
        entry = find_entry(lab, entries_of(lab), options.revision)
        whole = entry.session - (entry.kind in ("commit", "checkpoint"))
        return [number for number in repository.unapplied if number > whole]
    return [number for number in repository.unapplied if number != options.session]


def without_later_sessions(lab: Lab, repository: Repository, options: ApplyOptions) -> Repository:
    """So that no commit gets its message from a session after the revision."""
    if options.revision is None:
        return repository
    last = find_entry(lab, entries_of(lab), options.revision).session
    return structs.replace(repository, unapplied=[number for number in repository.unapplied if number <= last])


def offered_hunks(
    lab: Lab, repositories: Sequence[Repository], results: Mapping[str, str], options: ApplyOptions
) -> list[tuple[Repository, Hunk]]:
    """What an apply with these options has to choose from, once each repository has its tree in `results`."""
    require_no_unfinished_apply(lab)
    ranges = offered_ranges(lab, repositories, results, options)
    return [(one.repository, hunk) for one in ranges for hunk in find_hunks(lab.store, one.old, one.new)]


def offered_ranges(
    lab: Lab, repositories: Sequence[Repository], results: Mapping[str, str], options: ApplyOptions
) -> list[TreeRange]:
    """The same, as two trees for each repository. Work that git has brought to the host is left out."""
    offered = []
    for recorded in repositories:
        is_open = recorded.unapplied and Path(recorded.root).is_dir()
        one = with_merged_work(lab, recorded, open_host(lab.context, recorded.root), "HEAD") if is_open else recorded
        takes_all = options.session is None and options.revision is None
        latest = structs.replace(one, result=results[one.root]) if takes_all else one
        target, conflicts = _before_hunks(lab, latest, options)
        if conflicts:
            raise PatchlabError(
                "session_builds_on_others",
                f"Session {options.session} builds on unapplied ones, in {name_some(conflicts)}.",
                "Apply those first, or leave out --session.",
            )
        offered.append(TreeRange(one, one.base, target))
    return offered


def require_hunks(lab: Lab, repositories: Sequence[Repository], options: ApplyOptions) -> None:
    results = {one.root: one.result for one in repositories}
    known = {hunk.id_in(one.root) for one, hunk in offered_hunks(lab, repositories, results, options)}
    if stale := set(options.hunks or ()) - known:
        raise PatchlabError(
            "hunks_changed",
            f"The unapplied work of lab {lab.id} lacks {counted(len(stale), 'chosen hunk')}, so nothing was applied.",
            "The work has changed, or part of it was applied meanwhile. Choose again.",
        )


def _before_hunks(lab: Lab, repository: Repository, options: ApplyOptions) -> tuple[str, list[str]]:
    store, target, conflicts = lab.store, repository.result, list[str]()
    if options.revision is not None:
        from patchlab.labs.revisions import trees_at

        # The base is further on than the recorded one if git has brought the host some of the work.
        as_merged = Lab(lab.context, lab.id, structs.replace(lab.record, repositories=[repository]))
        target = trees_at(as_merged, options.revision)[repository.root]
    elif options.session is not None and repository.unapplied != [options.session]:
        if options.session not in repository.unapplied:
            return repository.base, []
        done = lab.sessions[options.session - 1].contributions[repository.root]
        merged = merge(store, done.before, repository.base, done.after)
        target, conflicts = merged.tree, merged.conflicts
    if options.paths:
        matches = path_matcher(repository, options.paths)
        edits = as_edits(changes_matching(store, repository.base, target, matches))
        target, conflicts = store.edit(repository.base, edits), [p for p in conflicts if p in edits or matches(p)]
    return target, conflicts
