"""Dividing the work that is applied into commits."""

import itertools
from collections.abc import Iterator, Sequence

from patchlab.labs.apply.options import ApplyOptions, PlannedCommit
from patchlab.labs.history import entries_of, without_rewound
from patchlab.labs.lab import Lab
from patchlab.labs.messages import message_for, uncommitted_message
from patchlab.records.lab import Repository, Session, Step
from patchlab.workspace.markers import newly_marked
from patchlab.workspace.merge import merge
from patchlab.workspace.private import Private
from patchlab.workspace.store import Change, Store, as_edits

Recorded = tuple[Session, Step]


def commit_steps(
    lab: Lab, repository: Repository, private: Private, start: str, changes: Sequence[Change], options: ApplyOptions
) -> list[PlannedCommit]:
    """A commit for each of the tool's, and for each session's uncommitted work. The last makes all of `changes`.

    A step that does not merge by itself, or that leaves markers, joins the next.
    """
    store, head = lab.store, private.public
    final, touched = store.edit(head, as_edits(changes)), {change.path for change in changes}
    recorded, is_whole = _chosen(lab, repository, options)
    sessions = [*{session.number: session for session, _ in recorded}.values()]
    if options.squash or options.message or not recorded:
        return [PlannedCommit(final, options.message or message_for(lab, sessions))]

    commits, pending, previous = list[PlannedCommit](), list[Recorded](), head
    for place, on_host in enumerate(_trees(store, repository, start, recorded[: -1 if is_whole else None], options)):
        pending.append(recorded[place])
        if on_host:
            so_far = [change for change in store.changes(start, on_host) if change.path in touched]
            tree = store.edit(head, private.screen(so_far).edits)
            tree = _without_claimed(store, previous, tree, [step for _, step in recorded[place:]])
            if tree != previous:
                commits.append(_described(lab, repository, tree, pending))
            pending, previous = [], tree
    if previous != final:
        last = _described(lab, repository, final, pending + recorded[-1:] * is_whole)
        commits.append(last if last.message else last._replace(message=uncommitted_message(lab, sessions[-1])))
    return commits


def _chosen(lab: Lab, repository: Repository, options: ApplyOptions) -> tuple[list[Recorded], bool]:
    """The steps to apply, and whether the work ends with the last of them."""
    numbers = repository.unapplied if options.session is None else [options.session]
    sessions = [lab.sessions[number - 1] for number in numbers]
    recorded = [(one, step) for one in sessions for step in one.contributions[repository.root].all_steps]
    if options.revision is None:
        return without_rewound(recorded), True
    entries = entries_of(lab)[: options.revision + 1]
    origins = {entry.origin for entry in entries if entry.origin}
    ended = {entry.session for entry in entries if entry.kind in ("session", "rewind")}
    if files := entries[-1].files.get(repository.root):
        own = [step for session, step in recorded if session.number == entries[-1].session]
        origins |= {step.origin for step in _steps_within(lab.store, own, files.edited) if step.origin}
    return without_rewound(one for one in recorded if one[1].origin in origins or one[0].number in ended), False


def _steps_within(store: Store, steps: Sequence[Step], checkpoint: str) -> Sequence[Step]:
    """A session's commits are recorded after its checkpoints, so only the files tell which had been made by then."""
    if reached := next((count for count, step in enumerate(steps, 1) if step.raw == checkpoint), None):
        return steps[:reached]

    def is_within(step: Step) -> bool:
        return {*store.changed_paths(step.before, step.after)}.isdisjoint(store.changed_paths(step.raw, checkpoint))

    return [*itertools.takewhile(is_within, steps)]


def _trees(
    store: Store, repository: Repository, start: str, recorded: Sequence[Recorded], options: ApplyOptions
) -> Iterator[str | None]:
    """The host's files after each step, or None where the step cannot stand alone."""
    reached, waiting = repository.base, list[Step]()
    for _, step in recorded:
        waiting = [*waiting, step] if waiting and waiting[-1].after == step.before else [step]
        further = merge(store, waiting[0].before, reached, step.after)
        on_host = merge(store, repository.base, start, further.tree)
        marked = not options.keep_markers and newly_marked(store, store.changes(repository.base, further.tree))
        if further.conflicts or on_host.conflicts or marked:
            yield None
        else:
            reached, waiting = further.tree, []
            yield on_host.tree


def _without_claimed(store: Store, previous: str, tree: str, steps: Sequence[Step]) -> str:
    """Work that was recorded before the tool had committed it waits for that commit. `tree` is the first step's."""
    if not (claimed := {path for step in steps[1:] for path in step.claims}):
        return tree
    if steps[0].origin:
        claimed.difference_update(steps[0].claims, store.changed_paths(steps[0].before, steps[0].after))
    return store.edit(tree, as_edits(change for change in store.changes(tree, previous) if change.path in claimed))


def _described(lab: Lab, repository: Repository, tree: str, covered: Sequence[Recorded]) -> PlannedCommit:
    """Its message is empty if it covers nothing."""
    if own := [step for _, step in covered if step.message]:
        authors = {step.author for step in own}
        message = "\n\n".join(dict.fromkeys(step.message or "" for step in own))
        return PlannedCommit(tree, message, authors.pop() if len(authors) == 1 else None)
    plain = [session for session, _ in covered if not session.contributions[repository.root].steps]
    if plain or not covered:
        return PlannedCommit(tree, message_for(lab, plain) if plain else "")
    return PlannedCommit(tree, uncommitted_message(lab, covered[-1][0]))
