"""The course of a run, from state to state. Each step starts from the record, so a new worker can take any up."""

import logging
from collections.abc import Mapping

from patchlab.engine import capacity
from patchlab.errors import PatchlabError
from patchlab.labs.commits import publish
from patchlab.pipeline import queue
from patchlab.pipeline.ending import end
from patchlab.pipeline.findings import examine
from patchlab.pipeline.stages import Cast
from patchlab.records import catalogue
from patchlab.records.runs import Account, Attempt, Outline, Review, Run
from patchlab.settings.configuration import load_configuration

log = logging.getLogger(__name__)

_BYTES_A_RUN = 4 * 2**30


def conduct(run: Run, variables: Mapping[str, str | None]) -> None:
    steps = {"queued": _wait, "planning": _plan, "executing": _execute, "reviewing": _review, "publishing": _publish}
    while not run.is_over:
        steps[run.state](run, Cast(run, variables))


def most_at_once() -> int:
    host = capacity.machine()
    return load_configuration().concurrent_runs or max(1, min(host.cpus, host.memory // _BYTES_A_RUN))


def _wait(run: Run, _cast: Cast) -> None:
    if queue.await_turn(run.id, most_at_once()):
        run.enter("planning")


def _plan(run: Run, cast: Cast) -> None:
    log.info("Planning, with %s.", run.parts["planner"].tool)
    run.plan = cast.play("planner", Outline)
    log.info("Plan: %s", _first_line(run.plan.summary))
    run.attempts.append(Attempt())
    run.enter("executing")


def _execute(run: Run, cast: Cast) -> None:
    log.info("Executing, with %s: attempt %d of %d.", run.parts["executor"].tool, len(run.attempts), run.retries + 1)
    account = run.attempts[-1].account = cast.play("executor", Account)
    if account.status == "blocked":
        raise PatchlabError("blocked", f"The executor gave up: {account.summary}", "Say more in the task.")
    log.info("Done: %s", _first_line(account.summary))
    run.enter("reviewing")


def _review(run: Run, cast: Cast) -> None:
    attempt = run.attempts[-1]
    if not attempt.evidence:
        attempt.work = [one.result for one in catalogue.load(run.id).repositories]
        for number, earlier in enumerate(run.attempts[:-1], 1):
            if earlier.work == attempt.work:
                log.info("This is the same work as in attempt %d, which was rejected, so the run stops.", number)
                attempt.repeats, attempt.evidence, attempt.review = number, earlier.evidence, earlier.review
                end(run, "rejected")
                return
        attempt.evidence = examine(run, cast)
        run.save()
        log.info("Evidence: %s. %s", attempt.evidence.verdict, attempt.evidence.reason)
    log.info("Reviewing, with %s.", run.parts["reviewer"].tool)
    attempt.review = cast.play("reviewer", Review)
    if not attempt.complaints:
        run.enter("publishing")
        return
    who = "The reviewer rejects it" if attempt.review.decision == "reject" else "The evidence overrules the reviewer"
    log.info("%s: %s", who, _first_line(attempt.complaints[0]))
    if len(run.attempts) > run.retries:
        end(run, "rejected")
    else:
        run.attempts.append(Attempt())
        run.enter("executing")


def _publish(run: Run, _cast: Cast) -> None:
    with catalogue.editing(run.id) as lab:
        publish(lab)
    if stuck := [one.root for one in lab.repositories if one.published != one.tip]:
        raise PatchlabError(
            "branch_refused",
            f"The work was accepted, but {lab.branch} could not be moved to it in {stuck[0]}.",
            f"If that branch is checked out, switch to another. `patchlab apply {lab.id}` works all the same.",
        )
    end(run, "succeeded")


def _first_line(text: str) -> str:
    """A tool's further lines could pass for Patchlab's own in the log."""
    return text.strip().splitlines()[0]
