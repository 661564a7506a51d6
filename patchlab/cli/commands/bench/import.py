from pathlib import Path
from typing import Any

import click

from patchlab.api.bench_views import BenchRun
from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.bench_flags import jobs_option, task_flags
from patchlab.cli.bench_runs import answer_run, with_progress
from patchlab.cli.output import answer, answer_json
from patchlab.errors import counted


@patchlab_command()
@click.argument("path", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", required=True, help="The folder for the tasks.")
@click.option("--repository", type=PATH, metavar="REPO", help="A clone with the commits that the tasks start from.")
@jobs_option
@task_flags
@json_option
def command(path: Path, as_json: bool, **flags: Any) -> int:
    """Add the tasks at PATH to DIR: a file of SWE-bench instances, or Harbor's or PatchGym's task folders. Each is
    validated first. One that is malformed, altered or not valid is named and skipped.

    A file of SWE-bench predictions is graded on DIR's tasks, as by `bench grade`.

    \b
      patchlab bench import instances.jsonl --repository ~/src/project --out tasks
      patchlab bench import harbor-tasks --out tasks
    """
    result = with_progress(lambda bench: bench.import_tasks(path, **flags))
    if isinstance(result, BenchRun):
        return answer_run(result, as_json=as_json)
    if as_json:
        answer_json(result)
    else:
        present = f", found {len(result.present):,} here already," if result.present else ""
        answer(f"Imported {counted(len(result.imported), 'task')}{present} and skipped {len(result.skipped):,}.")
    return int(not (result.imported or result.present))
