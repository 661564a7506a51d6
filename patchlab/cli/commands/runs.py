from collections.abc import Sequence
from pathlib import Path

import click

from patchlab.api import views
from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer, answer_json, answer_table, say
from patchlab.cli.run_reports import follow, minutes, show_outcome


@patchlab_command()
@lab_argument
@click.option("--wait", is_flag=True, help="Follow it to its end, and exit 0 only if it succeeded.")
@json_option
def command(lab: str | None, wait: bool, as_json: bool) -> int:
    """List the runs, oldest first. With LAB, show that run's plan, attempts, evidence and reviews, and how it
    stands in its race. --wait without LAB waits for all that are under way."""
    if lab is None:
        runs = client().runs()
        ended = follow([run.id for run in runs if not run.is_over]) if wait else []
        _list(client().runs() if ended else runs, as_json)
        return int(any(run.state != "succeeded" for run in ended))
    found = client().lab(lab)
    result = found.run_result()
    if wait:
        follow([run.id for run in result.race or [result]])
        result = found.run_result()
    show_outcome(result, say if as_json else answer)
    if as_json:
        answer_json(result)
    return int(wait and result.state != "succeeded")


def _list(runs: Sequence[views.Run], as_json: bool) -> None:
    if as_json:
        answer_json(runs)
    elif runs:
        headings = ["ID", "STATE", "TOOL", "ATTEMPTS", "VERDICT", "TIME", "NAME OR PLACE", "TASK"]
        answer_table(headings, [*map(_row, runs)])
    else:
        say("There are no runs. `patchlab run PROMPT` queues one.")


def _row(run: views.Run) -> list[str]:
    place, title = run.name or ", ".join(Path(root).name for root in run.roots), run.task.strip().splitlines()[0][:72]
    return [
        run.id,
        run.state,
        run.tools["executor"],
        str(run.attempts),
        run.verdict or "-",
        minutes(run.seconds),
        place,
        title,
    ]
