"""A sandbox's unrecorded work as steps: the tool's commits, and then what it left uncommitted."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec import structs

from patchlab.errors import PatchlabError
from patchlab.labs.lab import Lab
from patchlab.labs.messages import clean_commits
from patchlab.records.lab import SandboxRecord
from patchlab.workspace.fan_out import SplitChanges, split_changes
from patchlab.workspace.layout import compose, owner
from patchlab.workspace.store import as_edits
from patchlab.workspace.tool_commits import Replayed, ToolCommit, check_commits, parse_commits, replay


@dataclass(frozen=True)
class PendingStep:
    split: SplitChanges
    commit: ToolCommit | None = None
    claims: dict[str, list[str]] = field(default_factory=dict)  # By root. `Step` explains them.
    follows_commits: bool = False


def new_commits(lab: Lab, listing: str) -> list[ToolCommit]:
    known = {commit for session in lab.sessions for commit in session.subjects}
    return clean_commits(lab, [one for one in parse_commits(listing) if one.id not in known])


def pending_steps(lab: Lab, sandbox: SandboxRecord, commits: list[ToolCommit]) -> list[PendingStep]:
    """Each is checked as any tree is. The last leads to the files as they stand, whatever the others did."""
    if commits:
        try:
            return [*_steps(lab, sandbox, _replayed(lab, sandbox, commits))]
        except PatchlabError as error:
            if error.code not in ("git", "bad_result", "return_limit"):
                raise
            message = "The tool's commits are damaged or too large, so its work comes back as one commit."
            lab.context.warn("commits_unusable", message)
    return [*_steps(lab, sandbox, [])]


def _replayed(lab: Lab, sandbox: SandboxRecord, commits: list[ToolCommit]) -> list[Replayed]:
    check_commits(lab.store, commits, sandbox.baseline, lab.context.configuration.return_limits)
    return [*replay(lab.store, commits, compose(lab.store, lab.repositories), sandbox.fetched, sandbox.guests)]


def _steps(lab: Lab, sandbox: SandboxRecord, replayed: list[Replayed]) -> Iterator[PendingStep]:
    store, repositories = lab.store, [structs.replace(one) for one in lab.repositories]
    unclaimed = _recorded_as_uncommitted(lab) if replayed else set()
    for one in replayed:
        split, claims = split_changes(store, repositories, one.tree), dict[str, list[str]]()
        for repository in repositories:
            repository.raw = store.edit(repository.raw, as_edits(split.by_root.get(repository.root, ())))
        owned = {(found[0].root, found[1]) for path in one.paths if (found := owner(repositories, path))}
        for root, path in sorted(owned & unclaimed):
            claims.setdefault(root, []).append(path)
        unclaimed -= owned
        yield PendingStep(split, one.commit, claims)
    yield PendingStep(split_changes(store, repositories, sandbox.fetched))


def _recorded_as_uncommitted(lab: Lab) -> set[tuple[str, str]]:
    """The roots and paths of work that was recorded while the tool ran, before it had committed it."""
    found: set[tuple[str, str]] = set()
    for repository in lab.repositories:
        for session in (lab.sessions[number - 1] for number in repository.unapplied):
            for step in session.contributions[repository.root].all_steps:
                found -= {(repository.root, path) for path in step.claims}
                is_midway = session.ended is None or session.ending == "extracted"
                if is_midway and not step.origin and session.rewound_to is None:
                    found |= {(repository.root, path) for path in lab.store.changed_paths(step.before, step.after)}
    return found
