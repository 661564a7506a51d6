"""One repair: reproduce, retrieve, propose, gate, validate. It leaves the workspace as it was, and a diff."""

import logging
import os
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from patchlab.errors import PatchlabError, UsageError, counted
from patchlab.repair.budget import Budget
from patchlab.repair.context import select_context
from patchlab.repair.endpoints import with_model
from patchlab.repair.evidence import DIFF, Evidence, Report, Trial
from patchlab.repair.failures import LAYERS, Failure
from patchlab.repair.fallbacks import with_fallbacks
from patchlab.repair.gate import admit
from patchlab.repair.hooks import fire
from patchlab.repair.instructions import read_instructions
from patchlab.repair.job import Job
from patchlab.repair.policy import Command
from patchlab.repair.preflight import command_of, preflight
from patchlab.repair.retrieval.query import parse_query
from patchlab.repair.runtimes.interface import Proposal, Rejection, RepairTask, runtime_named
from patchlab.repair.validation import Run, require_repaired, require_started, run_tests
from patchlab.repair.workspace import Workspace

log = logging.getLogger(__name__)

_QUERY_OUTPUT = 20_000
_TOLD_TRIALS = 5
_TRIAL_CHARACTERS = 4000


def attempt(
    workspace: Workspace, job: Job, issue: str, home: Path, guidance: str = "", *, keep: bool = False
) -> Report:
    """With `keep`, the diff is then applied. Whatever goes wrong ends up in the report."""
    runtime = job.chosen_runtime
    job = structs.replace(job, runtime=runtime)
    if runtime == "search":
        job = structs.replace(job, model=None, fallbacks=())
    else:
        with suppress(UsageError):  # The preflight reports it.
            job = with_model(job)
    evidence, budget = Evidence(home, issue, job), Budget(job)
    report, diff = evidence.report, evidence.folder / DIFF
    evidence.note("started", issue=issue, settings=job)
    try:
        reproduced = _repair(workspace, guidance, budget, evidence)
        if keep:
            diff.write_bytes(os.fsencode(report.diff))
            with applying(workspace, report, diff, evidence.note):
                evidence.note("applied")
        if not reproduced:
            raise Failure("not_reproduced", "The edit breaks no test, but none shows that it mends anything.")
    except BaseException as error:
        failure = _as_failure(error, evidence)
        report.failure_class, report.detail, report.hint = failure.code, failure.message, failure.hint
        if isinstance(error, SystemExit):
            raise
    finally:
        report.repaired, report.layer = report.failure_class is None, LAYERS.get(report.failure_class or "")
        report.usage, report.seconds["total"] = budget.usage, round(budget.seconds, 2)
        evidence.note("ended", failure_class=report.failure_class, detail=report.detail)
        report = evidence.close()
    if report.failure_class != "preflight_failed":
        fire(workspace, "PostRun", evidence.note, issue, repaired=report.repaired, folder=str(evidence.folder))
    return report


@contextmanager
def applying(workspace: Workspace, report: Report, diff: Path, note: Callable[..., None]) -> Iterator[None]:
    """Apply the diff between its hooks. The caller records that in the `with` block."""
    fire(workspace, "PreApply", note, report.issue, diff=str(diff), files=report.files)
    workspace.apply(diff)
    yield
    fire(workspace, "PostApply", note, report.issue, diff=str(diff), files=report.files)


def _as_failure(error: BaseException, evidence: Evidence) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, KeyboardInterrupt | SystemExit):
        return Failure("interrupted", "It was interrupted.")
    name = evidence.log("error", "".join(traceback.format_exception(error)))
    if isinstance(error, PatchlabError):
        return Failure("internal", error.message, error.hint)
    return Failure("internal", f"{type(error).__name__}: {error}", f"Please report this, with {name}.")


def _repair(workspace: Workspace, guidance: str, budget: Budget, evidence: Evidence) -> bool:
    """Puts a diff that passes the tests in the report, or raises. Returns whether they had failed without it."""
    job, report = budget.job, evidence.report
    command = _prepare(workspace, budget, evidence)
    before = _reproduce(workspace, command, budget, evidence)
    with evidence.timing("retrieval"):
        tests = sorted({name.partition("::")[0] for name in before.failed})
        query = parse_query(report.issue, before.output[-_QUERY_OUTPUT:] if before.exit_code != 0 else "", tests)
        context, instructions = select_context(workspace, job, query), read_instructions(workspace, job)
    evidence.keep_context(context)
    report.instructions = [*instructions]
    task = RepairTask(
        report.issue, guidance, workspace, command, before, query, context, instructions, budget, evidence
    )

    log.info("Looking for a repair with %s.", job.chosen_runtime)
    with_fallbacks(budget, evidence, lambda: _try_proposals(_with_earlier_trials(task)))
    if before.exit_code != 0 and not before.was_cut_short:
        _check_not_flaky(task)
    return before.exit_code != 0


def _try_proposals(task: RepairTask) -> None:
    evidence = task.evidence
    with closing(runtime_named(task.job.chosen_runtime)(task)) as proposals:
        while not evidence.report.diff:
            with evidence.timing("runtime"):
                proposal = next(proposals, None)
            if proposal is None:
                raise _closest_failure(evidence.report, task.before)
            with evidence.timing("validation"):
                _try(proposal, task)


def _with_earlier_trials(task: RepairTask) -> RepairTask:
    """A fallback starts a conversation of its own, and is told of the edits that have failed."""
    tried = [
        f"This edit was tried already, and undone. {one.detail}\n{one.diff[:_TRIAL_CHARACTERS]}"
        for one in task.evidence.report.trials[-_TOLD_TRIALS:]
        if one.diff
    ]
    return replace(task, guidance="\n\n".join(filter(None, [task.guidance, *tried])), rejections=[])


def _prepare(workspace: Workspace, budget: Budget, evidence: Evidence) -> Command:
    job, report = budget.job, evidence.report
    with evidence.timing("preflight"):
        checks = preflight(workspace, job, report.issue)
        evidence.note("preflight", checks=checks)
        if problems := [one.detail for one in checks if not one.passed]:
            raise Failure("preflight_failed", " ".join(problems))
        command = command_of(workspace, job)
        report.settings = structs.replace(job, test_command=command.text)
        fire(workspace, "PreRun", evidence.note, report.issue, runtime=job.runtime, model=job.model)
        with_fallbacks(budget, evidence, lambda: _check_model(budget, evidence))
    return command


def _check_model(budget: Budget, evidence: Evidence) -> None:
    if budget.job.model and budget.job.live_check:
        from patchlab.repair.models import check_live

        check_live(budget, evidence)


def _reproduce(workspace: Workspace, command: Command, budget: Budget, evidence: Evidence) -> Run:
    log.info("Running `%s`.", command.text)
    with evidence.timing("reproduction"), workspace.restored():
        before = run_tests(workspace, command, budget.job, budget.seconds_left())
    evidence.note(
        "reproduced", exit_code=before.exit_code, failed=before.failed, log=evidence.log("before", before.output)
    )
    evidence.report.failing = before.failed[:200]
    require_started(before)
    budget.seconds_left()
    if before.exit_code == 0 and not (budget.job.unreproduced and budget.job.model):
        hint = "Add a test that shows the bug. With --unreproduced, a model proposes an edit all the same."
        raise Failure("not_reproduced", "The tests pass as they are, so they cannot prove a repair.", hint)
    ending = "It was cut short" if before.was_cut_short else f"It ended with exit code {before.exit_code}"
    log.info("%s%s.", ending, f", and {counted(len(before.failed), 'test')} failed" if before.failed else "")
    return before


def _try(proposal: Proposal, task: RepairTask) -> None:
    workspace, evidence, before, report = task.workspace, task.evidence, task.before, task.evidence.report
    trial, output = Trial(reason=proposal.reason), ""
    evidence.note("proposed", reason=proposal.reason, edits=proposal.edits)
    try:
        changed = admit(workspace, proposal.edits, task.command.words)
        with workspace.restored():
            for path, text in changed.items():
                workspace.write(path, text)
            trial.diff = workspace.diff(changed)
            after = run_tests(workspace, task.command, task.job, min(proposal.seconds, task.budget.seconds_left()))
        output, trial.log = after.output, evidence.log(f"trial-{len(report.trials) + 1}", after.output)
        if after.exit_code is None:
            task.budget.seconds_left()
        require_repaired(before, after)
        report.diff, report.files, report.detail = trial.diff, [*changed], proposal.reason
    except Failure as failure:
        if failure.code == "budget_spent":
            raise
        trial.failure_class, trial.detail = failure.code, failure.message
        task.rejections.append(Rejection(failure.message, output))
    report.trials.append(trial)
    evidence.note("judged", failure_class=trial.failure_class, detail=trial.detail, log=trial.log)
    log.info("Edit %d: %s", len(report.trials), trial.detail or "the tests pass.")


def _closest_failure(report: Report, before: Run) -> Failure:
    hint = "All the command's tests have to pass, so narrow --test-command if some fail for another reason."
    if hung := before.named("hung"):
        hint = (
            f"{hung[0]} was cut short after {report.settings.hang_after:g} s. If it is only slow, raise --hang-after."
        )
    elif missing := re.search(r"ModuleNotFoundError: (No module named \S+)", before.output):
        hint = f"The tests could not import something ({missing[1]}). Check --test-command and the dependencies."
    if not report.trials:
        screened = f" None of {counted(report.screened, 'candidate')} passed." if report.screened else ""
        return Failure("no_proposal", f"The runtime proposed no edit.{screened}", hint)
    nearest = max(reversed(report.trials), key=lambda trial: trial.log is not None)
    return Failure(nearest.failure_class or "internal", nearest.detail, hint if nearest.log else "")


def _check_not_flaky(task: RepairTask) -> None:
    """A test that fails only now and then would make any edit look like a repair."""
    with task.evidence.timing("reproduction"), task.workspace.restored():
        again = run_tests(task.workspace, task.command, task.job, task.job.test_timeout, whole=False)
    if again.exit_code == 0:
        task.evidence.log("again", again.output)
        task.evidence.report.diff, task.evidence.report.files = "", []
        raise Failure("flaky", "The tests now pass without the edit too.", "Make the failing test repeatable.")
