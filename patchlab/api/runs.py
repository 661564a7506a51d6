"""Queueing, following and describing unattended runs."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from typing import Any

from patchlab import events
from patchlab.api import views
from patchlab.api.keywords import Keywords, RunKeywords, refuse_together
from patchlab.api.recovery import recovered_labs
from patchlab.context import Context
from patchlab.errors import PatchlabError, UsageError
from patchlab.evidence import report_store
from patchlab.evidence.report import RepositoryTrees, Summary
from patchlab.labs.lab import Lab
from patchlab.labs.status import is_unapplied
from patchlab.pipeline.ranking import best_first
from patchlab.records import runs
from patchlab.records.runs import Attempt, Run


def queue_runs(context: Context, prompt: str | None, given: Mapping[str, Any]) -> views.RunResult:
    from patchlab.api.requests import parse_lab_name, session_request, sources_of_new_lab, starting_point, with_start
    from patchlab.pipeline.submission import RunOptions, submit
    from patchlab.settings import values
    from patchlab.settings.project import MAX_RETRIES

    own = Keywords(given, RunKeywords)
    if prompt is None and own["issue"] is None:
        raise UsageError("There is no task.", "Give a PROMPT, or --issue.")
    executors = own.many("tool", str)
    refuse_together({"Several --tool flags": len(set(executors)) > 1}, {"arguments after --": own["tool_arguments"]})
    options = RunOptions(
        executors,
        {"planner": own["planner"], "reviewer": own["reviewer"]},
        own.number("retries", 0, MAX_RETRIES),
        own.one("timeout", values.parse_duration),
        own.number("token_budget", 1),
        own.many("test", values.parse_command),
        own.many("fallback", values.parse_tool),
    )
    shared = Keywords({**given, "prompt": prompt, "tool": None, "timeout": None})
    request = session_request(context, shared, sources_of_new_lab(context, own), own.one("name", parse_lab_name))
    recovered_labs(context)
    request = with_start(context, request, starting_point(context, own), own.one("issue", str))
    return race_view(context, submit(context, request, options))


def follow(context: Context, ids: Sequence[str]) -> list[Run]:
    """Pass on the runs' logs until all have ended. Returns those that have not been destroyed, best first."""
    from patchlab.pipeline.queue import restart_dead_workers

    with ExitStack() as stack:
        known = [runs.load(context, one).id for one in ids]
        logs = {one: stack.enter_context(runs.log_file(context, one).open(errors="replace")) for one in known}
        while True:
            over = runs.tickets(context).keys().isdisjoint(ids)
            for lab_id, file in logs.items():
                for line in file:
                    context.emit(events.RunProgress(lab_id, line.removesuffix("\n")))
            if over:
                left = [run for one in ids if (run := runs.find(context, one))]
                return best_first(left or [runs.load(context, one) for one in ids])
            restart_dead_workers(context)
            context.cancellation.sleep(0.2)


def race_of(context: Context, lab_id: str) -> list[Run]:
    """A run, and the others of its race that have not been destroyed, best first."""
    run = runs.load(context, lab_id)
    return best_first(other for one in run.race if (other := runs.find(context, one))) or [run]


def race_view(context: Context, race: Sequence[Run], chosen: str | None = None) -> views.RunResult:
    found = [run_view(Lab(context, one.id), one) for one in race]
    main = next((one for one in found if one.id == chosen), found[0])
    return views.extended(views.RunResult, main, race=found if found[1:] else [])


def run_view(lab: Lab, run: Run) -> views.Run:
    def page(attempt: Attempt) -> str | None:
        return (
            str(report_store.folder_of(lab.context, attempt.evidence.id) / "report.html") if attempt.evidence else None
        )

    times = [datetime.fromisoformat(step.started) for step in run.history[1:]] + [datetime.now(UTC)] * (not run.is_over)
    return views.Run(
        id=run.id,
        state=run.state,
        attempts=len(run.attempts),
        task=run.task,
        tools={role: part.tool for role, part in run.parts.items()},
        verdict=run.evidence.verdict if run.evidence else None,
        failure=run.failure,
        fallbacks=run.fallbacks,
        plan=run.plan,
        history=run.history,
        rounds=[views.extended(views.Round, one, report=page(one)) for one in run.attempts],
        name=lab.name,
        roots=[one.root for one in lab.top_level],
        seconds=(times[-1] - times[0]).total_seconds(),
        is_over=run.is_over,
        has_unapplied_work=any(map(is_unapplied, lab.repositories)),
    )


def overview(lab: Lab, summary: views.LabSummary, reports: Sequence[Summary]) -> views.LabOverview:
    run = None
    with suppress(PatchlabError):
        run = runs.find(lab.context, lab.id)
    trees = [RepositoryTrees(one.root, one.base, one.result) for one in lab.repositories]
    verdict: str | None = own.verdict if (own := report_store.latest_for(reports, lab.id, trees)) else None
    if not verdict and run and run.evidence and lab.sessions[-1].role:
        verdict = run.evidence.verdict
    return views.LabOverview(summary, summary.task or "", verdict, run_view(lab, run).seconds if run else None)
