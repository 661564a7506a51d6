"""Fetching a sandbox's work and recording it. Each function needs the lab's lock, and is harmless to repeat."""

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Final

from msgspec import structs

from patchlab.engine.containers import ContainerState
from patchlab.errors import PatchlabError, explaining_system_errors, name_some
from patchlab.labs.account import new_commits, pending_steps
from patchlab.labs.commits import commit_changes, update_branches
from patchlab.labs.lab import Lab
from patchlab.labs.leftovers import MAX_LISTED, describe_leftovers, save_refused
from patchlab.labs.restore import drop_old_archives, set_kept_archives
from patchlab.records.lab import Ending, Leftover, OnlyCopy, SandboxRecord, Session, now
from patchlab.records.storage import replacing
from patchlab.sandbox.archives import safe_name
from patchlab.sandbox.artifacts import save_artifacts
from patchlab.sandbox.collector import NO_TREE, Collector, Result
from patchlab.threads import meanwhile
from patchlab.workspace.fan_out import NORMALISED
from patchlab.workspace.store import Change

_ENDINGS: Final = ("timeout", "stopped", "out_of_memory")


@explaining_system_errors()
def checkpoint(lab: Lab) -> None:
    """Fetch a running sandbox's files into the lab's store, without putting them on the branches."""
    sandbox = lab.sandbox
    state = lab.open_sandbox().state() if sandbox else None
    if not sandbox or lab.sessions[-1].is_read_only or (state and not state.started):  # It may be about to start.
        return
    if state and state.running and (result := _collector(lab, sandbox, None).from_running()):
        lab.note_fetched(result.tree, result.word("synced"))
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
    with lab.store.scratch() as scratch, ExitStack() as stack:
        state = lab.open_sandbox().state()
        collector = _collector(lab, sandbox, scratch, everything=everything)
        was_live = sandbox.live
        result = None
        if state and state.running:
            sandbox.state = sandbox.state if sandbox.live else "detached"
            if not (result := collector.from_running()):
                state = lab.open_sandbox().state()
        stale = sandbox.state != "closed" or bool(state and (everything or state.started != sandbox.run))
        if closing := not result and stale:
            if gateway := lab.open_sandbox().gateway:
                stack.enter_context(meanwhile(gateway.stop))
            result = _from_stopped(lab, sandbox, collector, state, afresh=everything or sandbox.state == "stranded")
            unpacked = state is None or result is not None
        if result and lab.sessions[-1].is_read_only:
            _discard_edits(lab, sandbox, result, scratch)
        elif result:
            lab.note_fetched(result.tree, result.word("synced"))
            save_artifacts(lab.open_sandbox(), scratch / "artifacts", archives=scratch)
            _record(lab, sandbox, result, scratch)
        elif sandbox.has_unrecorded_work:
            _record(lab, sandbox, result, scratch)
    if closing:
        _close(lab, state if was_live else None)
    update_branches(lab)
    return unpacked


def stop_and_extract(lab: Lab) -> None:
    if lab.is_running():
        lab.open_sandbox().stop()
    extract(lab)


def fetch_large_leftovers(lab: Lab) -> None:
    """Before a stopped sandbox is removed, fetch the work that was too large to be saved at once."""

    def inside() -> list[str]:
        return [one.path for one in lab.sessions[-1].leftovers if one.only_copy == "sandbox"]

    if not (lab.sandbox and inside() and lab.open_sandbox().state()):
        return
    lab.context.info("fetching_leftovers", f"Fetching what only the sandbox holds: {name_some(inside())}")
    extract(lab, everything=True)
    if inside():
        raise PatchlabError(
            "work_not_recorded",
            f"Lab {lab.id}'s sandbox holds the only copies of {name_some(inside())}, which could not be fetched.",
            f"Move or delete them with `patchlab shell {lab.id}`. If they are too large, raise return_limits.",
        )


def _collector(lab: Lab, sandbox: SandboxRecord, folder: Path | None, *, everything: bool = False) -> Collector:
    hosts_present = all(Path(one.root, ".git").exists() for one in lab.repositories if one.mounts)
    known = sandbox.fetched if hosts_present else NO_TREE
    limits = lab.context.configuration.return_limits
    if everything and limits.bytes.value > limits.saved_bytes.value:
        limits = structs.replace(limits, saved_bytes=limits.bytes)
    return Collector(lab.store, sandbox, lab.id, limits, known, folder)


def _from_stopped(
    lab: Lab, sandbox: SandboxRecord, collector: Collector, state: ContainerState | None, *, afresh: bool
) -> Result | None:
    session = lab.sessions[-1]
    first_time = session.ending is None
    if first_time:
        # Before anything starts the container again, which would replace its exit code.
        ending: Ending = "missing" if state is None else "out_of_memory" if state.out_of_memory else "killed"
        lab.note_ending(ending, state.exit_code if state and state.started and sandbox.launched else None)
    if state and not state.started:
        return None
    try:
        result = collector.from_stopped(afresh=afresh) if state else collector.from_volume()
    except (PatchlabError, OSError):
        _free_space(collector)
        lab.mark_sandbox("stranded")
        raise
    if result and result.clean_exit and (first_time or session.ending == "missing"):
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


def _discard_edits(lab: Lab, sandbox: SandboxRecord, result: Result, scratch: Path) -> None:
    """A planner's or reviewer's edits are listed as leftovers, and not kept."""
    session, changes = lab.sessions[-1], lab.store.changes(sandbox.baseline, result.tree)
    save_artifacts(lab.open_sandbox(), scratch / "artifacts", archives=scratch)
    _move_into(scratch / "artifacts", lab.session_folder(session.number) / "artifacts")
    reason = f"an edit of the {session.role}'s"
    lab.note_recorded(session, [Leftover(one.path, reason, False) for one in changes[:MAX_LISTED]])


@explaining_system_errors()
def record_fetched(lab: Lab) -> None:
    """Put on the branches what was fetched before. It needs no Podman."""
    if lab.sandbox and lab.sandbox.has_unrecorded_work:
        with lab.store.scratch() as scratch:
            _record(lab, lab.sandbox, None, scratch)
        update_branches(lab)


def _record(lab: Lab, sandbox: SandboxRecord, result: Result | None, scratch: Path) -> None:
    store = lab.store
    commits = new_commits(lab, result.notes.get("commits", "") if result else "")
    steps = pending_steps(lab, sandbox, commits)
    has_changes = any(step.split.by_root or step.claims for step in steps)
    split, session = steps[-1].split, _session_for_changes(lab, sandbox) if has_changes else lab.sessions[-1]
    if result and (has_changes or commits) and len({*result.word("departure").split()[1:]}) > 1:
        lab.context.warn(
            "commits_left",
            "The tool's HEAD lacks commits that it started with. They stay as they are, so whatever its files lack of "
            f"them is undone by a further commit. `patchlab diff {lab.id}` shows the result.",
        )
    session.subjects = session.subjects | {commit.id: commit.subject for commit in commits}
    folder = lab.session_folder(session.number)
    uncommitted = commit_changes(lab, session, split, steps[:-1])
    if result:
        _replace_leftovers(lab, session, sandbox, result, scratch)
        changes = [change for change, _ in split.refused]
        set_kept_archives(lab, session, sandbox, changes, restored=not result.word("not-restored"))
    saved = save_refused(store, split.refused + uncommitted, folder / "saved")
    refused = _as_leftovers(split.refused, saved, "archive" if result else "saved")
    refused += _as_leftovers([one for one in uncommitted if one[1] == NORMALISED], saved, "saved")
    refused += _as_leftovers([one for one in uncommitted if one[1] != NORMALISED], saved, None)  # `apply` brings these.
    lab.note_recorded(session, list({(one.path, one.reason): one for one in refused + session.leftovers}.values()))
    drop_old_archives(lab)


def _as_leftovers(refused: Sequence[tuple[Change, str]], saved: set[str], place: OnlyCopy | None) -> list[Leftover]:
    return [Leftover(one.path, reason, one.path in saved, place if one.new else None) for one, reason in refused]


def _replace_leftovers(lab: Lab, session: Session, sandbox: SandboxRecord, result: Result, scratch: Path) -> None:
    folder = lab.session_folder(session.number)
    # A change that git's conversion undoes is detected only once, so keep those entries.
    normalised = [one for one in session.leftovers if one.reason == NORMALISED]
    for name in (safe_name(one.path) for one in normalised):
        with suppress(OSError):
            os.renames(folder / "saved" / name, scratch / "saved" / name)
    found = describe_leftovers(lab.store, result, lab.repositories, sandbox, scratch / "saved")
    session.leftovers = normalised + found
    for name in ("saved", "kept"):
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in ("saved", "kept", "artifacts"):
        _move_into(scratch / name, folder / name)


def _session_for_changes(lab: Lab, sandbox: SandboxRecord) -> Session:
    """A session is recorded once, so further changes open the next one."""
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


def _close(lab: Lab, ended: ContainerState | None) -> None:
    """`ended` is how it stood before its work was collected, unless it had been seen to end before."""
    sandbox = lab.open_sandbox()
    state, gateway = sandbox.state(), sandbox.gateway
    if state and state.started and sandbox.record.launched:
        with replacing(lab.session_folder(lab.sessions[-1].number) / "log.txt") as file:
            file.writelines(sandbox.output())
    sandbox.close_socket()
    sandbox.stop_services()
    if gateway:
        if ended and ended.started and gateway.ended_before(ended.finished):
            message = f"The gateway of lab {lab.id} had stopped, so from then on nothing got through it."
            lab.context.warn("gateway_stopped", message)
        session = lab.sessions[gateway.record.session - 1]
        session.contacts = gateway.contacts() or session.contacts
    lab.close_sandbox(state.changes if state else None, state.started if state else "")


def _move_into(source: Path, destination: Path) -> None:
    """Replace a folder of a session by a newer one, if there is one."""
    if source.exists():
        shutil.rmtree(destination, ignore_errors=True)
        source.rename(destination)


def require_no_unfinished_apply(lab: Lab) -> None:
    if lab.record.applying:
        raise PatchlabError(
            "apply_unfinished",
            f"An apply of lab {lab.id} was interrupted.",
            f"`patchlab apply {lab.id}` finishes it, and with --undo takes it back.",
        )


def require_no_pending_work(lab: Lab) -> None:
    require_no_unfinished_apply(lab)
    if lab.sandbox and lab.sandbox.has_unrecorded_work:
        raise PatchlabError(
            "work_not_recorded",
            f"Some of lab {lab.id}'s work could not be committed, so its sandbox is kept as it is.",
            f"Put right the cause that is named above, then run `patchlab extract {lab.id}`.",
        )
