"""Numbering a lab's revisions, and adding checkpoints to them."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import structs

from patchlab.errors import PatchlabError
from patchlab.labs.extract import checkpoint
from patchlab.labs.lab import Lab
from patchlab.records import revisions
from patchlab.records.lab import Session, Step
from patchlab.records.revisions import Entry, Files
from patchlab.workspace.fan_out import split_changes
from patchlab.workspace.store import as_edits


def entries_of(lab: Lab) -> list[Entry]:
    """The saved revisions, then those that sessions have added since. Their order is the same until they are saved."""
    saved = revisions.load(lab.folder) or [Entry("start", 0, lab.record.created)]
    known = {(one.kind, one.session, one.origin) for one in saved}
    found = (entry for session in lab.sessions for entry in _entries_for(session))
    return saved + [one for one in found if (one.kind, one.session, one.origin) not in known]


def _entries_for(session: Session) -> Iterator[Entry]:
    created = session.ended or session.started
    origins = {step.origin for done in session.contributions.values() for step in done.steps}
    if session.rewound_to is not None:
        if session.is_recorded:
            yield Entry("rewind", session.number, session.started)
    elif session.contributions or (session.ended and session.ending != "extracted"):
        yield from (Entry("commit", session.number, created, one) for one in session.subjects if one in origins)
        yield Entry("session", session.number, created)


def find_entry(lab: Lab, entries: Sequence[Entry], revision: int) -> Entry:
    if type(revision) is not int or not 0 <= revision < len(entries):
        raise PatchlabError(
            "unknown_revision",
            f"Lab {lab.id} has no revision {revision!r}; its last is {len(entries) - 1}.",
            f"`patchlab history {lab.id}` shows the revisions.",
        )
    return entries[revision]


def without_rewound(steps: Iterable[tuple[Session, Step]]) -> list[tuple[Session, Step]]:
    """One repository's steps, without those that a rewind has taken back exactly, and without that rewind."""
    kept: list[tuple[Session, Step]] = []
    leading_to: dict[str, list[tuple[Session, Step]]] = {}
    for session, step in steps:
        leading_to[step.before] = kept
        is_exact = session.rewound_to is not None and step.after in leading_to
        kept = leading_to[step.after] if is_exact else [*kept, (session, step)]
    return kept


def make_checkpoint(lab: Lab, subject: str) -> int:
    with lab.editing():
        if lab.sandbox and lab.sandbox.state != "closed":
            checkpoint(lab)
        entries, sandbox = entries_of(lab), lab.sandbox
        entry = checkpoint_entry(lab, entries, sandbox.fetched if sandbox and sandbox.has_unrecorded_work else None)
        entry.subject = subject
        revisions.save(lab.folder, [*entries, entry])
    return len(entries)


def checkpoint_entry(lab: Lab, entries: Sequence[Entry], workspace: str | None) -> Entry:
    """A checkpoint of the files in a workspace tree that may reach a branch. Without a tree, of the recorded work."""
    store, earlier = lab.store, latest_files(lab, entries)
    entry = Entry("checkpoint", _open_session(lab), merges=_merge_count(lab))
    if workspace is None:
        return entry
    # Only what has changed since the last checkpoint needs checking.
    checked = [
        structs.replace(one, raw=earlier[one.root].edited) if one.root in earlier else one for one in lab.repositories
    ]
    by_root = split_changes(store, checked, workspace).by_root
    for one, last in zip(lab.repositories, checked, strict=True):
        edited = store.edit(last.raw, as_edits(by_root.get(one.root, [])))
        if edited != one.raw:
            entry.files[one.root] = Files(one.result, one.raw, edited)
        if edited != last.raw:
            store.keep(one.raw, [edited])
    return entry


def latest_files(lab: Lab, entries: Sequence[Entry]) -> dict[str, Files]:
    """The unrecorded work of the latest revision, if that is a checkpoint and nothing was recorded or merged since."""
    last = entries[-1]
    if (last.session, last.merges) != (_open_session(lab), _merge_count(lab)):
        return {}
    found = ((one, last.files.get(one.root)) for one in lab.repositories)
    return {one.root: files for one, files in found if files and files.raw == one.raw}


def allowance(lab: Lab, entries: Sequence[Entry]) -> int:
    """The bytes that automatic checkpoints may still add to the lab. 0 once either limit is reached."""
    settings = lab.context.configuration.checkpoints
    if sum(one.automatic for one in entries) >= settings.most:
        return 0
    return max(0, int(settings.bytes.value) - sum(one.size for one in entries))


def _open_session(lab: Lab) -> int:
    return len(lab.sessions) + (not lab.sessions or lab.sessions[-1].is_recorded)


def _merge_count(lab: Lab) -> int:
    return sum(len(session.merges) for session in lab.sessions)


def orphaned_checkpoint(lab: Lab) -> int | None:
    """The last checkpoint of a container that went missing, if it has later edits than were recorded."""
    for session in (one for one in reversed(lab.sessions) if one.ending == "missing"):
        entries = revisions.load(lab.folder)
        recorded = {done.raw for one in lab.sessions[session.number - 1 :] for done in one.contributions.values()}
        own = [place for place, one in enumerate(entries) if one.kind == "checkpoint" and one.session == session.number]
        is_pending = own and all(one.rewound_to != own[-1] for one in lab.sessions)
        if is_pending and not recorded >= {files.edited for files in entries[own[-1]].files.values()}:
            return own[-1]
    return None
