from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from patchlab.api.keywords import refuse_together
from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.bench_flags import folder_argument
from patchlab.cli.bench_runs import answer_scores, say_unreproduced
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, answer_table, say


@patchlab_command()
@folder_argument
@click.option("--rejected", is_flag=True, help="List the commits and issues that made no task, and why.")
@click.option("--runs", is_flag=True, help="List the runs.")
@json_option
def command(folder: Path, rejected: bool, runs: bool, as_json: bool) -> None:
    """List the tasks in DIR, newest first."""
    refuse_together({"--rejected": rejected}, {"--runs": runs})
    bench = client().bench
    found: Sequence[Any] = bench.runs(folder) if runs else bench.rejected(folder) if rejected else bench.tasks(folder)
    issues = bench.unreproduced(folder)
    if as_json:
        answer_json([*found, *issues] if rejected else found)
    elif not (found or (rejected and issues)):
        say("There are none.")
    elif runs:
        answer_scores(found)
    elif rejected:
        if rows := [[one.commit[:10], one.title[:40], one.reason] for one in found]:
            answer_table(["COMMIT", "TITLE", "REASON"], rows)
        if rows := [[one.task, one.gate.replace("_", " "), one.reason] for one in issues]:
            answer_table(["ISSUE", "STOPPED AT", "REASON"], rows)
    else:
        rows = [[one.id, one.date[:10], str(one.fail_to_pass), str(one.pass_to_pass), one.title] for one in found]
        answer_table(["TASK", "DATE", "TO MEND", "TO KEEP", "TITLE"], rows)
    if not (rejected or runs):
        say_unreproduced(len(issues), folder)
