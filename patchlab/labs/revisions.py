"""Using a lab's revisions: the work up to one, going back to one, and forking at one."""

import os
from dataclasses import dataclass

from msgspec import structs

from patchlab.errors import PatchlabError, name_some
from patchlab.labs.cleanup.destroy import discard
from patchlab.labs.commits import commit_changes, update_branches
from patchlab.labs.create import fork
from patchlab.labs.extract import (
    extract,
    fetch_large_leftovers,
    record_fetched,
    require_no_pending_work,
    stop_and_extract,
)
from patchlab.labs.history import checkpoint_entry, entries_of, find_entry
from patchlab.labs.lab import Lab
from patchlab.labs.revision_trees import revision_trees
from patchlab.records import revisions, runs
from patchlab.records.lab import PendingSync, SandboxRecord
from patchlab.records.revisions import Entry
from patchlab.workspace.fan_out import split_changes
from patchlab.workspace.layout import compose
from patchlab.workspace.paths import collides_with
from patchlab.workspace.store import Change, as_edits


@dataclass(frozen=True)
class Rewind:
    previous: int  # The revision that has the files as they were before.
    revision: int  # The same, if nothing had to change.
    changed: list[str]
    conflicts: dict[str, list[str]]


def trees_at(lab: Lab, revision: int) -> dict[str, str]:
    """For each repository, its present base with the work up to a revision. It takes no lock."""
    entries, trees = entries_of(lab), {}
    entry = find_entry(lab, entries, revision)
    for repository in lab.repositories:
        if _has_had_work(lab, repository.root, entry):
            with revision_trees(lab, repository, entry) as found:
                trees[repository.root] = found.on_base(entries[:revision], entries[revision + 1 :])
    return {one.root: trees.get(one.root, one.result) for one in lab.repositories}


def fork_at(lab: Lab, name: str | None, revision: int) -> Lab:
    find_entry(lab, entries_of(lab), revision)
    forked = fork(lab, name)
    try:
        rewind(forked, revision)
    except BaseException:
        discard(forked)
        raise
    return forked


def rewind(lab: Lab, revision: int) -> Rewind:
    """Record the present work, and then a further change that takes the files back."""
    runs.require_finished(lab.context, lab.id)
    with lab.editing():
        if lab.is_session_locked() and not lab.is_running():
            raise PatchlabError("lab_busy", f"Lab {lab.id} is starting or stopping.", "Try again in a moment.")
        entry = find_entry(lab, entries_of(lab), revision)
        extract(lab)
        require_no_pending_work(lab)
        previous = _present_revision(lab)
        changes, conflicts = _changes_back_to(lab, entry)
        if not changes:
            return Rewind(previous, previous, [], {})
        for one in lab.repositories:  # `apply` refuses these while they have both versions.
            one.conflicts = sorted({*one.conflicts, *conflicts.get(one.root, ())})
        if lab.sandbox and _can_be_changed(lab):
            _rewind_sandbox(lab, lab.sandbox, revision, changes)
        else:
            _rewind_record(lab, revision, changes)
        for root, paths in conflicts.items():
            lab.context.warn(
                "merge_conflicts",
                f"The host's later changes in {root} conflict with revision {revision}, so the lab has both versions "
                f"of {name_some(paths, 50)}.",
            )
        require_no_pending_work(lab)
        return Rewind(previous, _present_revision(lab), [change.path for change in changes], conflicts)


def _has_had_work(lab: Lab, root: str, entry: Entry) -> bool:
    return root in entry.files or bool(lab.contributions_to(root))


def _present_revision(lab: Lab) -> int:
    """A revision that has the recorded work. If the latest has other files, one is added."""
    entries = entries_of(lab)
    if entries[-1].files or entries[-1].kind == "commit":
        entries.append(structs.replace(checkpoint_entry(lab, entries, None), subject="Before a rewind"))
    revisions.save(lab.folder, entries)
    return len(entries) - 1


def _changes_back_to(lab: Lab, entry: Entry) -> tuple[list[Change], dict[str, list[str]]]:
    """In workspace paths. Files that no revision can hold are left as they are."""
    store, wanted, conflicts = lab.store, [], dict[str, list[str]]()
    for repository in lab.repositories:
        raw = repository.raw
        if repository.mounts and _has_had_work(lab, repository.root, entry):
            with revision_trees(lab, repository, entry) as found:
                merged = found.working_files()
            raw = merged.tree
            conflicts |= {repository.root: merged.conflicts} if merged.conflicts else {}
        wanted.append(structs.replace(repository, raw=raw))
    recorded = compose(store, lab.repositories)
    changes = store.changes(recorded, compose(store, wanted))
    is_unrecorded = collides_with(set(store.changed_paths(recorded, lab.sandbox.fetched) if lab.sandbox else ()))
    if staying := [change.path for change in changes if is_unrecorded(change.path)]:
        lab.context.warn(
            "not_rewound",
            f"These stay as they are, since no revision can hold what they have now: {name_some(staying)}",
        )
    return [change for change in changes if not is_unrecorded(change.path)], conflicts


def _can_be_changed(lab: Lab) -> bool:
    """Nothing returns from a planner's or a reviewer's sandbox."""
    state = lab.open_sandbox().state()
    return bool(state and state.started) and not lab.sessions[-1].is_read_only


def _rewind_sandbox(lab: Lab, record: SandboxRecord, revision: int, changes: list[Change]) -> None:
    """A stopped sandbox is started for this. If the command is killed, the next one finds out how far it got."""
    sandbox, was_stopped = lab.open_sandbox(), not record.live
    tree = lab.store.edit(record.fetched, as_edits(changes))
    try:
        if was_stopped:
            lab.mark_sandbox("attached", launched=False)
            sandbox.restart_idle()
        lab.begin_sync(pending := PendingSync(os.urandom(8).hex(), tree, record.rules, [], revision))
        try:
            sandbox.sync(pending)
        except PatchlabError as error:
            if error.code != "sync_failed":
                raise
            raise PatchlabError(
                "rewind_failed",
                "The sandbox was not rewound; the tool may have changed one of the files just now.",
                f"Try again, or first run `patchlab stop {lab.id}`.",
                details=error.details,
            ) from error
        lab.note_fetched(tree, pending.token)
        record_fetched(lab)
    finally:
        if was_stopped:
            stop_and_extract(lab)


def _rewind_record(lab: Lab, revision: int, changes: list[Change]) -> None:
    if lab.sandbox:
        stop_and_extract(lab)
        fetch_large_leftovers(lab)
        lab.open_sandbox().remove()
        lab.forget_sandbox()
    store = lab.store
    split = split_changes(store, lab.repositories, store.edit(compose(store, lab.repositories), as_edits(changes)))
    for change, reason in split.refused:
        lab.context.warn("not_rewound", f"{change.path} stays as it is: {reason}.")
    session = lab.add_rewind_session(revision)
    commit_changes(lab, session, split)
    if session.fallback_patches:
        lab.reload()
        raise PatchlabError(
            "rewind_failed", f"Lab {lab.id} was not rewound.", "Put right the cause that is named above."
        )
    lab.finish_rewind()
    update_branches(lab)
