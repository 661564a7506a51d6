"""Applying a lab's work to its hosts."""

import hashlib
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from patchlab.errors import PatchlabError, UsageError
from patchlab.labs import transitions
from patchlab.labs.apply_plan import Application, Choices, plan_application, with_commits
from patchlab.labs.extract import extract, record_fetched
from patchlab.labs.proof import require_verified
from patchlab.labs.refresh import store_of
from patchlab.labs.review import find_repository, find_session
from patchlab.records import catalogue, runs
from patchlab.records.folders import state_subfolder
from patchlab.records.lab import Lab, Repository, Transition
from patchlab.records.locks import locked
from patchlab.workspace import branches
from patchlab.workspace.host import open_host
from patchlab.workspace.layout import family

log = logging.getLogger(__name__)


def apply(
    lab_id: str, choices: Choices, repository: Path | None, *, everywhere: bool, dry_run: bool
) -> list[Application]:
    """If any repository has a conflict, none is changed, unless markers were asked for."""
    runs.require_over(lab_id)
    with _exclusively(lab_id) as lab:
        if lab.applying:
            finished = [_describe(lab, one) for one in lab.applying]
            if not dry_run:
                transitions.finish(lab)
                log.info("Finished the interrupted apply.")
            return finished
        _record_latest(lab)
        chosen = _choose(lab, repository, everywhere)
        if choices.session is not None:
            find_session(lab, choices.session)
        planned = [plan_application(lab, one, choices) for one in chosen]
        for warning in (warning for one in planned for warning in one.warnings):
            log.warning("%s", warning)
        pending = any(one.base != one.result for one in chosen) or any(one.changes for one in planned)
        if choices.paths and pending and all(one.outcome == "nothing" and not one.tree for one in planned):
            raise PatchlabError(
                "no_match", "--path matches none of the unapplied files.", f"`patchlab diff {lab_id}` lists them."
            )
        if choices.verified and pending:
            require_verified(lab, planned)
        if choices.branch:
            _check_branch(choices.branch, planned)
        if any(one.outcome == "conflict" and not one.transition for one in planned):
            held = "another repository has a conflict"
            return [
                replace(one, changes=[]) if one.outcome == "conflict" else Application(one.root, "nothing", reason=held)
                for one in planned
            ]
        if dry_run:
            return planned
        planned = [with_commits(store_of(lab), one) for one in planned]
        if choices.branch:
            _export(choices.branch, planned)
        elif journal := [one.transition for one in planned if one.transition]:
            transitions.carry_out(lab, journal)
        _mark_exported(lab, planned)
        return planned


def undo(lab_id: str, repository: Path | None, *, dry_run: bool) -> list[Application]:
    """Take back the lab's latest apply, or the latest to one repository, in every repository that it changed."""
    with _exclusively(lab_id) as lab:
        if repository and not lab.applying:
            roots = {one.root for one in _choose(lab, repository, False)}
            _bring_to_top(lab, roots)
        if not lab.applying and not lab.applied:
            raise PatchlabError(
                "nothing_to_undo",
                f"Lab {lab_id} has no apply to undo since it was last resumed or synced.",
                "`git revert` takes back an older commit.",
            )
        undone = [_describe(lab, one) for one in lab.applying or lab.applied[-1]]
        if not dry_run:
            transitions.take_back(lab)
        return undone


def _bring_to_top(lab: Lab, roots: set[str]) -> None:
    """Make the part of the last apply that changed these repositories the next one to be undone."""
    for journal in reversed(lab.applied):
        if part := [one for one in journal if one.root in roots]:
            journal[:] = [one for one in journal if one.root not in roots]
            lab.applied = [*filter(None, lab.applied), part]
            return
    lab.applied = []


@contextmanager
def _exclusively(lab_id: str) -> Iterator[Lab]:
    """The lab, while no other lab can be applied to its repositories."""
    with catalogue.editing(lab_id) as lab, ExitStack() as stack:
        for root in sorted(one.root for one in lab.repositories):
            path = state_subfolder("locks") / hashlib.sha256(os.fsencode(root)).hexdigest()
            stack.enter_context(locked(path, holder=f"applying a lab to {root}"))
        yield lab


def _record_latest(lab: Lab) -> None:
    if lab.sandbox and lab.sandbox.state != "closed":
        try:
            extract(lab)
        except PatchlabError as error:
            if error.code not in ("podman", "no_podman"):
                raise
            log.warning("%s Only the work that was fetched before is applied.", error.message)
    record_fetched(lab)


def _choose(lab: Lab, path: Path | None, everywhere: bool) -> list[Repository]:
    if path:
        return family(lab.repositories, find_repository(lab, path).root)
    if len(lab.tops) > 1 and not everywhere:
        raise UsageError(
            f"Lab {lab.id} spans several repositories: {', '.join(one.root for one in lab.tops)}.",
            "Choose one with --repository PATH, or pass --all.",
        )
    return lab.repositories


def _describe(lab: Lab, transition: Transition) -> Application:
    before, after = transition.before, transition.after
    changes = store_of(lab).changes(before.files, after.files)
    if after.head and before.head != after.head:
        return Application(transition.root, "committed", changes, commits=[after.head])
    return Application(transition.root, "working_tree" if changes else "nothing", changes)


def _check_branch(name: str, planned: Sequence[Application]) -> None:
    for host in (open_host(one.root) for one in planned if one.steps):
        if host.git.attempt("check-ref-format", "--branch", name) != name:
            raise UsageError(f"'{name}' cannot be the name of a branch.", "Choose another --branch.")
        if host.resolve(f"refs/heads/{name}"):
            raise PatchlabError(
                "branch_exists", f"{host.root} already has a branch '{name}'.", "Choose another --branch."
            )


def _export(name: str, planned: Sequence[Application]) -> None:
    with ExitStack() as rollback:
        for one in (one for one in planned if one.commits):
            host = open_host(one.root)
            if obstacle := branches.advance(host, name, one.commits[-1]):
                raise PatchlabError(
                    "git", f"'{name}' could not be made in {one.root}: {obstacle}", "Choose another --branch."
                )
            rollback.callback(branches.delete_branch, host, name, one.commits[-1])
        rollback.pop_all()


def _mark_exported(lab: Lab, planned: Sequence[Application]) -> None:
    if heads := {one.root: one.transition.after.head for one in planned if one.exports and one.transition}:
        for repository in (one for one in lab.repositories if one.root in heads):
            repository.exported, repository.exported_as = repository.result, heads[repository.root]
        catalogue.save(lab)
