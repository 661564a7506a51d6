"""Showing runs: as they go, as they ended, and beside the others of their race."""

from collections.abc import Callable, Iterator, Sequence

from patchlab import events
from patchlab.api import views
from patchlab.api.jobs import JobCancelled
from patchlab.cli.client import client, finish, show_event
from patchlab.cli.output import say
from patchlab.errors import counted

Line = tuple[str, str | None]  # With its colour.

COLOURS = {"succeeded": "green", "verified": "green", "cancelled": "yellow", "tests_changed": "yellow"}
COLOURS |= {"waiting": "yellow", "idle": "green"}
COLOURS |= dict.fromkeys(["rejected", "failed", "regression", "tampered"], "red")


def minutes(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


def follow(ids: Sequence[str]) -> list[views.Run]:
    """Show the runs' logs until all have ended. Returns them best first."""

    def on_event(event: events.Event) -> None:
        if isinstance(event, events.RunProgress):
            say(f"{event.run}: " * (len(ids) > 1) + event.line)
        else:
            show_event(event)

    try:
        return finish(client(on_event=on_event).follow_runs(ids))
    except JobCancelled:
        endings = "; ".join(f"patchlab cancel {run.id}" for run in client().runs() if run.id in ids and not run.is_over)
        say(f"No longer following. The work goes on, unless you end it: {endings}")
        raise


def show_outcome(run: views.RunResult, write: Callable[[str, str | None], None]) -> None:
    for line in (*describe(run), *compare(run.race)):
        write(*line)
    name, evidence = run.name or run.id, run.rounds[-1].evidence if run.rounds else None
    steps = ["patch", "resume", "destroy"] if run.has_unapplied_work else ["resume", "destroy"]
    steps = [f"{step} {name}" for step in (steps if run.is_over else ["logs", "cancel"])]
    if run.state == "succeeded" and run.has_unapplied_work:
        steps[1:] = [f"apply {name}{' --all' * (len(run.roots) > 1)}"]
    if run.state == "succeeded" and evidence and (evidence.verdict == "tests_changed" or evidence.removed):
        say(f"It changes tests. If you agree with the report: patchlab verify {name} --accept='*'")
    say("Next: " + " | ".join(f"patchlab {step}" for step in steps))


def describe(run: views.Run) -> Iterator[Line]:
    yield f"Run {run.id}: {run.state}", COLOURS.get(run.state)
    if run.failure:
        yield from _lines(f"While {run.failure.stage}: {run.failure.cause}\n{run.failure.hint}", "red")
    yield from _lines(f"Task: {run.task.strip()}")
    for fallback in run.fallbacks:
        yield from _lines(f"Fallback: {fallback}", "yellow")
    if run.plan:
        yield from _lines(f"Plan, by {run.played_by('planner')}: {run.plan.summary}")
        for number, step in enumerate(run.plan.steps, 1):
            yield from _lines(f"  {number}. {step}")
    for number, attempt in enumerate(run.rounds, 1):
        said = f": {attempt.account.summary}" if attempt.account else ""
        yield from _lines(f"Attempt {number}, by {run.played_by('executor', number)}{said}")
        yield from _judgement(attempt, run.played_by("reviewer", number))
    if run.rounds and run.rounds[-1].report:
        yield f"Report: {run.rounds[-1].report}", None


def compare(race: Sequence[views.Run]) -> Iterator[Line]:
    if len(race) > 1:
        yield f"The race{'' if all(one.is_over for one in race) else ' so far'}, best first:", None
        width = max(len(one.tools["executor"]) for one in race)
        for run in race:
            found, tool = run.rounds[-1].evidence if run.rounds else None, run.tools["executor"]
            facts = (
                [found.verdict, f"{counted(found.mended, 'test')} mended", counted(found.lines, "line")]
                if found
                else []
            )
            facts.append(counted(run.attempts, "attempt"))
            if (last := run.played_by("executor", run.attempts)) != tool:
                facts.append(f"taken over by {last}")
            yield f"  {run.id}  {tool:{width}}  {run.state:10} {', '.join(facts)}", COLOURS.get(run.state)


def _judgement(attempt: views.Round, reviewer: str) -> Iterator[Line]:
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
