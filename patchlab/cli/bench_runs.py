"""What `bench` prints of runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from patchlab.bench.exchange.swebench import read_predictions
from patchlab.bench.reports import marks_of, write_report
from patchlab.bench.running import Manner, grade_patches, select
from patchlab.bench.runs import RunFolder, latest_runs
from patchlab.bench.scores import Score, Thresholds, score
from patchlab.bench.suite import Suite
from patchlab.cli.bench_progress import Progress
from patchlab.cli.output import answer, answer_json, answer_table, say
from patchlab.errors import PatchlabError, counted, name_some
from patchlab.labs.plan import Confirm


def manner_of(flags: dict[str, Any]) -> Manner:
    return Manner(Progress(), flags["jobs"], flags["scheduler"], flags.get("afresh", False), flags.get("retry", False))


def answer_run(folder: RunFolder, skipped: dict[str, str], *, as_json: bool) -> int:
    """Returns the exit code, which is 0 if every attempt could be judged."""
    marks, page = marks_of(folder), folder.suite.folder / "report.html"
    found = score(folder.run, marks)
    try:
        write_report(folder.suite, latest_runs(folder.suite), Thresholds(), page.parent)
    except PatchlabError as error:
        say(f"Warning: The report was not written. {error.message} {error.hint}", "yellow")
    if as_json:
        counts = {"total": len(marks), "solved": found.solved, "faults": found.faults}
        places = {"folder": str(folder.path), "report": str(page)}
        results = {"results": msgspec.to_builtins(marks), "skipped": skipped_json(skipped)}
        answer_json({"run": found.run, "name": found.name, **counts, **places, **results})
    else:
        classes = ", ".join(f"{number:,} {kind}" for kind, number in found.failure_classes.items())
        answer(
            f"{found.name} solved {found.solved:,} of {counted(found.attempts, 'attempt')}."
            + f" Failures: {classes}." * bool(classes)
        )
        say(f"Report: {page}")
    if found.faults:
        say(
            f"{counted(found.faults, 'attempt')} could not be judged. The same command with --retry tries again.", "red"
        )
    return int(bool(found.faults))


def skipped_json(skipped: dict[str, str]) -> list[dict[str, str]]:
    return [{"task": task, "reason": reason} for task, reason in skipped.items()]


def answer_scores(scores: Sequence[Score]) -> None:
    rows = [
        [
            one.run,
            f"{one.solved}/{one.attempts}" + " so far" * (not one.finished),
            "-" if one.rate is None else f"{one.rate:.0%}",
            f"{one.interval[0]:.0%} to {one.interval[1]:.0%}" if one.interval else "-",
            "-" if one.median_seconds is None else f"{one.median_seconds:.0f} s",
            "-" if one.cost is None else f"${one.cost:.2f}",
            one.name + (f" (a replay of {one.replay_of})" if one.replay_of else ""),
        ]
        for one in scores
    ]
    answer_table(["RUN", "SOLVED", "RATE", "95% INTERVAL", "MEDIAN", "COST", "NAME"], rows)


def answer_predictions(
    suite: Suite, ids: Sequence[str], file: Path, name: str | None, manner: Manner, confirm: Confirm, *, as_json: bool
) -> int:
    chosen = select(suite, ids, confirm)
    model, patches = read_predictions(file, suite.ids(), chosen.skipped)
    if unanswered := chosen.seals.keys() - {task for task, _ in patches}:
        say(f"Warning: There is no prediction for {name_some(unanswered, 3)}, so the figures leave that out.", "yellow")
    graded = grade_patches(suite, chosen, patches, name or model, manner, from_root=True)
    return answer_run(graded, chosen.skipped, as_json=as_json)
