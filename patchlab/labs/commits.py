"""Turning a workspace tree into a commit and a patch in each repository, and moving the branches."""

import logging
from collections.abc import Sequence

from patchlab.errors import PatchlabError
from patchlab.records import catalogue
from patchlab.records.lab import Contribution, Lab, Repository, Session
from patchlab.records.storage import replacing
from patchlab.workspace import branches
from patchlab.workspace.fan_out import NORMALISED, Division, stored_result
from patchlab.workspace.host import open_host
from patchlab.workspace.patches import write_patch
from patchlab.workspace.snapshot import workspace_path
from patchlab.workspace.store import Change, Store, as_edits

log = logging.getLogger(__name__)

_SUBJECT_LENGTH = 72


def commit_shares(store: Store, lab: Lab, session: Session, division: Division) -> list[tuple[Change, str]]:
    """Update the lab's record, without saving it. Returns the changes that left no trace in a commit."""
    session.fallback_patches = {}
    undone = []
    for repository in lab.repositories:
        if share := division.shares.get(repository.root):
            try:
                traceless = _commit(store, lab, session, repository, share)
                undone += [(c._replace(path=workspace_path(c.path, repository.mounts)), NORMALISED) for c in traceless]
            except PatchlabError as error:
                if error.code == "disk_full":
                    raise
                raw = store.edit(repository.raw, as_edits(share))
                patch = _write_patch(store, lab, session, repository, repository.raw, raw, ".fallback.patch")
                session.fallback_patches[repository.root] = patch
                log.warning("No commit could be made in %s. %s", repository.root, error.message)
    return undone


def _commit(store: Store, lab: Lab, session: Session, repository: Repository, share: Sequence[Change]) -> list[Change]:
    host = open_host(repository.root)
    before, after = repository.result, stored_result(store, host, repository, share)
    raw = store.edit(repository.raw, as_edits(share))
    if after != before:
        branches.deliver(store, host, before, after)
        trailers = f"Patchlab-Lab: {lab.id}\nPatchlab-Session: {session.number}"
        tip = branches.commit(host, after, [repository.tip], f"{message_for(lab, [session])}\n\n{trailers}")
        patch = _write_patch(store, lab, session, repository, before, after, ".patch")
        session.contributions[repository.root] = Contribution(before, after, raw, tip, patch)
        repository.result, repository.tip = after, tip
        repository.unapplied.append(session.number)
    repository.raw = raw
    committed = {change.path for change in store.changes(before, after)}
    return [change for change in share if change.path not in committed]


def _write_patch(
    store: Store, lab: Lab, session: Session, repository: Repository, old: str, new: str, suffix: str
) -> str:
    name = f"{lab.repositories.index(repository) + 1}-{repository.root.rpartition('/')[2][:100]}{suffix}"
    path = lab.session_folder(session.number) / name
    with replacing(path) as file:
        write_patch(store, old, new, file)
    return str(path.relative_to(lab.folder))


def message_for(lab: Lab, sessions: Sequence[Session]) -> str:
    """A subject from the tool's own commits or the prompt, and the rest of both as the body."""
    subjects = [_printable(subject) for session in sessions for subject in session.subjects.values()]
    prompts = [_printable(text) for text in dict.fromkeys(one.prompt.strip() for one in sessions if one.prompt)]
    tool = sessions[-1].tool if sessions else lab.options.tool
    candidates = [
        *(subjects if len(subjects) == 1 else []),
        *prompts,
        *subjects,
        f"Work from {tool} in lab {lab.id}",
    ]
    subject = next(text for text in candidates if text.strip()).strip().split("\n")[0]
    if len(subject) > _SUBJECT_LENGTH:
        subject = subject[: _SUBJECT_LENGTH - 3].rstrip() + "..."
    listed = "\n".join(f"* {one}" for one in subjects) if len(subjects) > 1 or subjects != [subject] else ""
    body = [listed, *(prompt[:2000] for prompt in prompts if prompt != subject)]
    return "\n\n".join([subject, *filter(None, body)])


def _printable(text: str) -> str:
    """`git log` would pass terminal codes on."""
    return "".join(one if one.isprintable() or one in "\n\t" else " " for one in text.replace("\r\n", "\n"))


def publish(lab: Lab, *, quietly: bool = False) -> None:
    """Move each branch to its recorded tip. One that cannot move now is tried again by later commands."""
    moved = False
    for repository in lab.repositories:
        if repository.published == repository.tip:
            continue
        try:
            host = open_host(repository.root)
            branches.pin(host, lab.id, repository.tip)
            obstacle = branches.advance(host, lab.branch, repository.tip)
        except PatchlabError as error:
            obstacle = error.message
        if obstacle is None:
            repository.published, moved = repository.tip, True
        elif not quietly:
            log.warning(
                "%s was not moved in %s: %s. The work is in commit %s, and `patchlab apply` still works.",
                lab.branch,
                repository.root,
                obstacle.rstrip("."),
                repository.tip[:12],
            )
    if moved:
        catalogue.save(lab)
