"""Applying a lab's work, and undoing that."""

from collections.abc import Sequence
from pathlib import Path

from patchlab.api import views
from patchlab.api.keywords import Keywords
from patchlab.labs.apply.apply import apply, undo
from patchlab.labs.apply.options import ApplyOptions, RepositoryApply
from patchlab.labs.lab import Lab
from patchlab.labs.review import status


def apply_lab(lab: Lab, given: Keywords) -> views.ApplyResult:
    given.refuse_together(["all"], ["repository"])
    given.refuse_together(["no_commit"], ["branch", "message", "squash"])
    given.refuse_together(["branch"], ["conflicts"])
    options = ApplyOptions(
        session=given["session"],
        paths=given.many("path", str),
        squash=given["squash"],
        message=given["message"],
        branch=given["branch"],
        no_commit=given["no_commit"],
        markers=given["conflicts"],
        verified=given["require_verified"],
        keep_markers=given["keep_markers"],
    )
    done = apply(lab, options, given.one("repository", Path), everywhere=given["all"], dry_run=given["dry_run"])
    return _result(lab, done, given, undone=False)


def undo_lab(lab: Lab, given: Keywords) -> views.ApplyResult:
    return _result(lab, undo(lab, given.one("repository", Path), dry_run=given["dry_run"]), given, undone=True)


def _result(lab: Lab, done: Sequence[RepositoryApply], given: Keywords, *, undone: bool) -> views.ApplyResult:
    parents = {one.root: one.parent for one in lab.repositories}
    repositories = {
        one.root: views.AppliedRepository(
            outcome=one.outcome,
            reason=one.reason or None,
            commits=one.commits,
            files=[change.path for change in one.changes],
            conflicts=one.conflicts,
            statuses=[status(change) for change in one.changes],
            commit_count=len(one.steps or one.commits),
            branch=given["branch"] or (one.transition.ref.removeprefix("refs/heads/") if one.transition else "HEAD"),
            parent=parents[one.root],
            refused=one.outcome == "conflict" and not one.transition,
        )
        for one in done
    }
    return views.ApplyResult(lab.id, given["dry_run"], undone, repositories, can_undo=bool(lab.record.applied))
