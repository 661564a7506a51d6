"""Applying, undoing and publishing. An apply and a publication first show what they would do."""

import functools
import hashlib
from dataclasses import replace

from starlette.responses import Response

from patchlab.api import views
from patchlab.api.lab import Lab
from patchlab.api.review import Review
from patchlab.errors import UsageError, counted
from patchlab.web.calls import Call
from patchlab.web.operations import Dialog, Done, Operation, Outcome
from patchlab.web.routes.review import shown_review

_SELECTION = ("revision", "token", "files", "toggled")


def apply(call: Call) -> Response:
    """It applies only if the dialog has shown what these very choices do. Otherwise it shows that."""
    shown, place = shown_review(call), call.word("place") or "current"
    if place == "branch" and not call.word("branch"):
        raise UsageError("The new branch has no name.", "Give it one.")

    def work(_operation: Operation, lab: Lab) -> Outcome:
        hunks = _chosen_hunks(call, shown)
        run = functools.partial(
            replace(shown, lab=lab).apply,
            hunks,
            no_commit=place == "files",
            branch=call.word("branch") if place == "branch" else None,
            message=call.word("message") if place != "files" else None,
            conflicts=place == "markers",
        )
        result = run(dry_run=True)
        if call.word("expected") == _effect(result, place) and not _is_refused(result := run()):
            return Done(" ".join(map(_applied, result.repositories.items())), f"/labs/{lab.id}/review")
        values = {
            "result": result,
            "effect": None if _is_refused(result) else _effect(result, place),
            "has_changed": bool(call.word("expected")),
            "fields": {name: call.text(name) for name in (*_SELECTION, "branch", "message")} | {"place": place},
            "is_part": hunks is not None,
            "hazards": {(one.repository, one.path) for one in shown.files if one.may_run_on_host},
            "lab": lab.inspect(fetch=False),
        }
        return Dialog("dialogs/apply.html", values)

    return call.start_in_lab("Applying" if call.word("expected") else "Finding out what would be applied", work)


def undo(call: Call) -> Response:
    def work(_operation: Operation, lab: Lab) -> Done:
        files = sum(len(one.files) for one in lab.undo().repositories.values())
        return Done(f"Took back the changes to {counted(files, 'file')}.", f"/labs/{lab.id}/review")

    return call.start_in_lab("Undoing the apply", work)


def publish(call: Call) -> Response:
    expected, branch, draft = call.word("expected"), call.word("branch"), bool(call.word("draft"))
    if call.word("is_part"):
        raise UsageError(
            "Publishing takes all of the lab's work, and you have unticked some.",
            "Have the tool take that out, or tick it. Or apply the ticked part to a new branch, and push that.",
        )

    def work(_operation: Operation, lab: Lab) -> Outcome:
        result = lab.publish(branch=branch, draft=draft, dry_run=not expected, expected=expected)
        shown = {name: call.text(name) for name in ("revision", "token")}
        is_outdated = not expected and shown_review(call).is_outdated()
        values = {"result": result, "branch": branch, "shown": shown, "is_outdated": is_outdated}
        return Dialog("dialogs/publish.html", values)

    return call.start_in_lab("Publishing" if expected else "Finding out what would be published", work)


def _chosen_hunks(call: Call, review: Review) -> list[str] | None:
    """None for all of the work. A hunk goes as its file does, unless it is `toggled`, as `FILE:ID`."""
    files, toggled = set(call.numbers("files", len(review.files))), set(call.text("toggled").split())
    if len(files) == len(review.files) and not toggled:
        return None
    partly = {word.partition(":")[0] for word in toggled}
    numbers = [one.number for one in review.files if one.number in files or str(one.number) in partly]
    pairs = zip(numbers, review.hunks(numbers) if numbers else (), strict=True)
    if not (chosen := [one.id for n, own in pairs for one in own if (n in files) != (f"{n}:{one.id}" in toggled)]):
        raise UsageError("Nothing is chosen.", "Tick the files or hunks that you want.")
    return chosen


def _effect(result: views.ApplyResult, place: str) -> str:
    """Without what the user may still type: the message, which joins the commits, and a new branch's name."""
    parts = [
        (root, one.outcome, one.files, one.conflicts, place == "branch" or one.branch)
        for root, one in result.repositories.items()
    ]
    return hashlib.sha256(ascii((place, parts)).encode()).hexdigest()


def _is_refused(result: views.ApplyResult) -> bool:
    return any(one.refused for one in result.repositories.values())


def _applied(item: tuple[str, views.AppliedRepository]) -> str:
    root, one = item
    because = f", because {one.reason}" if one.reason else ""
    return {
        "committed": f"Added {counted(one.commit_count, 'commit')} to {one.branch} in {root}.",
        "working_tree": f"Changed {counted(len(one.files), 'file')} in {root}, with nothing committed{because}.",
        "conflict": f"Wrote conflict markers in {counted(len(one.conflicts), 'file')} in {root}.",
        "nothing": f"Nothing was applied to {root}{because}.",
    }[one.outcome]


ROUTES = [
    ("POST", "/labs/{lab}/apply", apply),
    ("POST", "/labs/{lab}/undo", undo),
    ("POST", "/labs/{lab}/publish", publish),
]
