"""Runs side by side, as JSON, Markdown and HTML, with a page of evidence for each attempt."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from patchlab.bench.results import AGENT_LOG, ARTIFACTS, FAULTS, PATCH, TEST_LOG, FailureClass, Result, Stage
from patchlab.bench.runs import RunFolder
from patchlab.bench.scores import AttemptSummary, Score, Thresholds, breaches, score
from patchlab.bench.suite import Suite, Unreproduced
from patchlab.bench.task import FORMAT, Task
from patchlab.errors import PatchlabError, counted, name_some
from patchlab.evidence.pages import write_page
from patchlab.evidence.redaction import redactor
from patchlab.records.lab import now
from patchlab.records.storage import write_record

_TEMPLATES = Path(__file__).with_name("templates")
_SHOWN_BYTES = 2**18


class Cell(Struct, frozen=True):
    run: str
    attempt: int
    solved: bool
    failure_class: FailureClass | None
    evidence: str  # Relative to the report.
    stage: Stage | None
    tokens: int | None
    cost: float | None


class Row(Struct, frozen=True):
    id: str
    title: str
    results: list[Cell]
    open_issue: bool


class Report(Struct, kw_only=True):
    """`report.json`."""

    title: str
    created: str
    runs: list[Score]
    tasks: list[Row]
    unreproduced: list[Unreproduced]
    notes: list[str]
    breaches: list[str]


def summaries_of(folder: RunFolder) -> list[AttemptSummary]:
    return [
        AttemptSummary(*(getattr(result, name) for name in AttemptSummary.__struct_fields__))
        for result in folder.results()
    ]


def write_report(
    suite: Suite, runs: Sequence[RunFolder], thresholds: Thresholds, out: Path, *, partial: bool = False
) -> Report:
    """Unless `partial`, a run that skips tasks fails any threshold, since it may have skipped the hard ones."""
    gaps = [*_gaps(suite.ids(), runs)]
    gating = thresholds != Thresholds() and not partial
    tasks = {name: _task_or_none(suite, name) for name in sorted({name for one in runs for name in one.run.tasks})}
    rows = {
        name: Row(name, task.title if task else "(no longer in the suite)", [], bool(task and task.issue))
        for name, task in tasks.items()
    }
    scores = []
    out.mkdir(parents=True, exist_ok=True)
    for folder in runs:
        scores.append(score(folder.run, summaries_of(folder)))
        for result in folder.results():
            page = folder.place((result.task, result.attempt)).relative_to(suite.folder) / "evidence.html"
            _write_evidence(folder, result, rows[result.task].title, out / page)
            progress = (result.stage, result.tokens, result.cost)
            cell = Cell(folder.run.id, result.attempt, result.solved, result.failure_class, str(page), *progress)
            rows[result.task].results.append(cell)
    report = Report(
        title=suite.folder.name,
        created=now(),
        runs=sorted(scores, key=lambda one: -(one.rate or 0)),
        tasks=list(rows.values()),
        unreproduced=suite.record().unreproduced,
        notes=[*gaps, *_notes(runs, scores, tasks)],
        breaches=[
            *(f"{gap} --allow-partial accepts that." for gap in gaps if gating),
            *(breach for one in scores for breach in breaches(one, thresholds)),
        ],
    )
    write_record(out / "report.json", report, FORMAT)
    classes = sorted({kind for one in scores for kind in one.failure_classes}, key=lambda kind: (kind in FAULTS, kind))
    most = max((k for one in scores for k in one.pass_at), default=1)
    ks = sorted({k for k in (2, 3, 5, 10, most) if 1 < k <= most})
    for name in ("report.html", "report.md"):
        write_page(out / name, _TEMPLATES, report=report, classes=classes, faults=FAULTS, ks=ks)
    return report


def _gaps(ids: Sequence[str], runs: Sequence[RunFolder]) -> Iterator[str]:
    for run in (one.run for one in runs):
        if absent := {*ids} - run.tasks.keys():
            yield f"{run.name} left out {len(absent):,} of {counted(len(ids), 'task')}: {name_some(absent, 3)}."


def _task_or_none(suite: Suite, name: str) -> Task | None:
    try:
        return suite.load(name, as_edited=True).task
    except PatchlabError:
        return None


def _write_evidence(folder: RunFolder, result: Result, title: str, path: Path) -> None:
    recorded = folder.place((result.task, result.attempt)) / "result.json"
    if path.exists() and path.stat().st_mtime > recorded.stat().st_mtime:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    patch, agent, tests = (folder.file(result, name) or b"" for name in (PATCH, AGENT_LOG, TEST_LOG))
    write_page(
        path,
        _TEMPLATES,
        run=folder.run,
        result=result,
        title=title,
        fault=result.failure_class in FAULTS,
        patch=redactor(folder.suite.context.environment.items())(patch[:_SHOWN_BYTES].decode(errors="replace")),
        artifacts=ARTIFACTS in result.hashes and recorded.with_name(ARTIFACTS).relative_to(folder.suite.folder),
        cut=len(patch) > _SHOWN_BYTES,
        logs={"The agent's output": agent, "The tests' output": tests},
        shown=_SHOWN_BYTES,
    )


def _notes(runs: Sequence[RunFolder], scores: Sequence[Score], tasks: dict[str, Task | None]) -> Iterator[str]:
    if len({frozenset((name, entry.seal) for name, entry in one.run.tasks.items()) for one in runs}) > 1:
        yield "These runs were not all on the same tasks, or the same versions of them. Compare them task by task."
    for folder, one in zip(runs, scores, strict=True):
        if not one.finished:
            made, planned = one.attempts + one.faults, len(folder.run.slots)
            yield f"{one.name} has not finished: {made:,} of {counted(planned, 'attempt')} are in."
        if one.faults:
            yield f"{one.name}: {counted(one.faults, 'attempt')} could not be judged, which does not count against it."
        if 0 < one.costed < one.attempts:
            yield f"{one.name} reported a cost for only {one.costed:,} of its attempts."
        if 0 < one.with_tokens < one.attempts:
            yield f"{one.name} reported tokens for only {one.with_tokens:,} of its attempts."
    if issues := [name for name, task in tasks.items() if task and task.issue]:
        yield f"These are open issues, so no known fix shows that their tests can pass: {name_some(issues, 5)}."
    if online := [one.run.name for one in runs if one.run.agent.is_online]:
        yield f"The network was open to {name_some(online)}, so a fix that has been published could be looked up."
    if by_exit_code := [name for name, task in tasks.items() if task and task.by_exit_code]:
        yield f"These are judged by a command's exit code, which a patch can fake: {name_some(by_exit_code, 5)}."
