"""Carrying out an apply, or taking one back. A journal makes either safe to kill and to repeat."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import structs

from patchlab.errors import PatchlabError
from patchlab.labs.lab import Lab
from patchlab.records.lab import Transition
from patchlab.workspace.branches import has_identity
from patchlab.workspace.checkout import unwritten, write_files
from patchlab.workspace.git import joined
from patchlab.workspace.host import Host, open_host
from patchlab.workspace.store import IDENTITY, Store


def apply_journal(lab: Lab, journal: Sequence[Transition]) -> None:
    """Change every repository, or none."""
    _check(lab, journal)
    lab.begin_apply(journal)
    try:
        finish_journal(lab)
    except (PatchlabError, OSError):
        with suppress(PatchlabError, OSError):  # If this fails too, the journal stays for the next command.
            undo_journal(lab)
        raise


def finish_journal(lab: Lab) -> None:
    _perform(lab, lab.record.applying)
    lab.finish_apply()


def undo_journal(lab: Lab) -> None:
    """Reverse the interrupted apply if there is one, else the latest."""
    journal = lab.record.applying or lab.record.applied[-1]
    backwards = [structs.replace(one, before=one.after, after=one.before) for one in reversed(journal)]
    if not lab.record.applying:
        _check(lab, backwards)
        lab.begin_undo()
    _perform(lab, backwards)
    lab.finish_undo(backwards)


def _check(lab: Lab, transitions: Sequence[Transition]) -> None:
    for one in transitions:
        host = open_host(lab.context, one.root)
        unwritten(host.root, lab.store.changes(one.before.files, one.after.files))
        heads = (one.before.head, one.after.head)
        if heads[0] != heads[1] and (host.head_ref() != one.ref or host.head() not in heads):
            raise PatchlabError(
                "branch_moved",
                f"{one.ref.removeprefix('refs/heads/')} in {one.root} has moved on, or is no longer checked out.",
                f"Return it to commit {(heads[0] or heads[1] or '')[:12]}, or use `git revert`.",
            )


def _perform(lab: Lab, transitions: Sequence[Transition]) -> None:
    store = lab.store
    _check(lab, transitions)
    for one in transitions:
        host = open_host(lab.context, one.root)
        write_files(store, host.root, store.changes(one.before.files, one.after.files))
        if one.before.head != one.after.head:
            _stage(store, host, one.before.head or store.empty_tree, one.after.head or store.empty_tree)
            _move_head(host, one, lab.id)


def _stage(store: Store, host: Host, old: str, new: str) -> None:
    """Make the index agree with the new commit at the paths that differ from the old, and nowhere else."""
    differing = set(host.git.fields("diff-index", "--cached", "-z", "--name-only", new))
    changes = sorted((c for c in store.changes(old, new) if c.path in differing), key=lambda c: c.new is not None)
    if changes:
        rows = (f"{c.new.mode} {c.new.oid}\t{c.path}" if c.new else f"0 {'0' * len(new)}\t{c.path}" for c in changes)
        host.git.run("update-index", "-z", "--replace", "--index-info", stdin=joined(rows))
        host.git.call("update-index", "-q", "--ignore-submodules", "--refresh")


def _move_head(host: Host, transition: Transition, lab_id: str) -> None:
    old, new = transition.before.head, transition.after.head
    if host.head() != new:
        change = ["HEAD", new, old or ""] if new else ["-d", transition.ref, old or ""]
        git = host.git if has_identity(host) else host.git.using(**IDENTITY)
        git.run("update-ref", "-m", f"patchlab: lab {lab_id}", *change)
