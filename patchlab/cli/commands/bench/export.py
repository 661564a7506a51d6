from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.bench_flags import folder_argument, tasks_option
from patchlab.cli.client import client
from patchlab.cli.output import answer, answer_json
from patchlab.errors import counted


@patchlab_command()
@folder_argument
@click.option("--format", type=click.Choice(["swebench", "predictions", "harbor", "patchgym"]), required=True)
@click.option("--out", type=PATH, required=True, help="A new .jsonl or .json file for SWE-bench, or else a folder.")
@tasks_option
@click.option("--run", metavar="RUN", help="Whose predictions.  [default: the latest]")
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Which of its attempts.  [default: 1]")
@json_option
def command(folder: Path, as_json: bool, **flags: Any) -> int:
    """Write the tasks for SWE-bench, Harbor or PatchGym, or a run's patches as SWE-bench predictions.

    \b
      patchlab bench export tasks --format swebench --out instances.jsonl
      patchlab bench export tasks --format predictions --run claude --out predictions.jsonl
      patchlab bench export tasks --format harbor --out harbor-tasks
    """
    result = client().bench.export(folder, **flags)
    noun = "prediction" if flags["format"] == "predictions" else "task"
    answer_json(result) if as_json else answer(f"Wrote {counted(len(result.exported), noun)} to {flags['out']}.")
    return int(not result.exported)
