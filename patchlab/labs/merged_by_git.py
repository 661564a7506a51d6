"""The work that a host's branch has gained without `apply`: by a merge, a squash, a cherry-pick or a patch."""

import re
from collections.abc import Mapping
from contextlib import suppress

from msgspec import structs

from patchlab.labs.base_branch import is_reviewing, last_head
from patchlab.labs.lab import Lab
from patchlab.records.lab import Repository, Step, timestamp
from patchlab.workspace.git import GitError
from patchlab.workspace.host import Host
from patchlab.workspace.merge import merge
from patchlab.workspace.store import Change, Entry, Store, as_edits

Place = tuple[int, int]  # The numbers of a session and of a step in it.
Work = dict[Place, dict[str, Change]]  # And by path.


def with_merged_work(lab: Lab, repository: Repository, host: Host, ref: str) -> Repository:
    """The record as it would be if the work that `ref` has gained had been applied, even if since reverted."""
    store = lab.store
    if not repository.unapplied or (ref == "HEAD" and is_reviewing(lab, host)):
        return repository
    with suppress(GitError):  # A fresh or shallow clone may lack the older trees. All the work then stays unapplied.
        if messages := _new_commits(lab, repository, host, ref):
            done = _steps(lab, repository)
            work = {place: {c.path: c for c in store.changes(one.before, one.after)} for place, one in done.items()}
            missing = {place: dict(changes) for place, changes in work.items()}
            for commit, changes in store.changes_by(messages).items():
                for place in done.keys() & _steps_named(lab, messages[commit]):
                    # Some files on the lab's branch differ from the lab's own version.
                    withheld = store.changes(done[place].commit, done[place].after)
                    for path in as_edits(changes).keys() - as_edits(withheld).keys():
                        missing[place].pop(path, None)
                _remove_introduced(store, missing, changes)
            if missing != work:
                return _advanced(lab, repository, work, missing)
    return repository


def _new_commits(lab: Lab, repository: Repository, host: Host, ref: str) -> dict[str, str]:
    """The message of each commit that the lab has not seen, even before a rebase. Oldest first."""
    applies = lab.applies_to(repository.root)
    heads = [one.after.head for one in applies if one.before.base != one.after.base and one.after.head]
    seen = host.resolve(f"{heads[-1]}^{{commit}}") if heads else last_head(repository, host)
    # A fork is younger than its sessions.
    since = int(min(map(timestamp, [lab.record.created, *(one.started for one in lab.sessions)])))
    request = ("--no-merges", "--topo-order", "--reverse", f"--max-age={since}")
    part = ("--cherry-pick", "--right-only", f"{seen}...{ref}") if seen else (ref,)
    listed = host.git.text("rev-list", "--no-commit-header", "--format=%x00%H %at %B", *request, *part, "--")
    rows = (row.split(" ", 2) for row in listed.split("\0")[1:])
    return {commit: message for commit, written, message in rows if written.isdecimal() and int(written) >= since}


def _steps(lab: Lab, repository: Repository) -> dict[Place, Step]:
    return {
        (session, number): step
        for session in repository.unapplied
        for number, step in enumerate(lab.sessions[session - 1].contributions[repository.root].all_steps, 1)
    }


def _steps_named(lab: Lab, message: str) -> set[Place]:
    """Cherry-picks and squashes keep the trailers, so they are recognised even after a conflict."""
    trailers = rf"Patchlab-Lab: {lab.id}\s+Patchlab-Session: (\d{{1,9}})(?:\s+Patchlab-Step: (\d{{1,9}}))?"
    return {(int(session), int(step or 1)) for session, step in re.findall(trailers, message)}


def _remove_introduced(store: Store, missing: Work, changes: list[Change]) -> None:
    """Remove from `missing` what a commit introduces. It may combine several steps' changes to a file."""
    before, after = {change.path: change.old for change in changes}, as_edits(changes)
    starts = dict[str, Entry | None]()
    for place, own in missing.items():
        work_ranges = [
            own[path]._replace(old=starts.setdefault(path, own[path].old)) for path in own.keys() & after.keys()
        ]
        held = _already_in(store, work_ranges, after)
        for path in as_edits(held).keys() - as_edits(_already_in(store, held, before)).keys():
            del starts[path]
            for earlier in (one for one in missing if one <= place):
                missing[earlier].pop(path, None)


def _already_in(store: Store, changes: list[Change], files: Mapping[str, Entry | None]) -> list[Change]:
    """Those of the changes that these versions of their files already have."""
    held = [change for change in changes if files[change.path] == change.new]
    if unclear := [c for c in changes if c.old and c.new and files[c.path] not in (None, c.old, c.new)]:
        sides = ({c.path: c.old for c in unclear}, {c.path: files[c.path] for c in unclear}, as_edits(unclear))
        old, present, new = (store.edit(store.empty_tree, side) for side in sides)
        merged = merge(store, old, present, new)
        differing = {*merged.conflicts, *as_edits(store.changes(present, merged.tree))}
        held += [change for change in unclear if change.path not in differing]
    return held


def _advanced(lab: Lab, repository: Repository, work: Work, missing: Work) -> Repository:
    store = lab.store
    pending = {path for changes in missing.values() for path in changes}
    whole = {path for changes in work.values() for path in changes} - pending
    base = store.edit(
        repository.base, as_edits(c for c in store.changes(repository.base, repository.result) if c.path in whole)
    )
    for place, changes in work.items():
        if some := [changes[path] for path in (changes.keys() & pending) - missing[place].keys()]:
            before = _steps(lab, repository)[place].before
            merged = merge(store, before, base, store.edit(before, as_edits(some)))
            clean = [change for change in store.changes(base, merged.tree) if change.path not in merged.conflicts]
            base = store.edit(base, as_edits(clean))
    unapplied = sorted({place[0] for place, changes in missing.items() if changes and base != repository.result})
    return structs.replace(repository, base=base, unapplied=unapplied)
