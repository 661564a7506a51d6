"""The report at the end of a session: what changed, what did not come back, and what to do next."""

from collections import defaultdict
from collections.abc import Sequence

import msgspec

from patchlab.cli.output import answer_json, say
from patchlab.cli.refusals import show_refusals
from patchlab.errors import PatchlabError, counted, name_some
from patchlab.labs.leftovers import AT_HOME, DEPENDENCIES, IN_GIT_FOLDER
from patchlab.labs.review import FileChange, file_changes, spans
from patchlab.labs.status import is_unapplied
from patchlab.records import runs
from patchlab.records.lab import Contact, Lab, Leftover, Session
from patchlab.settings.values import format_size
from patchlab.workspace.hazards import may_run_on_host
from patchlab.workspace.store import EMPTY_TREE

MARKS = {"added": ("+", "green"), "modified": ("~", "yellow"), "deleted": ("-", "red")}

_MOST_LISTED = 20


def session_json(lab: Lab, session: Session) -> dict[str, object]:
    done = {one.root: session.contributions.get(one.root) for one in lab.repositories}
    return {
        "id": lab.id,
        "session": session.number,
        "exit_code": session.exit_code,
        "ending": session.ending,
        "branch": lab.branch,
        "commit_shas": {root: one and one.commit for root, one in done.items()},
        "patches": {root: one and str(lab.folder / one.patch) for root, one in done.items()},
        "fallback_patches": {root: str(lab.folder / path) for root, path in session.fallback_patches.items()},
        "leftovers": msgspec.to_builtins(session.leftovers),
        "contacts": msgspec.to_builtins(session.contacts),
        "folder": str(lab.folder / "sessions" / str(session.number)),
    }


def report_session(lab: Lab, *, as_json: bool) -> None:
    if not lab.sessions:
        raise PatchlabError("not_running", f"No tool has run in lab {lab.id}.", f"See `patchlab runs {lab.id}`.")
    session = lab.sessions[-1]
    running = bool(lab.sandbox and lab.sandbox.live)
    if ending := _ending(lab, session):
        say(ending, "yellow")
    if session.contributions or session.fallback_patches or not running:
        _show_work(lab, session)
    _show_leftovers(lab, session)
    show_refusals(lab, _contacts(lab, session))
    _show_next_steps(lab, running)
    if as_json:
        answer_json(session_json(lab, session))


def warn_if_not_accepted(lab_id: str) -> None:
    if (state := runs.state_of(lab_id)) not in (None, "succeeded"):
        say(
            f"Warning: This is the work of a run that has not succeeded ({state}). See `patchlab runs {lab_id}`.",
            "yellow",
        )


def _contacts(lab: Lab, session: Session) -> list[Contact]:
    """An `extract` along the way splits one run of a tool, and of its gateway, into several sessions."""
    gateway = lab.sandbox and lab.sandbox.gateway
    return lab.sessions[gateway.session - 1].contacts if gateway else session.contacts


def _ending(lab: Lab, session: Session) -> str | None:
    if session.ending == "out_of_memory":
        return f"The sandbox ran out of memory ({format_size(session.limits.memory or 0)}); --memory gives it more."
    if session.ending == "timeout" and session.role:
        return f"The {session.role} was ended at its timeout."
    if session.ending == "timeout":
        return f"{session.tool} was ended at its timeout of {lab.options.timeout:g} s."
    if session.ending == "killed":
        return "The container was killed."
    if session.ending == "missing":
        return "The container was removed from outside. Edits since Patchlab last looked went with it."
    if session.ending == "exited" and session.exit_code:
        return f"{session.tool} exited with code {session.exit_code}."
    return None


def _show_work(lab: Lab, session: Session) -> None:
    changes = file_changes(lab, spans(lab, session.number))
    if not changes and not session.fallback_patches:
        others = any(one.only_copy for one in session.leftovers)
        say(f"Session {session.number} of lab {lab.id} changed {'no file for a branch' if others else 'nothing'}.")
    for root, contribution in session.contributions.items():
        own = [change for change in changes if change.repository == root]
        moved = all(one.published == one.tip for one in lab.repositories if one.root == root)
        place = f"on {lab.branch}" if moved else f"in commit {contribution.commit[:12]}"
        say(f"{root}: {counted(len(own), 'file')} changed, {place}", bold=True)
        show_changes([(change.status, change.path) for change in own])
        say(f"  Patch: {lab.folder / contribution.patch}")
    for root, patch in session.fallback_patches.items():
        say(f"{root}: the work is not committed, but is in {lab.folder / patch}", "yellow")
    if changes and lab.sandbox and lab.sandbox.fetched == EMPTY_TREE:
        say(f"The workspace is empty. If the tool moved it, `patchlab shell {lab.id}` can move it back.", "yellow")
    flag_hazards(changes)


def show_changes(changes: Sequence[tuple[str, str]]) -> None:
    for status, path in changes[:_MOST_LISTED]:
        say(f"  {MARKS[status][0]} {path}", MARKS[status][1])
    if len(changes) > _MOST_LISTED:
        say(f"  and {len(changes) - _MOST_LISTED:,} more")


def flag_hazards(changes: Sequence[FileChange]) -> None:
    if risky := [one.workspace_path for one in changes if one.status != "deleted" and may_run_on_host(one.path)]:
        say(
            f"Review before you apply, since your machine or CI may run this code: {name_some(risky)}",
            "yellow",
        )


def _show_leftovers(lab: Lab, session: Session) -> None:
    groups = defaultdict(list)
    for leftover in filter(_is_worth_saying, session.leftovers):
        groups[leftover.reason, leftover.saved].append(leftover.path)
    if groups:
        say("Not on a branch:", bold=True)
    for (reason, saved), paths in groups.items():
        say(f"  {name_some(paths)} ({reason}; {'saved' if saved else 'not saved'})")
    if (folder := lab.folder / "sessions" / str(session.number) / "saved").exists() and groups:
        say(f"  Saved files: {folder}")
    if any(one.is_carried for one in session.leftovers):
        say("  The tool gets its own back when you resume.")


def _is_worth_saying(leftover: Leftover) -> bool:
    """Nobody needs to be told of a shell's history, or of pytest's cache."""
    is_cache = leftover.reason == DEPENDENCIES and leftover.path.rstrip("_").endswith("cache")
    return bool(leftover.only_copy) or not (is_cache or leftover.reason in (AT_HOME, IN_GIT_FOLDER))


def _show_next_steps(lab: Lab, running: bool) -> None:
    name, steps = lab.name or lab.id, []
    if lab.id in runs.tickets():
        say(f"Next: patchlab runs {name} --wait | patchlab cancel {name}")
        return
    if running and lab.sandbox:
        say(f"Lab {lab.id} is running.")
        steps += [f"attach {name}", f"logs {name}"] if lab.sandbox.launched else [f"shell {name}"]
        steps += [f"stop {name}"]
    if any(map(is_unapplied, lab.repositories)):
        steps += [f"patch {name}", f"apply {name}{' --all' if len(lab.tops) > 1 else ''}"]
    if not running:
        steps += [f"resume {name}", f"destroy {name}"][: 1 if steps else 2]
    say("Next: " + " | ".join(f"patchlab {step}" for step in steps))
