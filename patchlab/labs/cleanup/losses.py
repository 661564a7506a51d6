"""What destroying a lab would lose. The hosts are asked, since they may have gained the work or dropped it."""

from msgspec import structs

from patchlab.errors import Loss, PatchlabError, name_some
from patchlab.labs import base_branch
from patchlab.labs.history import orphaned_checkpoint
from patchlab.labs.lab import Lab, all_labs
from patchlab.labs.merged_by_git import with_merged_work
from patchlab.labs.status import is_unapplied
from patchlab.records.lab import Repository
from patchlab.workspace import branches
from patchlab.workspace.ancestry import is_ancestor
from patchlab.workspace.checkout import undone
from patchlab.workspace.host import Host, open_host
from patchlab.workspace.merge import merge
from patchlab.workspace.snapshot import take_snapshot
from patchlab.workspace.store import Change, Entry, as_edits


def losses_of(lab: Lab) -> list[Loss]:
    """One for each repository in which something would be lost."""
    found = ((one, _loss(lab, one)) for one in lab.repositories)
    return [Loss("unapplied", lab.id, text, one.root, f"{one.result} {text}") for one, text in found if text]


def only_copy_losses(lab: Lab) -> list[Loss]:
    """For the tool's work that no branch holds, and that would go with the lab."""
    paths = {one.path for session in lab.sessions for one in session.leftovers if one.only_copy}
    messages = [
        f"Lab {lab.id} holds the only copies of {name_some(paths)}. `apply` does not bring these: `patchlab shell` "
        f"shows them as the tool left them, and what was saved is in {lab.folder / 'sessions'}."
    ] * bool(paths)
    if (revision := orphaned_checkpoint(lab)) is not None:
        messages.append(
            f"A container of lab {lab.id} was removed from outside, and only a checkpoint has its last edits. "
            f"`patchlab rewind {lab.id} {revision}` brings them back."
        )
    return [Loss("only_copy", lab.id, " ".join(messages), version=repr((sorted(paths), revision)))] if messages else []


def _loss(lab: Lab, repository: Repository) -> str | None:
    unrecorded = lab.sessions and repository.root in lab.sessions[-1].fallback_patches
    try:
        host = open_host(lab.context, repository.root)
        if unrecorded:
            return f"Lab {lab.id} has work for {host.root} that could not be committed."
        if paths := _unapplied(lab, repository, host):
            return f"Lab {lab.id} has unapplied work in {host.root}: {name_some(paths)}."
        if paths := _dropped(lab, repository, host) | _found_and_dropped(lab, repository, host):
            return f"Lab {lab.id} was applied to {host.root}, which no longer has its work on {name_some(paths)}."
    except PatchlabError as error:
        return f"Lab {lab.id} has unapplied work. {error.message}" if unrecorded or is_unapplied(repository) else None
    present = host.resolve(f"refs/heads/{lab.branch}")
    holders = filter(None, (repository.tip, repository.published, repository.branch, "HEAD"))
    if present and not any(is_ancestor(host, present, ref) for ref in holders):
        return f"{lab.branch} in {host.root} holds commits of yours."
    return None


def _unapplied(lab: Lab, repository: Repository, host: Host) -> set[str]:
    exported = repository.exported == repository.result and _is_on_a_branch(host, repository.exported_as)
    if (repository.base == repository.result and not repository.unapplied) or exported:
        return set()
    store = lab.store
    place = base_branch.locate(store, lab, repository, host)
    merged_record = with_merged_work(lab, repository, host, place.ref)
    touched = store.changed_paths(merged_record.base, merged_record.result)
    missing = set(touched)
    if not place.checked_out:
        missing = _missing_from(lab, merged_record, base_branch.files_at(store, lab, repository, host, place))
    # On a branch that never had the lab's starting point, a removal would look as if it had been applied.
    comparable = place.checked_out or base_branch.builds_on(store, host, base_branch.last_head(repository, host))
    if missing and comparable and not base_branch.is_reviewing(lab, host):
        now = take_snapshot(store, host, repository.mounts, lab.options, also=touched).tree
        found = _missing_from(
            lab, merged_record if place.checked_out else with_merged_work(lab, repository, host, "HEAD"), now
        )
        return found if place.checked_out or not found else missing
    return missing


def _missing_from(lab: Lab, repository: Repository, tree: str) -> set[str]:
    merged = merge(lab.store, repository.base, tree, repository.result)
    return {*merged.conflicts, *lab.store.changed_paths(tree, merged.tree)}


def _dropped(lab: Lab, repository: Repository, host: Host) -> set[str]:
    """Files that are as they were before an apply whose commit, if it made one, is on no branch."""
    store, applies = lab.store, lab.applies_to(repository.root)
    first, last, at_risk = dict[str, Change](), dict[str, Entry | None](), set[str]()
    for one in applies:
        kept = one.after.head != one.before.head and _is_on_a_branch(host, one.after.head)
        for change in store.changes(one.before.files, one.after.files):
            first.setdefault(change.path, change)
            last[change.path] = change.new
            at_risk |= set() if kept else {change.path}
    changes = [first[path]._replace(new=last[path]) for path in at_risk]
    if not changes or (place := base_branch.locate(store, lab, repository, host)).checked_out:
        return undone(host.root, changes)
    # The work has been committed on the lab's branch since, or carried along to this one, or else it is gone.
    since = store.changes(applies[0].before.head or store.empty_tree, host.resolve(place.ref) or store.empty_tree)
    carried = undone(host.root, [Change(path, new, old) for path, old, new in changes])
    return {path for path, old, new in changes if old != new} - carried - {change.path for change in since}


def _found_and_dropped(lab: Lab, repository: Repository, host: Host) -> set[str]:
    """Work that the host already had at an apply and has since lost, as after a reset of a merge."""
    store, applies = lab.store, lab.applies_to(repository.root)
    if not applies:
        return set()
    start = applies[0].before
    written = {path for one in applies for path in store.changed_paths(one.before.files, one.after.files)}
    if not (found := [c for c in store.changes(start.base, repository.base) if c.path not in written]):
        return set()
    tip = host.resolve(base_branch.locate(store, lab, repository, host).ref) or store.empty_tree
    present = store.lookup(tip, as_edits(found))
    result = store.edit(start.base, as_edits(change for change in found if present.get(change.path) == change.old))
    earlier = structs.replace(repository, base=start.base, result=result, unapplied=start.unapplied)
    before_applies = Lab(lab.context, lab.id, structs.replace(lab.record, applied=[]))
    return _unapplied(before_applies, earlier, host) if result != start.base else set()


def _is_on_a_branch(host: Host, commit: str | None) -> bool:
    return branches.is_on_a_branch(host, commit, {lab.id: lab.branch for lab in all_labs(host.context)})
