from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.bench_flags import folder_argument
from patchlab.cli.bench_runs import answer_scores, say_unreproduced
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, say


@patchlab_command()
@folder_argument
@click.argument("runs", metavar="[RUN]...", nargs=-1)
@click.option("--out", type=PATH, metavar="FOLDER", help="Write the pages here, and not in DIR.")
@click.option("--min-solved", metavar="SHARE", help="The least share solved, such as 60%.")
@click.option("--min-bound", metavar="SHARE", help="The same for the lower end of its interval.")
@click.option("--min-pass-at", metavar="K=SHARE", multiple=True, help="The least pass@K.")
@click.option("--min-reproduced", metavar="SHARE", help="The least share of attempts whose task failed as it should.")
@click.option("--min-patched", metavar="SHARE", help="The same for those that then made a patch.")
@click.option("--min-validated", metavar="SHARE", help="The same for those whose patch passed.")
@click.option("--max-time", metavar="DURATION", help="For the median attempt.")
@click.option("--max-cost", metavar="DOLLARS", help="For the whole run.")
@click.option("--max-cost-per-solved", metavar="DOLLARS", help="The run's cost, divided by its solved attempts.")
@click.option("--max-tokens", type=click.IntRange(0), metavar="N", help="For the whole run.")
@click.option("--max-faults", type=click.IntRange(0), metavar="N", help="Attempts that could not be judged.")
@click.option("--allow-partial", is_flag=True, help="Let a run on only some of the tasks meet the thresholds.")
@json_option
def command(folder: Path, runs: tuple[str, ...], as_json: bool, **flags: Any) -> int:
    """Compare runs, given by id or name, in report.html, report.md and report.json. With none given, it is the
    latest of each name. The exit code is 1 if any of them misses a threshold.

    \b
      patchlab bench report tasks
      patchlab bench report tasks claude --min-solved 60% --max-cost 20 --out public
    """
    report = client().bench.report(folder, runs, **flags)
    answer_json(report) if as_json else answer_scores(report.runs)
    say_unreproduced(len(report.unreproduced), folder)
    for note in report.notes:
        say(note)
    say(f"Report: {report.report}, with report.md and report.json beside it")
    for breach in report.breaches:
        say(f"Threshold missed. {breach}", "red")
    return int(bool(report.breaches))
