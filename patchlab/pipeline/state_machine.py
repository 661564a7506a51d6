"""The states of a run. Each step starts from the record, so a new worker can take over at any of them."""

from collections.abc import Mapping
from dataclasses import replace

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.labs.commits import update_branches
from patchlab.labs.lab import Lab
from patchlab.pipeline import queue
from patchlab.pipeline.ending import end_run
from patchlab.pipeline.run_evidence import gather_evidence
from patchlab.pipeline.stages import StageRunner
from patchlab.records import runs
from patchlab.records.runs import Attempt, ExecutorResult, PlannerResult, ReviewerResult, Run

_BYTES_A_RUN = 4 * 2**30


def run_to_end(context: Context, run: Run, variables: Mapping[str, str | None]) -> None:
    steps = {"queued": _wait, "planning": _plan, "executing": _execute, "reviewing": _review, "publishing": _publish}
    while not run.is_over:
        with replace(context) as fresh:  # Each step reads the settings again.
            steps[run.state](fresh, run, StageRunner(Lab(fresh, run.id), run, variables))


def most_at_once(context: Context) -> int:
    host = context.engine.machine
    return context.configuration.concurrent_runs or max(1, min(host.cpus, host.memory // _BYTES_A_RUN))


def _wait(context: Context, run: Run, stages: StageRunner) -> None:
    if queue.await_turn(context, run.id, most_at_once(context)):
        runs.change_state(context, run, "planning")


def _plan(context: Context, run: Run, stages: StageRunner) -> None:
    stages.report(f"Planning, with {stages.tool('planner')}.")
    run.plan = stages.run_stage("planner", PlannerResult)
    stages.report(f"Plan: {_first_line(run.plan.summary)}")
    run.attempts.append(Attempt())
    runs.change_state(context, run, "executing")


def _execute(context: Context, run: Run, stages: StageRunner) -> None:
    stages.report(f"Executing, with {stages.tool('executor')}: attempt {len(run.attempts)} of {run.retries + 1}.")
    result = run.attempts[-1].account = stages.run_stage("executor", ExecutorResult)
    if result.status == "blocked":
        raise PatchlabError("blocked", f"The executor gave up: {result.summary}", "Say more in the task.")
    stages.report(f"Done: {_first_line(result.summary)}")
    runs.change_state(context, run, "reviewing")


def _review(context: Context, run: Run, stages: StageRunner) -> None:
    attempt = run.attempts[-1]
    if not attempt.evidence:
        attempt.work = [one.result for one in Lab(context, run.id).repositories]
        for number, earlier in enumerate(run.attempts[:-1], 1):
            if earlier.work == attempt.work:
                stages.report(f"This is the same work as in attempt {number}, which was rejected, so the run stops.")
                attempt.repeats, attempt.evidence, attempt.review = number, earlier.evidence, earlier.review
                end_run(context, run, "rejected")
                return
        attempt.evidence = gather_evidence(run, stages)
        runs.save(context, run)
        stages.report(f"Evidence: {attempt.evidence.verdict}. {attempt.evidence.reason}")
    stages.report(f"Reviewing, with {stages.tool('reviewer')}.")
    attempt.review = stages.run_stage("reviewer", ReviewerResult)
    if not attempt.complaints:
        runs.change_state(context, run, "publishing")
        return
    who = "The reviewer rejects it" if attempt.review.decision == "reject" else "The evidence overrules the reviewer"
    stages.report(f"{who}: {_first_line(attempt.complaints[0])}")
    if len(run.attempts) > run.retries:
        end_run(context, run, "rejected")
    else:
        run.attempts.append(Attempt())
        runs.change_state(context, run, "executing")


def _publish(context: Context, run: Run, stages: StageRunner) -> None:
    with Lab(context, run.id).editing() as lab:
        update_branches(lab)
    if stuck := [one.root for one in lab.repositories if one.published != one.tip]:
        raise PatchlabError(
            "branch_refused",
            f"The work was accepted, but {lab.branch} could not be moved to it in {stuck[0]}.",
            f"If that branch is checked out, switch to another. `patchlab apply {lab.id}` works all the same.",
        )
    end_run(context, run, "succeeded")


def _first_line(text: str) -> str:
    """A tool's further lines could pass for Patchlab's own in the log."""
    return text.strip().splitlines()[0]
