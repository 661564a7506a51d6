"""Showing runs: as they go, as they ended, and beside their rivals."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime

import msgspec

from patchlab.cli.output import say
from patchlab.errors import counted
from patchlab.evidence import shelf
from patchlab.labs.status import is_unapplied
from patchlab.pipeline import queue
from patchlab.pipeline.standings import best_first
from patchlab.records import catalogue, runs
from patchlab.records.runs import Attempt, Run

log = logging.getLogger(__name__)

Line = tuple[str, str | None]  # With its colour.

COLOURS = {"succeeded": "green", "verified": "green", "cancelled": "yellow", "tests_changed": "yellow"}
COLOURS |= dict.fromkeys(["rejected", "failed", "regression", "tampered"], "red")
HEADINGS = ["ID", "STATE", "TOOL", "ATTEMPTS", "VERDICT", "TIME"]


def run_json(run: Run) -> dict[str, object]:
    rounds = [
        msgspec.to_builtins(one) | {"report": one.evidence and str(shelf.folder_of(one.evidence.id) / "report.html")}
        for one in run.attempts
    ]
    return {
        "id": run.id,
        "state": run.state,
        "attempts": len(run.attempts),
        "task": run.task,
        "tools": {role: part.tool for role, part in run.parts.items()},
        "verdict": run.evidence and run.evidence.verdict,
        **msgspec.to_builtins({"failure": run.failure, "plan": run.plan, "history": run.history}),
        "rounds": rounds,
    }


def outcome_json(rivals: Sequence[Run], chosen: str | None = None) -> dict[str, object]:
    return run_json(_pick(rivals, chosen)) | {"race": [run_json(one) for one in rivals] if rivals[1:] else []}


def race_of(run: Run) -> list[Run]:
    """With those of its rivals that have not been destroyed, best first."""
    return best_first(filter(None, map(runs.find, run.race))) or [run]


def row_of(run: Run) -> list[str]:
    verdict = run.evidence.verdict if run.evidence else "-"
    return [run.id, run.state, run.parts["executor"].tool, str(len(run.attempts)), verdict, time_taken(run)]


def time_taken(run: Run) -> str:
    """Less the time in the queue."""
    times = [datetime.fromisoformat(step.started) for step in run.history[1:]] + [datetime.now(UTC)] * (not run.is_over)
    return "{}:{:02}".format(*divmod(int((times[-1] - times[0]).total_seconds()), 60))


def follow(ids: Sequence[str]) -> list[Run]:
    """Pass on what the runs' workers say, until all have ended. Returns those that are left, best first."""
    try:
        with ExitStack() as stack:
            logs = {one: stack.enter_context(runs.load(one).log.open(errors="replace")) for one in ids}
            while True:
                over = runs.tickets().keys().isdisjoint(ids)
                for lab_id, file in logs.items():
                    for line in file:
                        say(f"{lab_id}: " * (len(ids) > 1) + line.removesuffix("\n"))
                if over:
                    return best_first([*filter(None, map(runs.find, ids))] or map(runs.load, ids))
                queue.tend()
                time.sleep(0.2)
    except KeyboardInterrupt:
        endings = "; ".join(f"patchlab cancel {one}" for one in runs.tickets() if one in ids)
        say(f"No longer following. The work goes on, unless you end it: {endings}")
        raise


def show_outcome(rivals: Sequence[Run], write: Callable[[str, str | None], None], chosen: str | None = None) -> None:
    run = _pick(rivals, chosen)
    for line in (*describe(run), *compare(rivals)):
        write(*line)
    lab = catalogue.load(run.id)
    steps = ["patch", "resume", "destroy"] if any(map(is_unapplied, lab.repositories)) else ["resume", "destroy"]
    steps = [f"{step} {lab.name or lab.id}" for step in (steps if run.is_over else ["logs", "cancel"])]
    if run.state == "succeeded" and len(steps) == 3:
        steps[1:] = [f"apply {lab.name or lab.id}{' --all' * (len(lab.tops) > 1)}"]
    if run.state == "succeeded" and run.evidence and (run.evidence.verdict == "tests_changed" or run.evidence.removed):
        say(f"It changes tests. If you agree with the report: patchlab verify {lab.name or lab.id} --accept='*'")
    say("Next: " + " | ".join(f"patchlab {step}" for step in steps))


def describe(run: Run) -> Iterator[Line]:
    yield f"Run {run.id}: {run.state}", COLOURS.get(run.state)
    if run.failure:
        yield from _lines(f"While {run.failure.stage}: {run.failure.cause}\n{run.failure.hint}", "red")
    yield from _lines(f"Task: {run.task.strip()}")
    if run.plan:
        yield from _lines(f"Plan, by {run.parts['planner'].tool}: {run.plan.summary}")
        for number, step in enumerate(run.plan.steps, 1):
            yield from _lines(f"  {number}. {step}")
    for number, attempt in enumerate(run.attempts, 1):
        said = f": {attempt.account.summary}" if attempt.account else ""
        yield from _lines(f"Attempt {number}, by {run.parts['executor'].tool}{said}")
        yield from _judgement(attempt, run.parts["reviewer"].tool)
    if run.evidence:
        yield f"Report: {shelf.folder_of(run.evidence.id) / 'report.html'}", None


def compare(rivals: Sequence[Run]) -> Iterator[Line]:
    if len(rivals) > 1:
        yield f"The race{'' if all(one.is_over for one in rivals) else ' so far'}, best first:", None
        width = max(len(one.parts["executor"].tool) for one in rivals)
        for run in rivals:
            found, tool = run.evidence, run.parts["executor"].tool
            facts = (
                [found.verdict, f"{counted(found.mended, 'test')} mended", counted(found.lines, "line")]
                if found
                else []
            )
            facts.append(counted(len(run.attempts), "attempt"))
            yield f"  {run.id}  {tool:{width}}  {run.state:10} {', '.join(facts)}", COLOURS.get(run.state)


def _judgement(attempt: Attempt, reviewer: str) -> Iterator[Line]:
    if attempt.repeats:
        yield f"  It is the same work as in attempt {attempt.repeats}, so the run stopped.", "red"
        return
    if found := attempt.evidence:
        yield from _lines(f"  Evidence: {found.verdict}. {found.reason}", COLOURS.get(found.verdict))
    if review := attempt.review:
        overruled = ", but the evidence overrules it" if review.decision == "accept" and attempt.complaints else ""
        yield f"  Review, by {reviewer}: {review.decision}{overruled}", "red" if attempt.complaints else "green"
        for reason in attempt.complaints or review.reasons:
            yield from _lines(f"    - {reason}")


def _lines(text: str, colour: str | None = None) -> Iterator[Line]:
    """Further lines are indented, so that none of a tool's can pass for one of Patchlab's."""
    first, *rest = text.expandtabs(4).splitlines()
    yield first, colour
    yield from ((f"      {line}", colour) for line in rest)


def _pick(rivals: Sequence[Run], chosen: str | None) -> Run:
    return next((one for one in rivals if one.id == chosen), rivals[0])
