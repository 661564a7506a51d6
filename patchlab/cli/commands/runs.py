import logging
from pathlib import Path

import click

from patchlab.cli.arguments import find_lab, json_option, lab_argument, patchlab_command, recovered_labs
from patchlab.cli.output import answer, answer_json, answer_table, say
from patchlab.cli.run_reports import HEADINGS, follow, outcome_json, race_of, row_of, run_json, show_outcome
from patchlab.errors import PatchlabError
from patchlab.records import runs
from patchlab.records.runs import Run

log = logging.getLogger(__name__)


@patchlab_command()
@lab_argument
@click.option("--wait", is_flag=True, help="Follow it to its end, and exit 0 only if it succeeded.")
@json_option
def command(lab: str | None, wait: bool, as_json: bool) -> int:
    """List the runs, oldest first. With LAB, show that run's plan, attempts, evidence and reviews, and how it
    stands in its race. --wait without LAB waits for all that are under way."""
    if lab is None:
        recovered_labs()
        ended = follow([*runs.tickets()]) if wait else []
        _list(as_json)
        return int(any(run.state != "succeeded" for run in ended))
    lab_id = find_lab(lab)
    rivals = race_of(runs.load(lab_id))
    rivals = follow([run.id for run in rivals]) if wait else rivals
    show_outcome(rivals, say if as_json else answer, lab_id)
    if as_json:
        answer_json(outcome_json(rivals, lab_id))
    return int(wait and runs.state_of(lab_id) != "succeeded")


def _list(as_json: bool) -> None:
    found: list[Run] = []
    places = {}
    for lab in recovered_labs():
        places[lab.id] = lab.name or ", ".join(Path(one.root).name for one in lab.tops)
        try:
            found += filter(None, [runs.find(lab.id)])
        except PatchlabError as error:
            log.warning("Skipping run %s: %s", lab.id, error.message)
    if as_json:
        answer_json([run_json(run) for run in found])
    elif found:
        answer_table([*HEADINGS, "NAME OR PLACE", "TASK"], [[*row_of(run), places[run.id], run.title] for run in found])
    else:
        say("There are no runs. `patchlab run PROMPT` queues one.")
