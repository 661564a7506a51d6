"""Dividing the work that is applied into commits."""

from collections.abc import Sequence

from patchlab.labs.apply.options import ApplyOptions
from patchlab.labs.lab import Lab
from patchlab.labs.messages import message_for
from patchlab.records.lab import Repository, Session
from patchlab.workspace.markers import newly_marked
from patchlab.workspace.merge import merge
from patchlab.workspace.private import Private
from patchlab.workspace.store import Change, as_edits


def commit_steps(
    lab: Lab, repository: Repository, private: Private, start: str, changes: Sequence[Change], options: ApplyOptions
) -> list[tuple[str, str]]:
    """A commit for each session. One that does not merge by itself, or that leaves markers, joins the next."""
    store = lab.store
    numbers = repository.unapplied if options.session is None else [options.session]
    sessions = [lab.sessions[number - 1] for number in numbers]
    head, touched = private.public, {change.path for change in changes}
    final = store.edit(head, as_edits(changes))
    steps, pending, reached = list[tuple[str, list[Session]]](), list[Session](), repository.base
    for session in [] if options.squash or options.message else sessions[:-1]:
        pending.append(session)
        done = session.contributions[repository.root]
        further = merge(store, done.before, reached, done.after)
        on_host = merge(store, repository.base, start, further.tree)
        marked = not options.keep_markers and newly_marked(store, store.changes(repository.base, further.tree))
        if not (further.conflicts or on_host.conflicts or marked):
            reached = further.tree
            so_far = [change for change in store.changes(start, on_host.tree) if change.path in touched]
            tree = store.edit(head, private.screen(so_far).edits)
            if tree != (steps[-1][0] if steps else head):
                steps.append((tree, pending))
            pending = []
    pending = pending + sessions[-1:] if steps else sessions
    if not steps or steps[-1][0] != final:
        steps.append((final, pending))
    return [(tree, options.message or message_for(lab, covered)) for tree, covered in steps]
