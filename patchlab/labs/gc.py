"""Removing stale labs, and whatever no lab owns any more."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from patchlab.engine import containers, images, volumes
from patchlab.errors import PatchlabError, explaining_system_errors
from patchlab.evidence import shelf
from patchlab.images.cache import KIND_LABEL
from patchlab.labs import checkouts
from patchlab.labs.choice import host_at
from patchlab.labs.destroy import Consent, destroy
from patchlab.labs.leftovers import only_copies
from patchlab.labs.losses import losses_of
from patchlab.labs.status import statuses, work
from patchlab.records import catalogue, claims, runs
from patchlab.records.checkouts import load_all as load_checkouts
from patchlab.records.folders import state_folder
from patchlab.records.lab import Lab
from patchlab.records.locks import locked_if_free
from patchlab.sandbox.lifecycle import remove_container
from patchlab.workspace import branches
from patchlab.workspace.host import Host

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Item:
    kind: str  # lab, container, branch, image, volume or cache
    name: str
    removed: bool  # In a dry run: whether it would be.


@dataclass(frozen=True)
class Sweep:
    before: float  # Whatever has been used since this time stays.
    consent: Consent | None  # Without one to ask, everything that is stale goes.
    dry_run: bool

    def allows(self, loss: str | None) -> bool:
        return loss is None or self.consent is None or self.consent(loss)


def collect_garbage(days: float, consent: Consent | None, *, dry_run: bool) -> list[Item]:
    sweep = Sweep(time.time() - days * 86400, consent, dry_run)
    labs = catalogue.load_all(warn=True)
    roots = {Path(one.root) for lab in labs for one in lab.repositories} | {Path.cwd()}
    items = [*_labs(sweep, labs), *_folders(sweep)]
    hosts = {host.common_folder: host for root in sorted(roots) if root.is_dir() and (host := host_at(root))}
    items += [item for host in hosts.values() for item in _branches(sweep, host)]
    try:
        items += [*_containers(sweep), *_checkouts(sweep), *_images(sweep)]
    except PatchlabError as error:
        log.warning("Containers and images were not looked at. %s", error.message)
    return items


def _labs(sweep: Sweep, labs: list[Lab]) -> Iterator[Item]:
    status = statuses(labs)
    for lab in labs:
        stale = datetime.fromisoformat(lab.updated).timestamp() <= sweep.before
        if not stale or status[lab.id] == "running" or catalogue.is_attended(lab.id) or lab.id in runs.tickets():
            continue
        try:
            with explaining_system_errors():
                going = _sweep_lab(sweep, lab)
        except PatchlabError as error:
            log.warning("Lab %s is kept. %s", lab.id, error.message)
            going = False
        yield Item("lab", lab.id, going)


def _sweep_lab(sweep: Sweep, lab: Lab) -> bool:
    if not sweep.dry_run:
        return destroy(lab.id, sweep.consent, partly=False).destroyed
    unfetched = f"Lab {lab.id}'s sandbox may hold work." if work(lab) == "unextracted" else None
    return all(map(sweep.allows, [unfetched, *losses_of(lab).values(), only_copies(lab)]))


def _folders(sweep: Sweep) -> Iterator[Item]:
    """Cached files, and what killed commands left half made or half deleted."""
    for path in state_folder().glob("cache/index-*"):
        if path.stat().st_mtime <= sweep.before:
            if not sweep.dry_run:
                path.unlink(missing_ok=True)
            yield Item("cache", str(path), True)
    if sweep.dry_run:
        return
    for folder in shelf.abandoned():
        shutil.rmtree(folder, ignore_errors=True)
    for folder in state_folder().glob("labs/.????????"):
        with suppress(FileNotFoundError):
            if folder.stat().st_mtime < time.time() - 60:  # Making a lab's folder takes milliseconds.
                shutil.rmtree(folder, ignore_errors=True)
    for scratch in state_folder().glob("labs/*/store/scratch-*"):
        with suppress(OSError), locked_if_free(scratch.parent.parent / "lock") as free:
            if free:
                shutil.rmtree(scratch, ignore_errors=True)


def _branches(sweep: Sweep, host: Host) -> Iterator[Item]:
    """Those of labs that were made from this state folder, and are gone. Others may be another folder's."""
    pins = branches.pinned(host)
    for lab_id in sorted(set(filter(catalogue.LAB_ID.fullmatch, pins)) - set(catalogue.lab_ids())):
        if not (name := claims.branch_of(lab_id)) or branches.is_checked_out(host, name):
            continue
        tip = host.resolve(f"refs/heads/{name}")
        place = f"{name if tip else branches.PINS + lab_id} in {host.root}"
        merged = all(branches.is_ancestor(host, one, "HEAD") for one in (tip, pins[lab_id]) if one)
        going = sweep.allows(None if merged else f"{place} has lost its lab, and has commits that HEAD lacks.")
        if going and not sweep.dry_run:
            if tip:
                branches.delete_branch(host, name, tip)
            branches.unpin(host, lab_id)
        yield Item("branch", place, going)


def _containers(sweep: Sweep) -> Iterator[Item]:
    for name, lab_id, _ in containers.listing():
        if lab_id.startswith(shelf.OWNER_PREFIX):
            if not _is_verifying(lab_id):
                if not sweep.dry_run:
                    remove_container(name)
                yield Item("container", name, True)
            continue
        if lab_id in catalogue.lab_ids():
            with suppress(PatchlabError, OSError), catalogue.editing(lab_id) as lab:
                if not catalogue.is_attended(lab_id) and not (lab.sandbox and name in lab.sandbox.containers):
                    if not sweep.dry_run:
                        remove_container(name)
                    yield Item("container", name, True)
            continue
        going = sweep.allows(f"The container {name} has lost its lab's record, and may hold work.")
        if going and not sweep.dry_run:
            remove_container(name)
        yield Item("container", name, going)


def _is_verifying(owner: str) -> bool:
    return shelf.is_being_gathered(owner.removeprefix(shelf.OWNER_PREFIX))


def _checkouts(sweep: Sweep) -> Iterator[Item]:
    for used, checkout in load_checkouts():
        if used <= sweep.before and (sweep.dry_run or checkouts.remove(checkout.key)):
            yield Item("cache", f"checkout of {', '.join(checkout.sources)}", True)
    if not sweep.dry_run:
        yield from (Item("volume", name, True) for name in checkouts.sweep())
        kept = {lab_id for _, lab_id, _ in containers.listing()}
        for name, labels in volumes.listing().items():
            lab_id = labels.get(containers.LAB_LABEL)
            if not lab_id or lab_id in catalogue.lab_ids() or _is_verifying(lab_id) or lab_id in kept:
                continue
            if not sweep.allows(claims.branch_of(lab_id) and f"The volume {name} has lost its lab, and may hold work."):
                yield Item("volume", name, False)
            elif volumes.remove(name):
                yield Item("volume", name, True)


def _images(sweep: Sweep) -> Iterator[Item]:
    """Images made from this state folder that have been replaced, or hold old dependencies. Those in use stay."""
    used = {lab.sandbox.image for lab in catalogue.load_all() if lab.sandbox}
    for image in images.listing():
        ours = image.labels.get(containers.STATE_LABEL) == str(state_folder()) and image.id not in used
        stale = image.labels.get(KIND_LABEL) == "dependencies" and image.created <= sweep.before
        if ours and (stale or not image.names) and (sweep.dry_run or images.remove(image.id)):
            yield Item("image", image.names[0] if image.names else image.id[:12], True)
