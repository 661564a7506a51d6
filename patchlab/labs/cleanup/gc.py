"""Removing stale labs, and whatever no lab owns any more."""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec import Struct

from patchlab.context import Context
from patchlab.engine import builds
from patchlab.engine.container_request import LAB_LABEL
from patchlab.errors import Loss, PatchlabError, WorkWouldBeLost, explaining_system_errors
from patchlab.evidence import report_store
from patchlab.labs.cleanup.clones import remove_unused_clones
from patchlab.labs.cleanup.destroy import Answers, destroy
from patchlab.labs.cleanup.images import remove_unused_images, remove_unused_programs
from patchlab.labs.cleanup.losses import losses_of, only_copy_losses
from patchlab.labs.lab import LAB_ID, Lab, all_labs, lab_ids
from patchlab.labs.lookup import host_at
from patchlab.labs.status import statuses, work
from patchlab.locks import locked_if_free
from patchlab.records import checkouts, claims, runs
from patchlab.records.lab import timestamp
from patchlab.sandbox import checkout_cache
from patchlab.sandbox.orphans import is_orphaned, remove_orphans
from patchlab.sandbox.sandbox import remove_sandbox
from patchlab.workspace import branches
from patchlab.workspace.ancestry import is_ancestor
from patchlab.workspace.host import Host


class GcItem(Struct, frozen=True):
    kind: Literal["lab", "container", "branch", "image", "volume", "cache"]
    name: str
    removed: bool  # In a dry run: whether it would be.


@dataclass(frozen=True)
class GarbageCollection:
    context: Context
    before: float  # Whatever has been used since this time stays.
    answers: Answers | None  # With None, all that is stale is removed.
    dry_run: bool
    unanswered: list[Loss] = field(default_factory=list)  # What the kept items would have lost.

    def run(self) -> list[GcItem]:
        context, labs = self.context, all_labs(self.context, warn=True)
        roots = {Path(one.root) for lab in labs for one in lab.repositories} | {context.working_folder}
        items = [*self._labs(labs), *self._folders()]
        hosts = {host.common_folder: host for root in sorted(roots) if (host := host_at(context, root))}
        items += [item for host in hosts.values() for item in self._branches(host)]
        unused = remove_unused_clones(context, self.before, dry_run=self.dry_run)
        items += [GcItem("cache", str(folder), removed) for folder, removed in unused]
        try:
            items += [GcItem("container", name, True) for name in remove_orphans(context, dry_run=self.dry_run)]
            items += [*self._containers(), *self._checkouts(), *self._volumes()]
            killed = builds.remove_abandoned(context.engine.connection, dry_run=self.dry_run)
            items += [GcItem("container", name, True) for name in killed]
            items += self._images({one.name for one in items if one.kind == "lab" and one.removed})
        except PatchlabError as error:
            context.warn("podman_unreachable", f"Containers and images were not looked at. {error.message}")
        return items

    def _accepts(self, loss: Loss) -> bool:
        if self.answers is not None and loss not in self.answers:
            self.unanswered.append(loss)
        return self.answers is None or self.answers.get(loss, False)

    def _labs(self, labs: list[Lab]) -> Iterator[GcItem]:
        status, asked = statuses(self.context, labs), {loss.owner for loss in self.answers or ()}
        for lab in labs:
            # Looking for its losses may have changed a lab's record, and so its time.
            stale = lab.id in asked or timestamp(lab.record.updated) <= self.before
            running = status[lab.id] == "running"
            if not stale or running or lab.is_session_locked() or lab.id in runs.tickets(self.context):
                continue
            remove = False
            try:
                with explaining_system_errors():
                    if self.dry_run:
                        remove = self._would_remove(lab)
                    else:
                        remove = destroy(lab, self.answers, partly=False) is None
            except WorkWouldBeLost as error:
                self.unanswered.extend(error.losses)
            except PatchlabError as error:
                self.context.warn("lab_kept", f"Lab {lab.id} is kept. {error.message}")
            yield GcItem("lab", lab.id, remove)

    def _would_remove(self, lab: Lab) -> bool:
        unfetched = [Loss("unfetched", lab.id, f"Lab {lab.id}'s sandbox may hold work.")] * (work(lab) == "unextracted")
        return all(map(self._accepts, [*unfetched, *losses_of(lab), *only_copy_losses(lab)]))

    def _folders(self) -> Iterator[GcItem]:
        """Cached files, and what killed commands left half made or half deleted."""
        state = self.context.state
        for path in (path for kind in ("index", "baseline", "downloads") for path in state.glob(f"cache/{kind}-*")):
            if path.stat().st_mtime <= self.before:
                if not self.dry_run:
                    path.unlink(missing_ok=True)
                yield GcItem("cache", str(path), True)
        if self.dry_run:
            return
        for folder in state.glob("cache/settings-*"):
            with suppress(OSError):  # A command may read its copy again once its image is built.
                if folder.stat().st_mtime <= min(self.before, time.time() - 86400):
                    shutil.rmtree(folder.rename(folder.with_name(f"{folder.name}-old")), ignore_errors=True)
        for folder in state.glob("labs/.????????"):
            with suppress(FileNotFoundError):
                if folder.stat().st_mtime < time.time() - 60:  # Making a lab's folder takes milliseconds.
                    shutil.rmtree(folder, ignore_errors=True)
        for scratch in state.glob("labs/*/store/scratch-*"):
            with suppress(OSError), locked_if_free(scratch.parent.parent / "lock") as free:
                if free:
                    shutil.rmtree(scratch, ignore_errors=True)

    def _branches(self, host: Host) -> Iterator[GcItem]:
        """Branches of deleted labs that this state folder made. Others may belong to another state folder."""
        pins = branches.pinned(host)
        for lab_id in sorted(set(filter(LAB_ID.fullmatch, pins)) - set(lab_ids(self.context))):
            if not (name := claims.branch_of(self.context, lab_id)) or branches.is_checked_out(host, name):
                continue
            tip = host.resolve(f"refs/heads/{name}")
            place = f"{name if tip else branches.PINS + lab_id} in {host.root}"
            loss = Loss(
                "orphan", place, f"{place} has lost its lab, and has commits that HEAD lacks.", version=str(tip)
            )
            remove = all(is_ancestor(host, one, "HEAD") for one in (tip, pins[lab_id]) if one) or self._accepts(loss)
            if remove and not self.dry_run:
                if tip:
                    branches.delete_branch(host, name, tip)
                branches.unpin(host, lab_id)
            yield GcItem("branch", place, remove)

    def _containers(self) -> Iterator[GcItem]:
        """Containers of labs that no lab's record names."""
        for name, owner, _ in self.context.engine.containers.listing():
            if owner in lab_ids(self.context):
                with suppress(PatchlabError, OSError), Lab(self.context, owner).editing() as lab:
                    if not lab.is_session_locked() and not (lab.sandbox and name in lab.sandbox.containers):
                        yield self._remove_container(name, remove=True)
            elif not owner.startswith(report_store.OWNER_PREFIX):
                loss = Loss("orphan", name, f"The container {name} has lost its lab's record, and may hold work.")
                yield self._remove_container(name, remove=self._accepts(loss))

    def _remove_container(self, name: str, *, remove: bool) -> GcItem:
        if remove and not self.dry_run:
            remove_sandbox(self.context.engine, name)
        return GcItem("container", name, remove)

    def _checkouts(self) -> Iterator[GcItem]:
        for used, checkout in checkouts.load_all(self.context):
            if used <= self.before and (self.dry_run or checkout_cache.remove(self.context, checkout.key)):
                yield GcItem("cache", f"checkout of {', '.join(checkout.sources)}", True)

    def _volumes(self) -> Iterator[GcItem]:
        if self.dry_run:
            return
        context, engine = self.context, self.context.engine
        yield from (GcItem("volume", name, True) for name in checkout_cache.remove_unused(context))
        in_use = {owner for _, owner, _ in engine.containers.listing()}
        for name, labels in engine.volumes.listing().items():
            owner = labels.get(LAB_LABEL, "")
            verifying = owner.startswith(report_store.OWNER_PREFIX) and not is_orphaned(context, owner)
            if not owner or verifying or owner in in_use or owner in lab_ids(context):
                continue
            loss = Loss("orphan", name, f"The volume {name} has lost its lab, and may hold work.")
            if claims.branch_of(context, owner) and not self._accepts(loss):
                yield GcItem("volume", name, False)
            elif engine.volumes.remove(name):
                yield GcItem("volume", name, True)

    def _images(self, leaving: set[str]) -> Iterator[GcItem]:
        for volume in remove_unused_programs(self.context, self.before, leaving, dry_run=self.dry_run):
            yield GcItem("volume", volume, True)
        for image in remove_unused_images(self.context, self.before, leaving, dry_run=self.dry_run):
            yield GcItem("image", image.names[0] if image.names else image.id[:12], True)
