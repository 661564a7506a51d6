"""Applying a lab's work to its hosts."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from patchlab.errors import PatchlabError, UsageError
from patchlab.labs.apply.committing import with_commits
from patchlab.labs.apply.journal import apply_journal, finish_journal, undo_journal
from patchlab.labs.apply.options import ApplyOptions, RepositoryApply
from patchlab.labs.apply.plan import plan_application
from patchlab.labs.apply.require_verified import require_verified
from patchlab.labs.apply.selection import offered_hunks, require_hunks
from patchlab.labs.extract import extract, record_fetched
from patchlab.labs.history import entries_of, find_entry
from patchlab.labs.lab import Lab
from patchlab.labs.review import find_repository, find_session, latest_results
from patchlab.records import runs
from patchlab.records.lab import Repository, Transition
from patchlab.workspace import branches
from patchlab.workspace.host import open_host
from patchlab.workspace.hunks import Hunk
from patchlab.workspace.layout import family


def apply(
    lab: Lab, options: ApplyOptions, repository: Path | None, *, everywhere: bool, dry_run: bool
) -> list[RepositoryApply]:
    """If any repository has a conflict, none is changed, unless markers were asked for."""
    runs.require_finished(lab.context, lab.id)
    with _locked(lab):
        if lab.record.applying and options.hunks is None:
            finished = [_describe(lab, one) for one in lab.record.applying]
            if not dry_run:
                finish_journal(lab)
                lab.context.info("apply_finished", "Finished the interrupted apply.")
            return finished
        record_latest(lab)
        chosen = _select(lab, repository, everywhere or options.hunks is not None)
        _require_known(lab, options)
        if options.hunks is not None:
            require_hunks(lab, chosen, options)
        planned = [plan_application(lab, one, options) for one in chosen]
        for warning in (warning for one in planned for warning in one.warnings):
            lab.context.warn("apply_warning", warning)
        pending = any(one.base != one.result for one in chosen) or any(one.changes for one in planned)
        if options.paths and pending and all(one.outcome == "nothing" and not one.tree for one in planned):
            raise PatchlabError(
                "no_match", "--path matches none of the unapplied files.", f"`patchlab diff {lab.id}` lists them."
            )
        if options.verified and pending:
            require_verified(lab, planned)
        if options.branch:
            _check_branch(lab, options.branch, planned)
        if any(one.outcome == "conflict" and not one.transition for one in planned):
            held = "another repository has a conflict"
            return [
                replace(one, changes=[])
                if one.outcome == "conflict"
                else RepositoryApply(one.root, "nothing", reason=held)
                for one in planned
            ]
        if dry_run:
            return planned
        planned = [with_commits(lab.store, one) for one in planned]
        if options.branch:
            _export(lab, options.branch, planned)
        elif journal := [one.transition for one in planned if one.transition]:
            apply_journal(lab, journal)
        _mark_exported(lab, planned)
        return planned


def hunks(lab: Lab, options: ApplyOptions, repository: Path | None) -> list[tuple[Repository, Hunk]]:
    _require_known(lab, options)
    return offered_hunks(lab, _select(lab, repository, True), latest_results(lab), options)


def undo(lab: Lab, repository: Path | None, *, dry_run: bool) -> list[RepositoryApply]:
    """Take back the lab's latest apply, or the latest to one repository, in every repository that it changed."""
    with _locked(lab):
        if repository and not lab.record.applying:
            roots = {one.root for one in _select(lab, repository, False)}
            _undo_next(lab, roots)
        if not lab.record.applying and not lab.record.applied:
            raise PatchlabError(
                "nothing_to_undo",
                f"Lab {lab.id} has no apply to undo since it was last resumed or synced.",
                "`git revert` takes back an older commit.",
            )
        undone = [_describe(lab, one) for one in lab.record.applying or lab.record.applied[-1]]
        if not dry_run:
            undo_journal(lab)
        return undone


def _require_known(lab: Lab, options: ApplyOptions) -> None:
    if options.session is not None:
        find_session(lab, options.session)
    if options.revision is not None:
        find_entry(lab, entries_of(lab), options.revision)


def _undo_next(lab: Lab, roots: set[str]) -> None:
    """Make the latest apply to these repositories the next one to be undone."""
    for journal in reversed(lab.record.applied):
        if part := [one for one in journal if one.root in roots]:
            journal[:] = [one for one in journal if one.root not in roots]
            lab.record.applied = [*filter(None, lab.record.applied), part]
            return
    lab.record.applied = []


@contextmanager
def _locked(lab: Lab) -> Iterator[None]:
    """Lock the lab, and keep other labs from being applied to its repositories."""
    with lab.editing(), ExitStack() as stack:
        for root in sorted(one.root for one in lab.repositories):
            name = hashlib.sha256(os.fsencode(root)).hexdigest()
            stack.enter_context(lab.context.lock(name, f"applying a lab to {root}"))
        yield


def record_latest(lab: Lab) -> None:
    if lab.sandbox and lab.sandbox.state != "closed":
        try:
            extract(lab)
        except PatchlabError as error:
            if error.code not in ("podman", "no_podman"):
                raise
            lab.context.warn("podman_unreachable", f"{error.message} Only the work that was fetched before is applied.")
    record_fetched(lab)


def _select(lab: Lab, path: Path | None, everywhere: bool) -> list[Repository]:
    if path:
        return family(lab.repositories, find_repository(lab, path).root)
    if len(lab.top_level) > 1 and not everywhere:
        raise UsageError(
            f"Lab {lab.id} spans several repositories: {', '.join(one.root for one in lab.top_level)}.",
            "Choose one with --repository PATH, or pass --all.",
        )
    return lab.repositories


def _describe(lab: Lab, transition: Transition) -> RepositoryApply:
    before, after = transition.before, transition.after
    changes = lab.store.changes(before.files, after.files)
    if after.head and before.head != after.head:
        return RepositoryApply(transition.root, "committed", changes, commits=[after.head])
    return RepositoryApply(transition.root, "working_tree" if changes else "nothing", changes)


def _check_branch(lab: Lab, name: str, planned: Sequence[RepositoryApply]) -> None:
    for host in (open_host(lab.context, one.root) for one in planned if one.steps):
        if host.git.attempt("check-ref-format", "--branch", name) != name:
            raise UsageError(f"'{name}' cannot be the name of a branch.", "Choose another --branch.")
        if host.resolve(f"refs/heads/{name}"):
            raise PatchlabError(
                "branch_exists", f"{host.root} already has a branch '{name}'.", "Choose another --branch."
            )


def _export(lab: Lab, name: str, planned: Sequence[RepositoryApply]) -> None:
    with ExitStack() as rollback:
        for one in (one for one in planned if one.commits):
            host = open_host(lab.context, one.root)
            if obstacle := branches.advance(host, name, one.commits[-1]):
                raise PatchlabError(
                    "git", f"'{name}' could not be made in {one.root}: {obstacle}", "Choose another --branch."
                )
            rollback.callback(branches.delete_branch, host, name, one.commits[-1])
        rollback.pop_all()


def _mark_exported(lab: Lab, planned: Sequence[RepositoryApply]) -> None:
    if heads := {one.root: one.transition.after.head for one in planned if one.exports and one.transition}:
        lab.mark_exported(heads)
