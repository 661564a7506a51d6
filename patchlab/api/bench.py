"""Benchmarks. `folder` is always the one that holds the tasks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeVar, Unpack, get_args

from patchlab.api import bench_views as views
from patchlab.api.jobs import Job, one_call
from patchlab.api.keywords import (
    BenchRunKeywords,
    Keywords,
    PathText,
    PoolKeywords,
    TaskKeywords,
    Texts,
    ThresholdKeywords,
    TrustKeywords,
    refuse_together,
)
from patchlab.api.requests import parse_ref, parse_source, session_request
from patchlab.api.views import extended
from patchlab.bench.adding import IssueRequest, add_issue, read_test_patch
from patchlab.bench.agent_files import write_agent_files
from patchlab.bench.agents import set_up_agent
from patchlab.bench.exchange import exporting
from patchlab.bench.exchange.importing import import_tasks
from patchlab.bench.exchange.swebench import holds_predictions, read_predictions
from patchlab.bench.history import TaskOptions
from patchlab.bench.mining import mine, source_and_options
from patchlab.bench.reports import summaries_of, write_report
from patchlab.bench.results import FAULTS, Stage
from patchlab.bench.revalidation import revalidate
from patchlab.bench.running import ExecutionOptions, grade_patches, replay, run_agent, select
from patchlab.bench.runs import RunFolder, find_run, latest_runs, runs_of
from patchlab.bench.scores import Score, Thresholds, score
from patchlab.bench.suite import Suite
from patchlab.bench.task import PATCH_BYTES
from patchlab.context import Context
from patchlab.errors import PatchlabError, UsageError, name_some
from patchlab.settings import values
from patchlab.settings.configuration import check_image_name
from patchlab.workspace.paths import matcher

T = TypeVar("T")
_ATTEMPT_SECONDS = 1800.0


class Bench:
    def __init__(self, new_context: Callable[[Keywords | None], Context]) -> None:
        self._new_context = new_context

    def mine(
        self,
        repository: PathText,
        *,
        out: PathText,
        max_commits: int = 200,
        retry: bool = False,
        **keywords: Unpack[TaskKeywords],
    ) -> Job[views.Mined]:
        """Make a task of each commit whose tests fail without its code and pass with it."""
        given = Keywords(keywords, TaskKeywords).including(max_commits=max_commits)
        options, most, jobs = _task_options(given), given.number("max_commits", 1) or 1, given.number("jobs", 1, 1000)

        def run(context: Context) -> views.Mined:
            source, full = source_and_options(context, Path(repository), options)
            found = mine(source, context.path(Path(out)), full, most, jobs, retry=retry)
            rejected = [views.RejectedCommit(commit, one.title, one.reason) for commit, one in found.rejected.items()]
            return views.Mined(found.candidates, found.new, len(found.tasks), found.tasks, rejected, found.faults)

        return Job(self._new_context(given), run)

    def add(
        self,
        folder: PathText,
        *,
        repo: PathText = ".",
        issue: int | PathText,
        base: str | None = None,
        tests: PathText | None = None,
        **keywords: Unpack[TaskKeywords],
    ) -> Job[views.Added]:
        """Make a task of an open issue. One whose failure is not `reproduced` is recorded, and never counted."""
        given = Keywords(keywords, TaskKeywords).including(repo=repo, issue=issue, base=base, tests=tests)
        context, options = self._new_context(given), _task_options(given)
        if not (options.tests or tests):
            raise UsageError(
                "Say what shows the issue.", "Pass a failing command with --test, or a patch with --tests."
            )
        (place,), (reference,) = given.many("repo", lambda text: parse_source(context, text)), given.many("issue", str)
        start = given.one("base", parse_ref)

        def run(context: Context) -> views.Added:
            patch = read_test_patch(context.path(Path(tests))) if tests else b""
            request = IssueRequest(place, reference, start, patch, options)
            task, added = add_issue(context, context.path(Path(folder)), request)
            last = added.gates[-1]
            reason = "" if last.passed else last.detail
            return views.Added(task, added.title, added.issue, last.passed, last.name, reason, added.gates)

        return Job(context, run)

    def import_tasks(
        self, path: PathText, *, out: PathText, repository: PathText | None = None, **keywords: Unpack[TaskKeywords]
    ) -> Job[views.Imported | views.BenchRun]:
        """Validate and add other harnesses' tasks. A file of SWE-bench predictions is graded instead."""
        given = Keywords(keywords, TaskKeywords)
        options, execution = _task_options(given), _execution(given)

        def run(context: Context) -> views.Imported | views.BenchRun:
            file, folder = context.path(Path(path)), context.path(Path(out))
            if not file.is_dir() and holds_predictions(file):
                suite = Suite.open(context, folder)
                return _grade_predictions(suite, suite.ids(), file, None, execution)
            source, full = source_and_options(context, Path(repository), options) if repository else (None, options)
            found = import_tasks(context, file, folder, source, full, execution.jobs)
            return views.Imported(found.imported, found.present, _skipped(found.skipped))

        return Job(self._new_context(given), run)

    def tasks(self, folder: PathText) -> list[views.TaskSummary]:
        """Newest first."""
        with self._open(folder) as suite:
            found = [
                views.TaskSummary(
                    one.id,
                    one.title,
                    one.commit,
                    one.date,
                    len(one.fail_to_pass),
                    len(one.pass_to_pass),
                    len(one.flaky),
                    bool(one.issue),
                )
                for one in (bundle.task for bundle in suite.bundles(suite.ids(), {}))
            ]
        return sorted(found, key=lambda one: one.date, reverse=True)

    def rejected(self, folder: PathText) -> list[views.RejectedCommit]:
        """The commits that made no task."""
        with self._open(folder) as suite:
            return [
                views.RejectedCommit(commit, one.title, one.reason) for commit, one in suite.record().rejected.items()
            ]

    def unreproduced(self, folder: PathText) -> list[views.Unreproduced]:
        """The issues that made no task, each with the gate that stopped it."""
        with self._open(folder) as suite:
            return suite.record().unreproduced

    def runs(self, folder: PathText) -> list[Score]:
        with self._open(folder) as suite:
            return [score(one.run, summaries_of(one)) for one in runs_of(suite)]

    def show(self, folder: PathText, task: str) -> views.TaskDetails:
        with self._open(folder) as suite:
            bundle = suite.load(*suite.find([task]))
            added = suite.record().issues.get(bundle.task.id)
        texts = {"prompt": bundle.prompt, "hidden_tests": bundle.hidden_tests, "oracle": bundle.oracle}
        path = str(suite.folder / "tasks" / bundle.task.id)
        return extended(views.TaskDetails, bundle.task, path=path, gates=added.gates if added else [], **texts)

    def context(self, folder: PathText, task: str, *, out: PathText | None = None) -> views.TaskContext:
        """The prompt that an agent gets. With `out`, its files are written there too."""
        with self._open(folder) as suite:
            bundle, place = suite.load(*suite.find([task])), suite.context.path(Path(out)) if out else None
            if place:
                write_agent_files(suite, bundle, place)
        return views.TaskContext(bundle.task.id, bundle.prompt, str(place.resolve() / "workspace") if place else None)

    def validate(
        self,
        folder: PathText,
        *,
        task: Texts = (),
        update: bool = False,
        jobs: int | None = None,
        **keywords: Unpack[TrustKeywords],
    ) -> Job[views.Validated]:
        """Check that each task's tests still fail without its oracle and pass with it."""
        given = Keywords(keywords, TrustKeywords).including(task=task, jobs=jobs)

        def run(suite: Suite, ids: list[str]) -> views.Validated:
            results = revalidate(suite, ids, given.number("jobs", 1, 1000), update=update)
            return views.Validated(len(results), sum(one.valid for one in results), results)

        return self._job(folder, given, run)

    def run(self, folder: PathText, **keywords: Unpack[BenchRunKeywords]) -> Job[views.BenchRun]:
        """Have a tool, or a shell command, attempt the tasks, and grade its work."""
        given = Keywords(keywords, BenchRunKeywords)
        refuse_together(
            {"--tool": given["tool"], "arguments after --": given["tool_arguments"]}, {"--agent": given["agent"]}
        )
        given.refuse_together(["afresh"], ["retry"])
        command, name = given.one("agent", values.parse_command), given.one("name", values.parse_label)
        attempts, execution = given.number("attempts", 1, 1000) or 1, _execution(given)
        request = session_request(self._new_context(given), given, (), None)
        request = replace(request, options={"timeout": _ATTEMPT_SECONDS, "tool_arguments": (), **request.options})

        def run(suite: Suite, ids: list[str]) -> views.BenchRun:
            chosen = select(suite, ids, needs_oracle=command == "oracle")
            agent = set_up_agent(suite.context, command, request, chosen.places)
            return _run_view(run_agent(suite, chosen, agent, name, attempts, execution), chosen.skipped)

        return self._job(folder, given, run)

    def grade(
        self,
        folder: PathText,
        *,
        patch: bytes | None = None,
        predictions: PathText | None = None,
        name: str | None = None,
        **keywords: Unpack[PoolKeywords],
    ) -> Job[views.BenchRun]:
        """Grade one task's patch, or a file of SWE-bench predictions."""
        given = Keywords(keywords, PoolKeywords).including(name=name)
        label, execution = given.one("name", values.parse_label), _execution(given)
        if (patch is None) == (predictions is None):
            raise UsageError("Say what to grade.", "Pass either --patch or --predictions.")
        if patch and len(patch) > PATCH_BYTES:
            raise UsageError("The patch is over 16 MiB.", "Give a smaller patch.")

        def run(suite: Suite, ids: list[str]) -> views.BenchRun:
            if predictions:
                return _grade_predictions(suite, ids, suite.context.path(Path(predictions)), label, execution)
            if len(ids) > 1:
                raise UsageError("A patch is for one task.", "Name it with --task.")
            chosen, content = select(suite, ids), patch.removesuffix(b"\n") + b"\n" if patch else b""
            return _run_view(
                grade_patches(suite, chosen, {(ids[0], 1): content}, label or "patch", execution, from_root=False), {}
            )

        return self._job(folder, given, run)

    def replay(self, folder: PathText, run: str | None = None, **keywords: Unpack[PoolKeywords]) -> Job[views.Replayed]:
        """Grade a run's patches again, and compare. By default it is the latest run."""
        given = Keywords(keywords, PoolKeywords)

        def compare(suite: Suite, ids: list[str]) -> views.Replayed:
            earlier = find_run(suite, run)
            before = {(one.task, one.attempt): one for one in summaries_of(earlier)}
            chosen = select(suite, [one for one in ids if one in earlier.run.tasks])
            again = replay(earlier, chosen, _execution(given))
            pairs = [(before[one.task, one.attempt], one) for one in summaries_of(again)]
            differences = [
                views.Difference(new.task, new.attempt, old.failure_class or "solved", new.failure_class or "solved")
                for old, new in pairs
                if old.solved != new.solved or (old.failure_class in FAULTS) != (new.failure_class in FAULTS)
            ]
            return views.Replayed(again.run.id, earlier.run.id, len(pairs), differences, _skipped(chosen.skipped))

        return self._job(folder, given, compare)

    def report(
        self,
        folder: PathText,
        runs: Texts = (),
        *,
        out: PathText | None = None,
        allow_partial: bool = False,
        **keywords: Unpack[ThresholdKeywords],
    ) -> views.Comparison:
        """Compare runs, by default the latest of each name. `breaches` names the thresholds that they miss."""
        given = Keywords(keywords, ThresholdKeywords).including(runs=runs)
        shares = {stage: given.one(f"min_{stage}", values.parse_share) for stage in get_args(Stage)}
        thresholds = Thresholds(
            given.one("min_solved", values.parse_share),
            given.one("min_bound", values.parse_share),
            given.many("min_pass_at", _parse_pass_at),
            given.one("max_time", values.parse_duration),
            given.one("max_cost", _parse_dollars),
            given.number("max_faults", 0),
            tuple((stage, share) for stage, share in shares.items() if share is not None),
            given.number("max_tokens", 0, 10**15),
            given.one("max_cost_per_solved", _parse_dollars),
        )
        with self._open(folder) as suite:
            chosen = (
                [find_run(suite, one) for one in given.many("runs", str)]
                or latest_runs(suite)
                or [find_run(suite, None)]
            )
            place = suite.context.path(Path(out)) if out else suite.folder
            report = write_report(
                suite, [*{one.run.id: one for one in chosen}.values()], thresholds, place, partial=allow_partial
            )
        return extended(views.Comparison, report, report=str(place.resolve() / "report.html"))

    def export(
        self,
        folder: PathText,
        *,
        format: Literal["swebench", "predictions", "harbor", "patchgym"],
        out: PathText,
        task: Texts = (),
        run: str | None = None,
        attempt: int | None = None,
    ) -> views.Exported:
        """Write the tasks for another harness, or a run's patches as SWE-bench predictions."""
        given = Keywords({"task": task, "format": format})
        given.choice("format", ["swebench", "predictions", *exporting.FOLDER_WRITERS])
        with self._open(folder) as suite:
            ids, place = suite.find(given.many("task", str)), suite.context.path(Path(out))
            if format == "predictions":
                result = exporting.export_predictions(find_run(suite, run), ids, attempt or 1, place)
            elif run or attempt:
                raise UsageError(
                    "--run and --attempt are for predictions.", "Pass --format predictions, or leave them out."
                )
            elif format == "swebench":
                result = exporting.export_instances(suite, ids, place)
            else:
                result = exporting.export_folders(suite, ids, format, place)
        return views.Exported(str(place.resolve()), result.exported, _skipped(result.skipped))

    @contextmanager
    def _open(self, folder: PathText) -> Iterator[Suite]:
        with one_call(self._new_context(None)) as context:
            yield Suite.open(context, context.path(Path(folder)))

    def _job(self, folder: PathText, given: Keywords, work: Callable[[Suite, list[str]], T]) -> Job[T]:
        def run(context: Context) -> T:
            suite = Suite.open(context, context.path(Path(folder)))
            return work(suite, suite.find(given.many("task", str)))

        return Job(self._new_context(given), run)


def _task_options(given: Keywords) -> TaskOptions:
    code, timeout = given.many("code", str), given.one("timeout", values.parse_duration)
    matcher(code)
    return TaskOptions(
        tests=given.many("test", values.parse_command),
        code=code,
        timeout=600.0 if timeout is None else timeout,
        image=given.one("image", check_image_name),
        install=given["install"] is not False,
    )


def _execution(given: Keywords) -> ExecutionOptions:
    return ExecutionOptions(
        given.number("jobs", 1, 1000), given["scheduler"], bool(given["afresh"]), bool(given["retry"])
    )


def _grade_predictions(
    suite: Suite, ids: Sequence[str], file: Path, name: str | None, execution: ExecutionOptions
) -> views.BenchRun:
    chosen = select(suite, ids)
    model, patches = read_predictions(suite.context, file, suite.ids(), chosen.skipped)
    if unanswered := chosen.task_hashes.keys() - {task for task, _ in patches}:
        message = f"There is no prediction for {name_some(unanswered, 3)}, so the figures leave that out."
        suite.context.warn("predictions_missing", message)
    return _run_view(grade_patches(suite, chosen, patches, name or model, execution, from_root=True), chosen.skipped)


def _run_view(folder: RunFolder, skipped: Mapping[str, str]) -> views.BenchRun:
    suite, results = folder.suite, summaries_of(folder)
    found, page = score(folder.run, results), suite.folder / "report.html"
    try:
        write_report(suite, latest_runs(suite), Thresholds(), page.parent)
    except PatchlabError as error:
        suite.context.warn("report_not_written", f"The report was not written. {error.message} {error.hint}")
    counts = (len(results), found.solved, found.faults)
    return views.BenchRun(
        found.run, found.name, *counts, str(folder.path), str(page), results, _skipped(skipped), found
    )


def _skipped(reasons: Mapping[str, str]) -> list[views.Skipped]:
    return [views.Skipped(*pair) for pair in reasons.items()]


def _parse_pass_at(text: str) -> tuple[int, float]:
    k, separator, share = text.partition("=")
    if not (separator and k.isdecimal() and int(k)):
        raise ValueError(f"'{text}' is not K=SHARE, such as 3=80%")
    return int(k), values.parse_share(share)


def _parse_dollars(text: str) -> float:
    if not 0 <= (dollars := float(text.removeprefix("$"))) < 10**9:
        raise ValueError(f"'{text}' is not an amount of dollars")
    return dollars
