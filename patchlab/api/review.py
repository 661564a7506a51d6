"""A lab's work at one revision, to be read a file at a time and then applied as it was read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from patchlab.api import views
from patchlab.api.applying import hunk_view
from patchlab.errors import PatchlabError, UsageError
from patchlab.evidence import report_store
from patchlab.evidence.report import RepositoryTrees, Summary
from patchlab.labs.activity import unrecorded_workspace
from patchlab.labs.apply.options import ApplyOptions
from patchlab.labs.apply.selection import offered_ranges
from patchlab.labs.history import entries_of, make_checkpoint
from patchlab.labs.lab import Lab as StoredLab
from patchlab.labs.review import TreeRange, fetch_current, latest_results, results_with, status, workspace_path
from patchlab.labs.revisions import trees_at
from patchlab.records.lab import Repository
from patchlab.records.storage import cache_key
from patchlab.workspace.hazards import may_run_on_host
from patchlab.workspace.hunks import changed_files, hunks_by_file
from patchlab.workspace.patches import line_counts
from patchlab.workspace.store import Change, is_file

if TYPE_CHECKING:
    from patchlab.api.lab import Lab

MOST_FILES = 10_000


class ReviewedFile(views.View, frozen=True):
    number: int  # Its place in the review's `files`.
    repository: str
    path: str
    workspace_path: str
    status: str  # added, modified, deleted or renamed
    renamed_from: str | None
    lines: tuple[int, int] | None  # Added and removed. None if it is binary.
    may_run_on_host: bool


@dataclass(frozen=True)
class Review:
    """It stays as it is while the lab goes on."""

    lab: "Lab"
    revision: int
    since: int | None
    token: str  # The same for as long as a review of these revisions would show the same.
    files: list[ReviewedFile]
    evidence: Summary | None  # Of the latest verification of this very work.
    can_undo: bool  # Whether the lab has an apply to take back.
    _changes: list[tuple[Repository, Change]]

    def hunks(self, numbers: Sequence[int]) -> list[list[views.Hunk]]:
        """Those of each of these files."""
        with self.lab._open() as lab:
            found = hunks_by_file(lab.store, [(self._changes[n][1], self.files[n].renamed_from) for n in numbers])
        return [[hunk_view(self._changes[n][0], one) for one in own] for n, own in zip(numbers, found, strict=True)]

    def content(self, number: int, side: Literal["old", "new"], most: int) -> bytes | None:
        """One side of a file. None if that is no regular file, or has more than `most` bytes."""
        change = self._changes[number][1]
        entry = change.old if side == "old" else change.new
        if not entry or not is_file(entry):
            return None
        with self.lab._open() as lab:
            content = lab.store.read_start(entry.oid, most + 1)
        return None if content[most:] else content

    def is_outdated(self) -> bool:
        """Whether the lab's files have changed since the revision, as far as is known without asking its sandbox."""
        with self.lab._open() as lab:
            return trees_at(lab, self.revision) != results_with(lab, unrecorded_workspace(lab))

    def apply(self, hunks: Collection[str] | None = None, **keywords: Any) -> views.ApplyResult:
        """Apply this work to all of the lab's repositories, or only some hunks. The keywords are `Lab.apply`'s."""
        if self.since is not None:
            raise UsageError("These are only the changes between two revisions.", "Apply a review of the whole work.")
        with self.lab._open() as lab:
            if _token(_ranges(lab, self.revision, None)) != self.token:
                raise review_changed()
        return self.lab.apply(all=True, revision=self.revision, hunks=None if hunks is None else [*hunks], **keywords)


def review_changed() -> PatchlabError:
    return PatchlabError(
        "review_changed",
        "The unapplied work is no longer what was shown, because of an apply, an undo or a sync.",
        "Look at it again.",
    )


def review_of(handle: "Lab", lab: StoredLab, revision: int | None, since: int | None) -> Review:
    revision = _present_revision(lab) if revision is None else revision
    ranges, files, changes = _ranges(lab, revision, since), list[ReviewedFile](), []
    for part in (one for one in ranges if one.old != one.new):
        found = changed_files(lab.store, part.old, part.new)
        if len(files) + len(found) > MOST_FILES:
            raise PatchlabError(
                "too_many_files",
                f"A review shows up to {MOST_FILES:,} files, and this work changes more.",
                f"Use `patchlab diff {lab.id}`, and `patchlab patch {lab.id} --path GLOB`.",
            )
        counts = line_counts(lab.store, part.old, part.new)
        for change, source in found:
            file = ReviewedFile(
                number=len(files),
                repository=part.repository.root,
                path=change.path,
                workspace_path=workspace_path(part.repository, change.path),
                status="renamed" if source else status(change),
                renamed_from=source,
                lines=counts.get(change.path),
                may_run_on_host=bool(change.new) and may_run_on_host(change.path),
            )
            files.append(file)
            changes.append((part.repository, change))
    trees = [RepositoryTrees(one.repository.root, one.old, one.new) for one in ranges]
    evidence = report_store.latest_for(report_store.summaries(lab.context), lab.id, trees)
    return Review(handle, revision, since, _token(ranges), files, evidence, bool(lab.record.applied), changes)


def _present_revision(lab: StoredLab) -> int:
    fetch_current(lab)
    last = len(entries_of(lab)) - 1
    return last if trees_at(lab, last) == latest_results(lab) else make_checkpoint(lab, "Opened for review")


def _ranges(lab: StoredLab, revision: int, since: int | None) -> list[TreeRange]:
    if since is None:
        return offered_ranges(lab, lab.repositories, {}, ApplyOptions(revision=revision))
    old, new = trees_at(lab, since), trees_at(lab, revision)
    return [TreeRange(one, old[one.root], new[one.root]) for one in lab.repositories]


def _token(ranges: Sequence[TreeRange]) -> str:
    return cache_key(ascii([(one.repository.root, one.old, one.new) for one in ranges]))
