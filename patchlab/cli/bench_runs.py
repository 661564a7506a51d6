"""What `bench` prints while it works, and of runs."""

import shlex
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from patchlab import events
from patchlab.api.bench import Bench
from patchlab.api.bench_views import BenchRun, Score
from patchlab.api.jobs import Job
from patchlab.cli.client import client, finish, show_event
from patchlab.cli.output import answer, answer_json, answer_table, is_verbose, progress_line, say
from patchlab.cli.questions import asking
from patchlab.cli.run_reports import minutes
from patchlab.errors import counted

T = TypeVar("T")


def with_progress(start: Callable[[Bench], Job[T]]) -> T:
    """A line for each piece of work. What every sandbox would say again is said once."""
    started, said = time.monotonic(), set[events.Event]()

    def on_event(event: events.Event) -> None:
        match event:
            case events.TaskDone(done, total):
                hours, seconds = divmod(time.monotonic() - started, 3600)
                taken = f"{hours:.0f}h{seconds // 60:02.0f}m" if hours else minutes(seconds)
                say(f"[{done:>{len(str(total))}}/{total}, {taken}] {event}", "green" if event.ok else None)
            case _ if is_verbose() or isinstance(event, events.BuildOutput):
                show_event(event)
            case events.ImageReady():
                progress_line.note(event)
            case events.Warning(code="install_changed_files"):
                pass
            case events.Warning(code, message, log) if log:  # That file goes with its scratch folder.
                on_event(events.Warning(code, message))
            case _ if event not in said:
                said.add(event)
                show_event(event)

    bench = client(on_event=on_event).bench
    return asking(lambda: finish(start(bench)))


def answer_run(run: BenchRun, *, as_json: bool) -> int:
    """Returns the exit code, which is 0 if every attempt could be judged."""
    if as_json:
        answer_json(run)
    else:
        classes = ", ".join(f"{number:,} {kind}" for kind, number in run.score.failure_classes.items())
        failures = f" Failures: {classes}." if classes else ""
        answer(f"{run.name} solved {run.solved:,} of {counted(run.score.attempts, 'attempt')}.{failures}")
        say(f"Report: {run.report}")
    if run.faults:
        say(f"{counted(run.faults, 'attempt')} could not be judged. The same command with --retry tries again.", "red")
    return int(bool(run.faults))


def answer_scores(scores: Sequence[Score]) -> None:
    rows = [
        [
            one.run,
            f"{one.solved}/{one.attempts}" + " so far" * (not one.finished),
            "-" if one.rate is None else f"{one.rate:.0%}",
            f"{one.interval[0]:.0%} to {one.interval[1]:.0%}" if one.interval else "-",
            "-" if one.median_seconds is None else f"{one.median_seconds:.0f} s",
            "/".join(map(str, one.stages.values())),
            "-" if one.tokens is None else f"{one.tokens:,}",
            "-" if one.cost is None else f"${one.cost:.2f}",
            one.name + (f" (a replay of {one.replay_of})" if one.replay_of else ""),
        ]
        for one in scores
    ]
    stages = "REPRODUCED/PATCHED/VALIDATED"
    answer_table(["RUN", "SOLVED", "RATE", "95% INTERVAL", "MEDIAN", stages, "TOKENS", "COST", "NAME"], rows)


def say_unreproduced(number: int, folder: Path) -> None:
    if number:
        command = f"patchlab bench list {shlex.quote(str(folder))} --rejected"
        say(f"Not reproduced, and so not counted: {counted(number, 'issue')}. `{command}` says why.")
