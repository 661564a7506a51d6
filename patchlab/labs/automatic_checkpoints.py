"""Checkpointing a running sandbox as its files change. The lab is locked only once a change has been fetched."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec import structs

from patchlab.errors import PatchlabError, name_some
from patchlab.labs.change_size import change_size
from patchlab.labs.extract import checkpoint
from patchlab.labs.history import allowance, checkpoint_entry, entries_of, latest_files
from patchlab.labs.lab import Lab
from patchlab.locks import locked_if_free
from patchlab.records import revisions
from patchlab.records.activity import Look
from patchlab.records.lab import SandboxRecord
from patchlab.sandbox.archives import members
from patchlab.sandbox.payload import as_assignments, collecting_settings, script_command
from patchlab.settings.values import Size
from patchlab.workspace import incoming
from patchlab.workspace.departure import with_uncommitted_work
from patchlab.workspace.snapshot import workspace_path
from patchlab.workspace.store import Store

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 6  # In intervals, while nothing changes.


@dataclass(frozen=True)
class Outcome:
    pause: float  # Until the next look, unless a turn ends before.
    look: Look | None = None  # None if it failed, or was put off.
    was_busy: bool = False  # Whether it was put off, since another command is at the lab.


class Checkpointer:
    def __init__(self, lab: Lab, container: str, interval: float) -> None:
        self._lab, self._container, self._interval = lab, container, interval
        self._seen: str | None = None
        self._intervals = 1

    def look(self) -> Outcome | None:
        """Make a checkpoint if the files have changed. None once a limit is reached, or the sandbox has gone."""
        lab, started = self._lab, time.monotonic()
        try:
            sandbox = lab.reload().sandbox
            if not (sandbox and sandbox.container == self._container and (room := allowance(lab, entries_of(lab)))):
                return None
            earlier = self._seen or sandbox.recorded
            if (tree := _look(lab, sandbox, earlier, room)) is None:
                return Outcome(self._interval, was_busy=True)
            self._seen, self._intervals = tree, min(2 * self._intervals, _LONGEST_PAUSE) if tree == earlier else 1
            change_size(lab, None if tree == sandbox.recorded else tree)  # So that `list` finds it counted.
            # A large workspace is looked at less often.
            pause = self._interval * max(self._intervals, 2 * (time.monotonic() - started))
            return Outcome(pause, Look(tree, sandbox.fetched))
        except (PatchlabError, OSError) as error:
            log.debug("No checkpoint was made: %s", error)
            if isinstance(error, PatchlabError) and error.code not in ("podman", "git", "return_limit", "bad_result"):
                return None
            return Outcome(self._interval * _LONGEST_PAUSE)


def _look(lab: Lab, sandbox: SandboxRecord, seen: str, room: int) -> str | None:
    """Make a checkpoint if the workspace is no longer the tree `seen`. Returns its tree, or None if the lab is busy."""
    with locked_if_free(lab.folder / "checkpointing") as free:
        if not free:
            return None
        with _scratch_store(lab) as scratch:
            tree = _fetch(lab, sandbox, scratch, seen)
            if tree == seen:
                return seen
            with lab.editing_if_free() as free:
                # If another command has been at the sandbox meanwhile, this tree may be out of date.
                if not free or lab.sandbox != sandbox:
                    return None
                if sandbox.sync:  # A sync or a rewind failed or was killed. This finds out how far it got.
                    checkpoint(lab)
                    return None
                _add_checkpoint(lab, scratch, tree, room)
            return tree


@contextmanager
def _scratch_store(lab: Lab) -> Iterator[Store]:
    """A sandbox sends all that differs from its baseline each time. Only what is new goes on to the lab's store."""
    scratch = Store(lab.context, lab.folder / "incoming")
    shutil.rmtree(scratch.path, ignore_errors=True)
    scratch.path.mkdir()
    try:
        scratch.create().use_hashing(lab.store.hashing)
        scratch.borrow(lab.store.path / "objects")
        yield scratch
    finally:
        shutil.rmtree(scratch.path, ignore_errors=True)


def _fetch(lab: Lab, sandbox: SandboxRecord, scratch: Store, seen: str) -> str:
    limits, tree, departure = lab.context.configuration.return_limits, seen, ""
    most = min(limits.bytes.value, lab.context.configuration.checkpoints.bytes.value)
    limits = structs.replace(limits, bytes=Size(most))
    settings = collecting_settings(sandbox, limits, seen) | {"saved_bytes": "-1", "passive": "yes"}
    command = script_command("peek", as_assignments(settings))
    with lab.context.engine.commands.output_of(sandbox.container, command) as stream:
        for member, content in members(stream):
            if content and member.name.endswith("/tree"):
                tree = content.read(100).decode(errors="replace").strip()
            elif content and member.name.endswith("/departure"):
                departure = content.read(300).decode(errors="replace")
            elif content and member.name.endswith(("/pack", "/departure.pack")):
                incoming.receive(scratch, content, member.size, limits)
    if tree != seen:
        incoming.check_tree(scratch, sandbox.baseline, tree, limits)
    return with_uncommitted_work(scratch, departure, sandbox.baseline, tree, limits)


def _add_checkpoint(lab: Lab, scratch: Store, tree: str, room: int) -> None:
    assert lab.sandbox
    store, entries = lab.store, entries_of(lab)
    wanted = scratch.new_objects(lab.sandbox.baseline, tree)
    new = scratch.sizes({*wanted} - store.sizes(wanted).keys())
    if (size := sum(new.values())) > room:
        return
    if new:
        scratch.pack(new, store.path / "objects/pack")
    entry = checkpoint_entry(lab, entries, tree)
    if entry.files != latest_files(lab, entries):
        entries.append(structs.replace(entry, subject=_subject(lab, entries, entry), automatic=True, size=size))
    else:  # Only files that no branch may hold have changed, but they too have taken room.
        entries[-1].size += size
    revisions.save(lab.folder, entries)


def _subject(lab: Lab, entries: list[revisions.Entry], entry: revisions.Entry) -> str:
    earlier, paths = latest_files(lab, entries), []
    for one in lab.repositories:
        old, new = (files[one.root].edited if one.root in files else one.raw for files in (earlier, entry.files))
        paths += [workspace_path(path, one.mounts) for path in lab.store.changed_paths(old, new)]
    return f"Changed {name_some(paths, 3)}"
