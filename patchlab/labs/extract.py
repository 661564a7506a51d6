"""Fetching a sandbox's work and recording it. Each function needs the lab's lock, and is harmless to repeat."""

import logging
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final

from msgspec import structs

from patchlab.engine import containers
from patchlab.errors import PatchlabError, explaining_system_errors, name_some
from patchlab.gateway import lifecycle as gateways
from patchlab.labs.commits import commit_shares, publish
from patchlab.labs.conversation import move_into, save_conversation
from patchlab.labs.kept import drop_old_archives, hold
from patchlab.labs.leftovers import MOST_NAMED, describe_leftovers, save_refused
from patchlab.labs.refresh import store_of
from patchlab.records import catalogue
from patchlab.records.lab import Gateway, Lab, Leftover, OnlyCopy, Sandbox, Session, now
from patchlab.records.storage import replacing
from patchlab.sandbox.archives import defused
from patchlab.sandbox.lifecycle import take_back_socket
from patchlab.sandbox.result import NOTHING, Collector, Result
from patchlab.settings.configuration import load_configuration
from patchlab.workspace.fan_out import NORMALISED, divide
from patchlab.workspace.store import Change

log = logging.getLogger(__name__)

_ENDINGS: Final = ("timeout", "stopped", "out_of_memory")


@explaining_system_errors()
def checkpoint(lab: Lab) -> None:
    """Fetch a running sandbox's files into the lab's store, without putting them on the branches."""
    sandbox = lab.sandbox
    state = containers.state(sandbox.container) if sandbox else None
    if not sandbox or lab.sessions[-1].only_looks or (state and not state.started):  # It may be about to start.
        return
    if state and state.running and (result := _collector(lab, sandbox, None).from_running()):
        _accept(lab, sandbox, result)
    else:
        extract(lab)


@explaining_system_errors()
def extract(lab: Lab, *, everything: bool = False) -> bool:
    """Record the sandbox's present work, and close it if it has stopped. False if it never got a workspace.

    `everything` also fetches the leftovers that are past `saved_bytes`.
    """
    if (sandbox := lab.sandbox) is None:
        return True
    unpacked = True
    with store_of(lab).scratch() as scratch:
        state = containers.state(sandbox.container)
        collector = _collector(lab, sandbox, scratch, everything=everything)
        was_live = sandbox.live
        result = None
        if state and state.running:
            sandbox.state = sandbox.state if sandbox.live else "detached"
            if not (result := collector.from_running()):
                state = containers.state(sandbox.container)
        stale = sandbox.state != "closed" or bool(state and (everything or state.started != sandbox.run))
        if closing := not result and stale:
            result = _from_stopped(lab, sandbox, collector, state, afresh=everything or sandbox.state == "stranded")
            unpacked = state is None or result is not None
        if result and lab.sessions[-1].only_looks:
            _leave_behind(lab, sandbox, result, scratch)
        elif result:
            _accept(lab, sandbox, result)
            save_conversation(sandbox, scratch / "artifacts", archives=scratch)
            _record(lab, sandbox, result, scratch)
        elif sandbox.fetched != sandbox.recorded:
            _record(lab, sandbox, result, scratch)
    if closing:
        _close(lab, sandbox, was_live)
    if result or closing:
        catalogue.save(lab)
    publish(lab)
    return unpacked


def empty_sandbox(lab: Lab) -> None:
    """Before a stopped sandbox is removed, fetch the work that was too large to be saved at once."""

    def inside() -> list[str]:
        return [one.path for one in lab.sessions[-1].leftovers if one.only_copy == "sandbox"]

    if not (lab.sandbox and inside() and containers.state(lab.sandbox.container)):
        return
    log.info("Fetching what only the sandbox holds: %s", name_some(inside()))
    extract(lab, everything=True)
    if inside():
        raise PatchlabError(
            "work_not_recorded",
            f"Lab {lab.id}'s sandbox holds the only copies of {name_some(inside())}, which could not be fetched.",
            f"Move or delete them with `patchlab shell {lab.id}`. If they are too large, raise return_limits.",
        )


def _collector(lab: Lab, sandbox: Sandbox, folder: Path | None, *, everything: bool = False) -> Collector:
    lenders_present = all(Path(one.root, ".git").exists() for one in lab.repositories if one.mounts)
    known = sandbox.fetched if lenders_present else NOTHING
    limits = load_configuration().return_limits
    if everything and limits.bytes.value > limits.saved_bytes.value:
        limits = structs.replace(limits, saved_bytes=limits.bytes)
    return Collector(store_of(lab), sandbox, lab.id, limits, known, folder)


def _from_stopped(
    lab: Lab, sandbox: Sandbox, collector: Collector, state: containers.State | None, *, afresh: bool
) -> Result | None:
    session = lab.sessions[-1]
    first_look = session.ending is None
    if first_look:
        # Before anything starts the container again, which would replace its exit code.
        session.ending = "missing" if state is None else "out_of_memory" if state.out_of_memory else "killed"
        session.exit_code = state.exit_code if state and state.started and sandbox.launched else None
        catalogue.save(lab)
    if state and not state.started:
        return None
    try:
        result = collector.from_stopped(afresh=afresh) if state else collector.from_volume()
    except (PatchlabError, OSError):
        _free_space(collector)
        sandbox.state = "stranded"
        catalogue.save(lab)
        raise
    if result and result.orderly and (first_look or session.ending == "missing"):
        session.ending = next((one for one in _ENDINGS if one == result.word("ending")), "exited")
        if not state and (code := result.word("code")[:3]).isdecimal():
            session.exit_code = int(code)
    return result


def _free_space(collector: Collector) -> None:
    """A result that did not fit must not leave the disk full for every other lab."""
    for partial in collector.store.path.glob("objects/pack/tmp_*"):
        partial.unlink(missing_ok=True)
    for path in collector.folder.iterdir() if collector.folder else ():
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _accept(lab: Lab, sandbox: Sandbox, result: Result) -> None:
    sync, changed = sandbox.sync, result.tree != sandbox.fetched
    if sync and result.word("synced") == sync.token:
        adopt_sync(lab, sandbox)
    sandbox.sync, sandbox.fetched = None, result.tree
    if sync or changed:
        catalogue.save(lab)


def _leave_behind(lab: Lab, sandbox: Sandbox, result: Result, scratch: Path) -> None:
    session, changes = lab.sessions[-1], store_of(lab).changes(sandbox.baseline, result.tree)
    session.leftovers = [Leftover(one.path, f"an edit of the {session.role}'s", False) for one in changes[:MOST_NAMED]]
    save_conversation(sandbox, scratch / "artifacts", archives=scratch)
    move_into(scratch / "artifacts", lab.session_folder(session.number) / "artifacts")


def adopt_sync(lab: Lab, sandbox: Sandbox) -> None:
    assert sandbox.sync
    lab.repositories, lab.applied = sandbox.sync.repositories, []
    sandbox.baseline = sandbox.fetched = sandbox.recorded = sandbox.sync.tree
    sandbox.rules, sandbox.sync = sandbox.sync.rules, None


@explaining_system_errors()
def record_fetched(lab: Lab) -> None:
    """Put on the branches what was fetched before. It needs no Podman."""
    if lab.sandbox and lab.sandbox.fetched != lab.sandbox.recorded:
        with store_of(lab).scratch() as scratch:
            _record(lab, lab.sandbox, None, scratch)
        publish(lab)


def _record(lab: Lab, sandbox: Sandbox, result: Result | None, scratch: Path) -> None:
    store = store_of(lab)
    division = divide(store, lab.repositories, sandbox.fetched)
    session = _session_for_changes(lab, sandbox) if division.shares else lab.sessions[-1]
    if result and not session.contributions:
        told = {commit for earlier in lab.sessions[:-1] for commit in earlier.subjects}
        session.subjects = {commit: subject for commit, subject in result.subjects.items() if commit not in told}
    folder = lab.session_folder(session.number)
    uncommitted = commit_shares(store, lab, session, division)
    if result:
        _replace_leftovers(lab, session, sandbox, result, scratch)
        changes = [change for change, _ in division.refused]
        hold(lab, session, sandbox, changes, restored=not result.word("not-restored"))
    saved = save_refused(store, division.refused + uncommitted, folder / "saved")
    refused = _as_leftovers(division.refused, saved, "archive" if result else "saved")
    refused += _as_leftovers([one for one in uncommitted if one[1] == NORMALISED], saved, "saved")
    refused += _as_leftovers([one for one in uncommitted if one[1] != NORMALISED], saved, None)  # `apply` brings these.
    session.leftovers = list({(one.path, one.reason): one for one in refused + session.leftovers}.values())
    if not session.fallback_patches:
        sandbox.recorded = sandbox.fetched
    catalogue.save(lab)
    drop_old_archives(lab)


def _as_leftovers(refused: Sequence[tuple[Change, str]], saved: set[str], place: OnlyCopy | None) -> list[Leftover]:
    return [Leftover(one.path, reason, one.path in saved, place if one.new else None) for one, reason in refused]


def _replace_leftovers(lab: Lab, session: Session, sandbox: Sandbox, result: Result, scratch: Path) -> None:
    folder = lab.session_folder(session.number)
    # Only the first look at a change shows that git's conversion undoes it.
    lasting = [one for one in session.leftovers if one.reason == NORMALISED]
    for name in (defused(one.path) for one in lasting):
        with suppress(OSError):
            os.renames(folder / "saved" / name, scratch / "saved" / name)
    found = describe_leftovers(store_of(lab), result, lab.repositories, sandbox, scratch / "saved")
    session.leftovers = lasting + found
    for name in ("saved", "kept"):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in ("saved", "kept", "artifacts"):
        move_into(scratch / name, lab.session_folder(session.number) / name)


def _session_for_changes(lab: Lab, sandbox: Sandbox) -> Session:
    """A session has at most one commit in each repository, so further changes open the next one."""
    last = lab.sessions[-1]
    retrying = last.fallback_patches and sandbox.state == "closed"
    if retrying or not (last.contributions or last.ended):
        return last
    session = Session(number=last.number + 1, tool=last.tool, limits=last.limits)
    if last.ended is None:  # The same run of the tool goes on, or has just ended.
        session.prompt, session.ending, session.exit_code = last.prompt, last.ending, last.exit_code
        session.role = last.role
        last.ended, last.ending, last.exit_code = now(), "extracted", None
    lab.sessions.append(session)
    return session


def _close(lab: Lab, sandbox: Sandbox, was_live: bool) -> None:
    session = lab.sessions[-1]
    state = containers.state(sandbox.container)
    if state and state.started and sandbox.launched:
        with replacing(lab.session_folder(session.number) / "log.txt") as file:
            file.writelines(containers.output(sandbox.container))
    take_back_socket(sandbox)
    if sandbox.gateway:
        _close_gateway(lab, sandbox.gateway, ran=was_live and bool(state and state.started))
    sandbox.layer = state.changes if state else None
    session.ended, session.ending = session.ended or now(), session.ending or "stopped"
    sandbox.state, sandbox.launched, sandbox.run = "closed", False, state.started if state else ""


def _close_gateway(lab: Lab, gateway: Gateway, *, ran: bool) -> None:
    if ran and not gateways.is_running(gateway):
        log.warning("The gateway of lab %s had stopped, so from then on nothing got through it.", lab.id)
    gateways.stop(gateway)
    session = lab.sessions[gateway.session - 1]
    session.contacts = gateways.contacts(gateway) or session.contacts
