from pathlib import Path
from typing import Any

import click

from patchlab.bench.exchange.importing import import_tasks
from patchlab.bench.exchange.swebench import holds_predictions
from patchlab.bench.mining import source_and_terms
from patchlab.bench.running import Manner
from patchlab.bench.suite import Suite
from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.bench_flags import confirm_of, jobs_option, terms_flags, terms_of
from patchlab.cli.bench_progress import Progress
from patchlab.cli.bench_runs import answer_predictions, skipped_json
from patchlab.cli.output import answer, answer_json
from patchlab.errors import counted


@patchlab_command()
@click.argument("path", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", required=True, help="The folder for the tasks.")
@click.option("--repository", type=PATH, metavar="REPO", help="A clone with the commits that the tasks start from.")
@jobs_option
@terms_flags
@json_option
def command(path: Path, out: Path, repository: Path | None, jobs: int | None, as_json: bool, **flags: Any) -> int:
    """Add the tasks at PATH to DIR: a file of SWE-bench instances, or Harbor's or PatchGym's task folders. Each is
    validated first. One that is malformed, altered or not valid is named and skipped.

    A file of SWE-bench predictions is graded on DIR's tasks, as by `bench grade`.

    \b
      patchlab bench import instances.jsonl --repository ~/src/project --out tasks
      patchlab bench import harbor-tasks --out tasks
    """
    if not path.is_dir() and holds_predictions(path):
        suite = Suite.open(out)
        return answer_predictions(
            suite, suite.ids(), path, None, Manner(Progress(), jobs), confirm_of(flags), as_json=as_json
        )
    source, terms = (
        source_and_terms(repository, terms_of(flags), confirm_of(flags)) if repository else (None, terms_of(flags))
    )
    intake = import_tasks(path, out, source, terms, jobs, Progress(), confirm_of(flags))
    if as_json:
        answer_json({"imported": intake.imported, "present": intake.present, "skipped": skipped_json(intake.skipped)})
    else:
        present = f", found {len(intake.present):,} here already," if intake.present else ""
        answer(f"Imported {counted(len(intake.imported), 'task')}{present} and skipped {len(intake.skipped):,}.")
    return int(not (intake.imported or intake.present))
