from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from patchlab.api.keywords import refuse_together
from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.bench_flags import folder_argument
from patchlab.cli.bench_runs import answer_scores
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, answer_table, say


@patchlab_command()
@folder_argument
@click.option("--rejected", is_flag=True, help="List the commits that made no task, and why.")
@click.option("--runs", is_flag=True, help="List the runs.")
@json_option
def command(folder: Path, rejected: bool, runs: bool, as_json: bool) -> None:
    """List the tasks in DIR, newest first."""
    refuse_together({"--rejected": rejected}, {"--runs": runs})
    bench = client().bench
    found: Sequence[Any] = bench.runs(folder) if runs else bench.rejected(folder) if rejected else bench.tasks(folder)
    if as_json:
        answer_json(found)
    elif not found:
        say("There are none.")
    elif runs:
        answer_scores(found)
    elif rejected:
        answer_table(["COMMIT", "TITLE", "REASON"], [[one.commit[:10], one.title[:40], one.reason] for one in found])
    else:
        rows = [[one.id, one.date[:10], str(one.fail_to_pass), str(one.pass_to_pass), one.title] for one in found]
        answer_table(["TASK", "DATE", "TO MEND", "TO KEEP", "TITLE"], rows)
