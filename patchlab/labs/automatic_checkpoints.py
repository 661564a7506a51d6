"""Checkpointing a running sandbox as its files change. The lab is locked only once a change has been fetched."""

import logging
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import structs

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.labs.extract import checkpoint
from patchlab.labs.history import allowance, checkpoint_entry, entries_of, latest_files
from patchlab.labs.lab import Lab
from patchlab.locks import locked_if_free
from patchlab.records import revisions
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


def keep_checkpointing(context: Context, lab_id: str, container: str, wait: Callable[[float], bool]) -> None:
    """Until the sandbox stops, a limit is reached, or `wait`, which sleeps for some seconds, returns True."""
    interval, lab = context.configuration.checkpoints.interval.value, Lab(context, lab_id)
    seen, intervals, rest = None, 1, 0.0
    while True:
        try:
            sandbox, started = lab.reload().sandbox, time.monotonic()
            state = context.engine.containers.state(container)
            if not (sandbox and sandbox.container == container and state) or (state.started and not state.running):
                return
            if state.running and rest <= 0:
                if not (room := allowance(lab, entries_of(lab))):
                    return
                rest = _LONGEST_PAUSE  # If the look fails.
                earlier, seen = seen or sandbox.recorded, _look(lab, sandbox, seen or sandbox.recorded, room)
                intervals = min(2 * intervals, _LONGEST_PAUSE) if seen == earlier else 1
                rest = max(intervals, 2 * (time.monotonic() - started))  # A large workspace is looked at less often.
        except (PatchlabError, OSError) as error:
            log.debug("No checkpoint was made: %s", error)
            if isinstance(error, PatchlabError) and error.code not in ("podman", "git", "return_limit", "bad_result"):
                return
        if wait(interval):
            return
        rest -= 1


def _look(lab: Lab, sandbox: SandboxRecord, seen: str, room: int) -> str:
    """Make a checkpoint if the workspace is no longer the tree `seen`. Returns the tree that has been dealt with."""
    with locked_if_free(lab.folder / "checkpointing") as free:
        if not free:
            return seen
        with _scratch_store(lab) as scratch:
            tree = _fetch(lab, sandbox, scratch, seen)
            if tree == seen:
                return seen
            with lab.editing_if_free() as free:
                # If another command has been at the sandbox meanwhile, this tree may be out of date.
                if not free or lab.sandbox != sandbox:
                    return seen
                if sandbox.sync:  # A sync or a rewind failed or was killed. This finds out how far it got.
                    checkpoint(lab)
                    return seen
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
