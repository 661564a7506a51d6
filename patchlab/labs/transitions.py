"""Carrying out an apply, or taking one back. A journal makes either safe to kill and to repeat."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs

from patchlab.errors import PatchlabError
from patchlab.labs.refresh import store_of
from patchlab.records import catalogue
from patchlab.records.lab import Lab, Transition
from patchlab.workspace.branches import has_identity
from patchlab.workspace.checkout import outstanding, write_files
from patchlab.workspace.git import joined
from patchlab.workspace.host import Host, open_host
from patchlab.workspace.store import EMPTY_TREE, IDENTITY, Store


def carry_out(lab: Lab, transitions: Sequence[Transition]) -> None:
    """Change every repository, or none."""
    lab.applying = list(transitions)
    _check(lab, lab.applying)
    catalogue.save(lab)
    try:
        finish(lab)
    except (PatchlabError, OSError):
        with suppress(PatchlabError, OSError):  # If this fails too, the journal stays for the next command.
            take_back(lab)
        raise


def finish(lab: Lab) -> None:
    _perform(lab, lab.applying)
    lab.applied.append(lab.applying)
    lab.applying = []
    catalogue.save(lab)


def take_back(lab: Lab) -> list[Transition]:
    """Reverse the interrupted apply if there is one, else the latest."""
    transitions = lab.applying or lab.applied[-1]
    backwards = [structs.replace(one, before=one.after, after=one.before) for one in reversed(transitions)]
    if not lab.applying:
        _check(lab, backwards)
        lab.applying = lab.applied.pop()
        catalogue.save(lab)
    _perform(lab, backwards)
    lab.applying = []
    for repository in lab.repositories:  # Sessions may have been added since.
        if undone := [one for one in transitions if one.root == repository.root]:
            repository.unapplied = sorted({*repository.unapplied, *undone[0].before.unapplied})
            if repository.exported_as == undone[0].after.head != undone[0].before.head:
                repository.exported = repository.exported_as = None
    catalogue.save(lab)
    return transitions


def _check(lab: Lab, transitions: Sequence[Transition]) -> None:
    store = store_of(lab)
    for one in transitions:
        host = open_host(one.root)
        outstanding(host.root, store.changes(one.before.files, one.after.files))
        heads = (one.before.head, one.after.head)
        if heads[0] != heads[1] and (host.head_ref() != one.ref or host.head() not in heads):
            raise PatchlabError(
                "branch_moved",
                f"{one.ref.removeprefix('refs/heads/')} in {one.root} has moved on, or is no longer checked out.",
                f"Return it to commit {(heads[0] or heads[1] or '')[:12]}, or use `git revert`.",
            )


def _perform(lab: Lab, transitions: Sequence[Transition]) -> None:
    store = store_of(lab)
    _check(lab, transitions)
    for one in transitions:
        host = open_host(one.root)
        write_files(store, host.root, store.changes(one.before.files, one.after.files))
        if one.before.head != one.after.head:
            _stage(store, host, one.before.head or EMPTY_TREE, one.after.head or EMPTY_TREE)
            _move_head(host, one, lab.id)
    for one in transitions:
        repository = next(found for found in lab.repositories if found.root == one.root)
        applied = set(one.before.unapplied) - set(one.after.unapplied)
        repository.base, repository.branch = one.after.base, one.after.branch
        repository.unapplied = [number for number in repository.unapplied if number not in applied]


def _stage(store: Store, host: Host, old: str, new: str) -> None:
    """Make the index agree with the new commit at the paths that differ from the old, and nowhere else."""
    differing = set(host.git.fields("diff-index", "--cached", "-z", "--name-only", new))
    changes = sorted((c for c in store.changes(old, new) if c.path in differing), key=lambda c: c.new is not None)
    if changes:
        rows = (f"{c.new.mode} {c.new.oid}\t{c.path}" if c.new else f"0 {'0' * 40}\t{c.path}" for c in changes)
        host.git.run("update-index", "-z", "--replace", "--index-info", stdin=joined(rows))
        host.git.call("update-index", "-q", "--ignore-submodules", "--refresh")


def _move_head(host: Host, transition: Transition, lab_id: str) -> None:
    old, new = transition.before.head, transition.after.head
    if host.head() != new:
        change = ["HEAD", new, old or ""] if new else ["-d", transition.ref, old or ""]
        git = host.git if has_identity(host) else host.git.using(**IDENTITY)
        git.run("update-ref", "-m", f"patchlab: lab {lab_id}", *change)
