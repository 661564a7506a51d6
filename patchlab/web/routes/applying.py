"""Applying, undoing and publishing. An apply and a publication first show what they would do."""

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
    shown, is_confirmed, place = shown_review(call), bool(call.word("confirmed")), call.text("place")
    if place == "branch" and not call.word("branch"):
        raise UsageError("The new branch has no name.", "Give it one.")

    def work(_operation: Operation, lab: Lab) -> Outcome:
        hunks = _chosen_hunks(call, shown)
        result = replace(shown, lab=lab).apply(
            hunks,
            dry_run=not is_confirmed,
            no_commit=place == "files",
            branch=call.word("branch") if place == "branch" else None,
            message=call.word("message") if place != "files" else None,
            conflicts=place == "markers",
        )
        if is_confirmed and not any(one.refused for one in result.repositories.values()):
            return Done(" ".join(map(_applied, result.repositories.items())), f"/labs/{lab.id}/review")
        selection = {name: call.text(name) for name in _SELECTION}
        hazards = {(one.repository, one.path) for one in shown.files if one.may_run_on_host}
        values = {"result": result, "selection": selection, "is_part": hunks is not None, "hazards": hazards}
        return Dialog("dialogs/apply.html", values)

    return call.start_in_lab("Applying" if is_confirmed else "Finding out what would be applied", work)


def undo(call: Call) -> Response:
    def work(_operation: Operation, lab: Lab) -> Done:
        files = sum(len(one.files) for one in lab.undo().repositories.values())
        return Done(f"Took back the changes to {counted(files, 'file')}.", f"/labs/{lab.id}/review")

    return call.start_in_lab("Undoing the apply", work)


def publish(call: Call) -> Response:
    expected, branch, draft = call.word("expected"), call.word("branch"), bool(call.word("draft"))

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
