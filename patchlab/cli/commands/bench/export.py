from pathlib import Path

import click

from patchlab.bench.exchange import exporting
from patchlab.bench.runs import find_run
from patchlab.bench.suite import Suite
from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.bench_flags import suite_argument, tasks_option
from patchlab.cli.bench_runs import skipped_json
from patchlab.cli.output import answer, answer_json
from patchlab.errors import UsageError, counted


@patchlab_command()
@suite_argument
@click.option(
    "--format", "kind", type=click.Choice(["swebench", "predictions", *exporting.FOLDER_WRITERS]), required=True
)
@click.option("--out", type=PATH, required=True, help="A new .jsonl or .json file for SWE-bench, or else a folder.")
@tasks_option
@click.option("--run", metavar="RUN", help="Whose predictions.  [default: the latest]")
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Which of its attempts.  [default: 1]")
@json_option
def command(
    suite: Suite, kind: str, out: Path, tasks: tuple[str, ...], run: str | None, attempt: int | None, as_json: bool
) -> int:
    """Write the tasks for SWE-bench, Harbor or PatchGym, or a run's patches as SWE-bench predictions.

    \b
      patchlab bench export tasks --format swebench --out instances.jsonl
      patchlab bench export tasks --format predictions --run claude --out predictions.jsonl
      patchlab bench export tasks --format harbor --out harbor-tasks
    """
    ids = suite.find(tasks)
    if kind == "predictions":
        shipment = exporting.export_predictions(find_run(suite, run), ids, attempt or 1, out)
    elif run or attempt:
        raise UsageError("--run and --attempt are for predictions.", "Pass --format predictions, or leave them out.")
    elif kind == "swebench":
        shipment = exporting.export_instances(suite, ids, out)
    else:
        shipment = exporting.export_folders(suite, ids, kind, out)
    if as_json:
        answer_json(
            {"out": str(out.resolve()), "exported": shipment.exported, "skipped": skipped_json(shipment.skipped)}
        )
    else:
        answer(f"Wrote {counted(len(shipment.exported), 'prediction' if kind == 'predictions' else 'task')} to {out}.")
    return int(not shipment.exported)
