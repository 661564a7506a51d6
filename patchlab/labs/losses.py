"""What destroying a lab would lose. The hosts are asked, since they may have gained the work or dropped it."""

from patchlab.errors import PatchlabError, name_some
from patchlab.labs.leftovers import IGNORED
from patchlab.labs.refresh import store_of
from patchlab.labs.status import is_unapplied
from patchlab.records.lab import Lab, Repository
from patchlab.workspace import branches
from patchlab.workspace.checkout import undone
from patchlab.workspace.host import Host, open_host
from patchlab.workspace.merge import merge
from patchlab.workspace.snapshot import take_snapshot
from patchlab.workspace.store import Change, Entry


def losses_of(lab: Lab) -> dict[str, str]:
    """A warning for each repository in which something would be lost."""
    return {one.root: loss for one in lab.repositories if (loss := _loss(lab, one))}


def only_copies(lab: Lab) -> str | None:
    """A warning of the saved files that no branch could take. Those that the project ignores do not count."""
    paths = {one.path for session in lab.sessions for one in session.leftovers if one.saved and one.reason != IGNORED}
    return f"{lab.folder / 'sessions'} holds the only copies of {name_some(paths)}." if paths else None


def _loss(lab: Lab, repository: Repository) -> str | None:
    unrecorded = lab.sessions and repository.root in lab.sessions[-1].fallback_patches
    try:
        host = open_host(repository.root)
        if unrecorded:
            return f"Lab {lab.id} has work for {host.root} that could not be committed."
        if paths := _unapplied(lab, repository, host):
            return f"Lab {lab.id} has unapplied work in {host.root}: {name_some(paths)}."
        if paths := _dropped(lab, host):
            return f"Lab {lab.id} was applied to {host.root}, which no longer has its work on {name_some(paths)}."
    except PatchlabError as error:
        return f"Lab {lab.id} has unapplied work. {error.message}" if unrecorded or is_unapplied(repository) else None
    present = host.resolve(f"refs/heads/{lab.branch}")
    if present and not any(branches.is_ancestor(host, present, ref) for ref in (repository.tip, "HEAD")):
        return f"{lab.branch} in {host.root} holds commits of yours."
    return None


def _unapplied(lab: Lab, repository: Repository, host: Host) -> set[str]:
    exported = repository.exported == repository.result and branches.is_on_a_branch(host, repository.exported_as)
    if repository.base == repository.result or exported:
        return set()
    store = store_of(lab)
    touched = [change.path for change in store.changes(repository.base, repository.result)]
    if host.head_ref() == f"refs/heads/{lab.branch}":
        return set(touched)
    now = take_snapshot(store, host, repository.mounts, lab.options, also=touched).tree
    merged = merge(store, repository.base, now, repository.result)
    return {*merged.conflicts, *(change.path for change in store.changes(now, merged.tree))}


def _dropped(lab: Lab, host: Host) -> set[str]:
    """Files that are as they were before an apply whose commit, if it made one, is on no branch."""
    mine = [one for journal in lab.applied for one in journal if one.root == str(host.root)]
    first, last, at_risk = dict[str, Change](), dict[str, Entry | None](), set[str]()
    for one in mine:
        kept = one.after.head != one.before.head and branches.is_on_a_branch(host, one.after.head)
        for change in store_of(lab).changes(one.before.files, one.after.files):
            first.setdefault(change.path, change)
            last[change.path] = change.new
            at_risk |= set() if kept else {change.path}
    return undone(host.root, [first[path]._replace(new=last[path]) for path in at_risk])
