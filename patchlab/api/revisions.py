"""A lab's revisions: listing them, adding one, and going back to one."""

from patchlab.api.views import View
from patchlab.errors import UsageError
from patchlab.labs.lab import Lab
from patchlab.records import revisions
from patchlab.records.revisions import Entry, Kind

_SUBJECT_LENGTH = 200


class Revision(View, frozen=True):
    revision: int
    kind: Kind
    session: int  # 0 for the start.
    subject: str
    created: str
    automatic: bool  # Whether it is a checkpoint that nobody asked for.
    commits: dict[str, str]  # Its commit on the lab's branch, by repository root, where it made one.


class CheckpointResult(View, frozen=True):
    revision: int


class RewindResult(View, frozen=True):
    id: str  # The lab's.
    revision: int  # The revision that the lab is at now. It is `previous` if no file had to change.
    rewound_to: int
    previous: int  # A rewind to this revision undoes it.
    changed: list[str]  # Paths in the workspace.
    conflicts: dict[str, list[str]]  # By repository root.


def history_of(lab: Lab) -> list[Revision]:
    """Oldest first."""
    from patchlab.labs.history import allowance, entries_of

    with lab.editing_if_free() as free:  # A resume may hold the lock for as long as an image takes to build.
        if (entries := entries_of(lab)) != revisions.load(lab.folder) and free:
            revisions.save(lab.folder, entries)
    if any(one.automatic for one in entries) and not allowance(lab, entries):
        lab.context.warn(
            "checkpoint_limit",
            f"Lab {lab.id} gets no more automatic checkpoints. `checkpoints` in configuration.yaml has the limits.",
        )
    return [_view(lab, number, entry) for number, entry in enumerate(entries)]


def checkpoint_lab(lab: Lab, message: str | None) -> CheckpointResult:
    from patchlab.labs.history import make_checkpoint

    if message is not None and not (
        isinstance(message, str) and 0 < len(message.strip()) <= _SUBJECT_LENGTH and message.isprintable()
    ):
        raise UsageError(f"A checkpoint's message is one line of up to {_SUBJECT_LENGTH} characters.", "Change it.")
    return CheckpointResult(make_checkpoint(lab, message.strip() if message else "Checkpoint"))


def rewind_lab(lab: Lab, revision: int) -> RewindResult:
    from patchlab.labs.revisions import rewind

    done = rewind(lab, revision)
    return RewindResult(lab.id, done.revision, revision, done.previous, done.changed, done.conflicts)


def _view(lab: Lab, number: int, entry: Entry) -> Revision:
    from patchlab.labs.messages import message_for

    subject, commits = "Start" if entry.kind == "start" else entry.subject, {}
    if entry.kind not in ("start", "checkpoint"):
        session = lab.sessions[entry.session - 1]
        done = session.contributions.items()
        if entry.origin:
            subject = session.subjects[entry.origin]
            commits = {root: step.commit for root, one in done for step in one.steps if step.origin == entry.origin}
        else:
            subject, commits = message_for(lab, [session]).partition("\n")[0], {root: one.commit for root, one in done}
        if session.rewound_to is not None:
            subject = f"Rewind to revision {session.rewound_to}"
    session_number = min(entry.session, len(lab.sessions))
    return Revision(number, entry.kind, session_number, subject, entry.created, entry.automatic, commits)
