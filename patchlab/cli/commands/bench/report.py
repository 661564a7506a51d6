from pathlib import Path
from typing import Any

import click
import msgspec

from patchlab.bench.reports import write_report
from patchlab.bench.runs import find_run, latest_runs
from patchlab.bench.scores import Thresholds
from patchlab.bench.suite import Suite
from patchlab.cli.arguments import PATH, json_option, parsed_by, patchlab_command
from patchlab.cli.bench_flags import suite_argument
from patchlab.cli.bench_runs import answer_scores
from patchlab.cli.output import answer_json, say
from patchlab.settings import values

_SHARE = parsed_by(values.parse_share, "share")


def _pass_at(text: str) -> tuple[int, float]:
    k, separator, share = text.partition("=")
    if not (separator and k.isdecimal() and int(k)):
        raise ValueError(f"'{text}' is not K=SHARE, such as 3=80%")
    return int(k), values.parse_share(share)


def _dollars(text: str) -> float:
    if not 0 <= (dollars := float(text.removeprefix("$"))) < 10**9:
        raise ValueError(f"'{text}' is not an amount of dollars")
    return dollars


@patchlab_command()
@suite_argument
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option("--out", type=PATH, metavar="FOLDER", help="Write the pages here, and not in DIR.")
@click.option("--min-solved", type=_SHARE, help="The least share solved, such as 60%.")
@click.option("--min-bound", type=_SHARE, help="The same for the lower end of its interval.")
@click.option("--min-pass-at", type=parsed_by(_pass_at, "k=share"), multiple=True, help="The least pass@K.")
@click.option("--max-time", type=parsed_by(values.parse_duration, "duration"), help="For the median attempt.")
@click.option("--max-cost", type=parsed_by(_dollars, "dollars"), help="For the whole run.")
@click.option("--max-faults", type=click.IntRange(0), metavar="N", help="Attempts that could not be judged.")
@click.option("--allow-partial", is_flag=True, help="Let a run on only some of the tasks meet the thresholds.")
@json_option
def command(
    suite: Suite, runs: tuple[str, ...], out: Path | None, allow_partial: bool, as_json: bool, **thresholds: Any
) -> int:
    """Compare runs, given by id or name, in report.html, report.md and report.json. With none given, it is the
    latest of each name. The exit code is 1 if any of them misses a threshold.

    \b
      patchlab bench report tasks
      patchlab bench report tasks claude --min-solved 60% --max-cost 20 --out public
    """
    chosen = [find_run(suite, one) for one in runs] or latest_runs(suite) or [find_run(suite, None)]
    out = out or suite.folder
    chosen = list({one.run.id: one for one in chosen}.values())
    report = write_report(suite, chosen, Thresholds(**thresholds), out, partial=allow_partial)
    if as_json:
        answer_json(msgspec.to_builtins(report) | {"report": str(out.resolve() / "report.html")})
    else:
        answer_scores(report.runs)
    for note in report.notes:
        say(note)
    say(f"Report: {out / 'report.html'}, with report.md and report.json beside it")
    for breach in report.breaches:
        say(f"Threshold missed. {breach}", "red")
    return int(bool(report.breaches))
