"""Applying a lab's work, and undoing that."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from patchlab.api import views
from patchlab.api.keywords import Keywords
from patchlab.errors import UsageError
from patchlab.labs.apply.apply import apply, hunks, undo
from patchlab.labs.apply.options import ApplyOptions, RepositoryApply
from patchlab.labs.lab import Lab
from patchlab.labs.review import status, workspace_path
from patchlab.records.lab import Repository
from patchlab.workspace.hunks import Hunk
from patchlab.workspace.patches import find_renames


def apply_lab(lab: Lab, given: Keywords) -> views.ApplyResult:
    given.refuse_together(["all"], ["repository"])
    given.refuse_together(["no_commit"], ["branch", "message", "squash"])
    given.refuse_together(["branch"], ["conflicts"])
    chosen = None if given["hunks"] is None else frozenset(given.many("hunks", str))
    if chosen is not None and not chosen:
        raise UsageError("No hunk was chosen.", "Pass at least one id. To apply all of the work, leave out `hunks`.")
    options = replace(
        _part(given),
        hunks=chosen,
        squash=given["squash"] or bool(chosen),
        message=given["message"],
        branch=given["branch"],
        no_commit=given["no_commit"],
        markers=given["conflicts"],
        verified=given["require_verified"],
        keep_markers=given["keep_markers"],
    )
    done = apply(lab, options, given.one("repository", Path), everywhere=given["all"], dry_run=given["dry_run"])
    return _result(lab, done, given, undone=False)


def hunks_of(lab: Lab, given: Keywords) -> list[views.Hunk]:
    return [hunk_view(*one) for one in hunks(lab, _part(given), given.one("repository", Path))]


def hunk_view(repository: Repository, hunk: Hunk) -> views.Hunk:
    return views.Hunk(
        id=hunk.id_in(repository.root),
        repository=repository.root,
        path=hunk.change.path,
        workspace_path=workspace_path(repository, hunk.change.path),
        kind=hunk.kind,
        renamed_from=hunk.renamed_from,
        old_mode=hunk.change.old.mode if hunk.change.old else None,
        new_mode=hunk.change.new.mode if hunk.change.new else None,
        text=None if hunk.text is None else hunk.text.decode(errors="surrogateescape"),
    )


def _part(given: Keywords) -> ApplyOptions:
    given.refuse_together(["session"], ["revision"])
    return ApplyOptions(session=given["session"], revision=given["revision"], paths=given.many("path", str))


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
            renames=find_renames(lab.store, one.changes),
            commit_count=len(one.steps or one.commits),
            branch=given["branch"] or (one.transition.ref.removeprefix("refs/heads/") if one.transition else "HEAD"),
            parent=parents[one.root],
            refused=one.outcome == "conflict" and not one.transition,
        )
        for one in done
    }
    return views.ApplyResult(lab.id, given["dry_run"], undone, repositories, can_undo=bool(lab.record.applied))
