"""Removing a lab: its container, its branches and its folder."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from patchlab.engine import containers, volumes
from patchlab.errors import PatchlabError, explaining_system_errors
from patchlab.labs import base_branch
from patchlab.labs.extract import empty_sandbox, extract
from patchlab.labs.leftovers import only_copies
from patchlab.labs.losses import losses_of
from patchlab.labs.refresh import store_of
from patchlab.labs.session import is_running, stop_and_extract
from patchlab.records import catalogue, claims
from patchlab.records.lab import Lab, Repository
from patchlab.sandbox.lifecycle import remove_container, take_back_socket
from patchlab.workspace import branches
from patchlab.workspace.conversion import to_working
from patchlab.workspace.host import Host, open_host
from patchlab.workspace.store import as_edits

log = logging.getLogger(__name__)

# Given a warning of what would be lost, says whether to go ahead.
Consent = Callable[[str], bool]

_LARGE = 2**20
_DAMAGE = ("damaged_record", "system", "disk_full")


@dataclass(frozen=True)
class Destruction:
    destroyed: bool
    kept: list[str] = field(default_factory=list)  # The repositories whose branch and work remain.


def destroy(lab_id: str, consent: Consent | None, *, partly: bool = True) -> Destruction:
    """Without `consent` to ask, everything goes. `partly` lets some branches go while others are kept."""
    try:
        with explaining_system_errors(), catalogue.editing(lab_id) as lab:
            if consent is None:
                discard(lab)
                return Destruction(True)
            return _destroy_asking(lab, consent, partly)
    except PatchlabError as error:
        if error.code not in _DAMAGE or (consent and not consent(f"{error.message} Its work is unknown.")):
            raise
        try:
            lab = catalogue.load(lab_id)
        except PatchlabError:  # Its claim stays, so `gc` finds its branches.
            remove_containers(lab_id)
            catalogue.delete(lab_id)
        else:
            discard(lab)
        return Destruction(True)


def _destroy_asking(lab: Lab, consent: Consent, partly: bool) -> Destruction:
    untouched = Destruction(False, [one.root for one in lab.repositories])
    try:
        if lab.sandbox and lab.sandbox.launched and is_running(lab):
            if not consent(f"{lab.options.tool} is still running in lab {lab.id}."):
                return untouched
            stop_and_extract(lab)
        else:
            extract(lab)
    except PatchlabError as error:
        closed = lab.sandbox and lab.sandbox.state == "closed"
        if not closed and not consent(f"Lab {lab.id}'s sandbox may hold work. {error.message}"):
            return untouched
    if lab.applying and not consent(f"An apply of lab {lab.id} is half done."):
        return untouched

    losses = losses_of(lab)
    kept = [root for root, loss in losses.items() if not consent(loss)]
    if not kept:
        if (warning := only_copies(lab)) and not consent(warning):
            return untouched
        discard(lab)
        return Destruction(True)
    if not partly:
        return untouched
    going = [one for one in lab.repositories if one.root not in kept]
    if lab.sandbox and any(one.root in losses for one in going):
        # Its files would bring the discarded work back.
        stop_and_extract(lab)
        empty_sandbox(lab)
        if lab.sandbox.fetched == lab.sandbox.recorded:
            remove_container(lab.sandbox.container)
            lab.sandbox = None
    for repository in going:
        _discard_work(lab, repository)
    catalogue.save(lab)
    return Destruction(False, kept)


def _discard_work(lab: Lab, repository: Repository) -> None:
    store = store_of(lab)
    with suppress(PatchlabError):
        undone = as_edits(store.changes(repository.result, repository.base))
        with base_branch.converting(store, repository) as host:
            repository.raw = store.edit(repository.raw, to_working(store, host, undone, []))
        _delete_branch(open_host(repository.root), lab.branch)
    repository.result, repository.unapplied, repository.published = repository.base, [], repository.tip


def discard(lab: Lab) -> None:
    """Remove everything of a lab's, asking nothing."""
    # If this is cut short, recovery finds a lab that is not ready, and finishes the job.
    lab.ready = False
    with suppress(OSError):
        catalogue.save(lab)
    try:
        if lab.sandbox:
            with suppress(OSError):
                take_back_socket(lab.sandbox)
        remove_containers(lab.id)
    except PatchlabError as error:
        if lab.sandbox:
            log.warning("%s `patchlab gc` will remove the container.", error.message)
    remaining = False
    for repository in lab.repositories:
        try:
            host = open_host(repository.root)
            _delete_branch(host, lab.branch)
            branches.unpin(host, lab.id)
        except PatchlabError as error:
            log.warning("%s may remain. %s", lab.branch, error.message)
            remaining = True
            continue
        with suppress(PatchlabError, OSError):  # Its store may be damaged.
            branches.drop_if_unreachable(host, _large_blobs(lab, repository))
    catalogue.delete(lab.id)
    claims.add(lab.id, lab.branch) if remaining else claims.remove(lab.id)


def remove_containers(lab_id: str) -> None:
    for name, owner, _ in containers.listing():
        if owner == lab_id:
            containers.remove(name)
    for name, labels in volumes.listing().items():
        if labels.get(containers.LAB_LABEL) == lab_id:
            volumes.remove(name)


def _delete_branch(host: Host, branch: str) -> None:
    if present := host.resolve(f"refs/heads/{branch}"):
        if branches.is_checked_out(host, branch):
            log.warning("%s is checked out in %s, so it is kept.", branch, host.root)
        else:
            branches.delete_branch(host, branch, present)


def _large_blobs(lab: Lab, repository: Repository) -> set[str]:
    """Git would keep these for weeks after their branch has gone."""
    store = store_of(lab)
    done = [one.contributions[repository.root] for one in lab.sessions if repository.root in one.contributions]
    oids = {change.new.oid for one in done for change in store.changes(one.before, one.after) if change.new}
    return {oid for oid, size in store.sizes(oids).items() if size >= _LARGE}
