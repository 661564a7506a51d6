"""The commands that review a diff, put it in the workspace, and take it out again."""

import os
from contextlib import suppress

from patchlab.errors import PatchlabError, UsageError, counted, name_some
from patchlab.repair.attempt import applying
from patchlab.repair.chat.advice import next_requirement
from patchlab.repair.chat.conversation import Chat, Command, usage_error
from patchlab.repair.chat.risks import changed_lines, review
from patchlab.repair.evidence import DIFF
from patchlab.repair.terminal import say


def diff(chat: Chat, text: str) -> None:
    """/diff [stat|show [LINES]|review]  The last diff: where it is, its size, its text, or its risks."""
    path, report = chat.diff, chat.report
    match text.split():
        case []:
            say(str(path))
        case ["stat"]:
            added, removed = (len(changed_lines(report.diff, sign)) for sign in "+-")
            say(*report.files, f"{counted(len(report.files), 'file')}, +{added} -{removed}")
        case ["show", *most] if not most[1:] and all(one.isdecimal() for one in most):
            lines, shown = report.diff.splitlines(), int(most[0]) if most else 200
            say(*lines[:shown], *([f"and {counted(len(lines) - shown, 'more line')}"] if lines[shown:] else []))
        case ["review"]:
            risk, findings = review(report)
            chat.advance("reviewed", {"risk": risk}, risk=risk, findings=findings)
            return say(*findings, f"Risk: {risk}")
        case _:
            raise usage_error(diff)
    return chat.note("diff_viewed")


def _require_applicable(chat: Chat) -> None:
    """A lab usually has uncommitted files, so only those in the diff must be unchanged since the run."""
    path, report = chat.diff, chat.report
    if chat.candidate.applied:
        raise UsageError("It is applied already.", "/rewind takes it out.")
    tested = [
        line.split()[1].partition("..")[0]
        for line in os.fsdecode(path.read_bytes()).split("\n")
        if line.startswith("index ")
    ]
    present = chat.workspace.git("hash-object", "--no-filters", "--", *report.files).split()
    dirty = [name for name, oid in zip(report.files, present, strict=True) if not oid.startswith(tuple(tested))]
    if dirty and not chat.state.allow_dirty:
        raise UsageError(
            f"Changed since the run: {name_some(dirty)}.", "Run it again, or say /permissions dirty allow."
        )
    chat.workspace.apply(path, "--check")


def apply(chat: Chat, text: str) -> None:
    """/apply [check]  See whether the diff fits, or put it in the workspace. The host is not changed."""
    if text not in ("", "check"):
        raise usage_error(apply)
    path = chat.diff
    try:
        if not text and (first := next_requirement(chat.transcript)):
            raise UsageError("It cannot be applied yet.", f"First: {first}")
        _require_applicable(chat)
        if text:
            chat.advance("checked", {"checked": True}, ready=True)
            return say("It fits.")
        with applying(chat.workspace, chat.report, path, chat.note):
            chat.advance("applied", {"applied": True}, run=chat.candidate.run)
        return say("Applied to the workspace.")
    except PatchlabError as error:
        if text:
            chat.advance("checked", {"checked": False}, ready=False, reason=error.message)
        else:
            chat.note("apply_blocked", reason=error.message)
        raise


def auto_apply(chat: Chat) -> None:
    diff(chat, "review")
    apply(chat, "check")
    if next_requirement(chat.transcript):
        chat.note("apply_deferred")
    else:
        apply(chat, "")


def _decide(chat: Chat, text: str, decision: str, command: Command) -> None:
    word, _, reason = text.partition(" ")
    if word != "apply" or not reason.strip():
        raise usage_error(command)
    if chat.diff and not (chat.candidate.risk and chat.candidate.checked):
        raise UsageError("There is nothing to decide yet.", f"First: {next_requirement(chat.transcript)}")
    chat.advance(decision, {"decision": decision}, reason=reason.strip())
    say(f"{decision.capitalize()}.")


def approve(chat: Chat, text: str) -> None:
    """/approve apply REASON  Allow a diff of high risk, or one that was rejected."""
    _decide(chat, text, "approved", approve)


def reject(chat: Chat, text: str) -> None:
    """/reject apply REASON  Block the diff until it is approved."""
    _decide(chat, text, "rejected", reject)


def rewind(chat: Chat, text: str) -> None:
    """/rewind  Take the last applied diff out of the workspace, and leave other changes. Also /undo."""
    if text:
        raise usage_error(rewind)
    applied: list[str] = []
    for event in chat.transcript.events:
        if event["kind"] in ("applied", "rewound"):
            applied = [*applied, event["run"]] if event["kind"] == "applied" else applied[:-1]
    if not applied:
        raise UsageError("No diff is applied.", "")
    chat.workspace.apply(chat.home / "runs" / applied[-1] / DIFF, "--reverse")
    if chat.state.candidate and chat.candidate.run == applied[-1]:
        chat.advance("rewound", {"applied": False, "checked": False}, run=applied[-1])
    else:
        chat.note("rewound", run=applied[-1])
    say("Rewound.")


def notice_if_undone(chat: Chat) -> None:
    """The user may take a diff out with git or an editor."""

    def fits(*flags: str) -> bool:
        with suppress(PatchlabError):
            chat.workspace.apply(chat.diff, "--check", *flags)
            return True
        return False

    if chat.state.candidate and chat.candidate.applied and fits() and not fits("--reverse"):
        chat.advance("rewound", {"applied": False, "checked": False}, run=chat.candidate.run, by_hand=True)
        say("The last diff is no longer in the workspace.")


def permissions(chat: Chat, text: str) -> None:
    """/permissions [apply auto|apply manual|dirty allow|dirty deny]  Whether to apply unasked, and to changed files."""
    match text.split():
        case ["apply", "auto" | "manual" as how]:
            chat.note("permissions", changes={"auto_apply": how == "auto"})
        case ["dirty", "allow" | "deny" as how]:
            chat.note("permissions", changes={"allow_dirty": how == "allow"})
        case words if words not in ([], ["show"]):
            raise usage_error(permissions)
    say(f"apply {'auto' if chat.state.auto_apply else 'manual'}, dirty {'allow' if chat.state.allow_dirty else 'deny'}")


COMMANDS: dict[str, Command] = {one.__name__: one for one in (diff, apply, approve, reject, rewind, permissions)}
