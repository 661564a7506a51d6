import shlex
from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.bench_flags import jobs_option, task_flags
from patchlab.cli.bench_runs import with_progress
from patchlab.cli.output import answer, answer_json, say
from patchlab.errors import counted


@patchlab_command()
@click.argument("repository", metavar="REPO", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", required=True, help="The folder for the tasks.")
@click.option(
    "--max-commits", type=click.IntRange(1, 10**9), metavar="N", default=200, help="How far to go back.  [default: 200]"
)
@click.option("--retry", is_flag=True, help="Try again the commits that were rejected before.")
@jobs_option
@task_flags
@json_option
def command(repository: Path, out: Path, as_json: bool, **flags: Any) -> int:
    """Make a task of each of REPO's commits whose tests fail without its code and pass with it. A merged pull
    request is one change. A second run looks only at the new commits. The exit code is 1 if there is no task.

    \b
      patchlab bench mine . --out ../tasks --max-commits 150
      patchlab bench mine . --out ../tasks --test 'pytest tests/unit'
    """
    found = with_progress(lambda bench: bench.mine(repository, out=out, **flags))
    if as_json:
        answer_json(found)
    else:
        answer(
            f"{counted(len(found.tasks), 'valid task')} from {counted(found.candidates, 'commit')} ({found.new:,} new)."
        )
        folder = shlex.quote(str(out))
        if found.rejected:
            say(f"`patchlab bench list {folder} --rejected` says why the others are not.")
        if found.tasks:
            say(f"`patchlab bench run {folder} --tool NAME` tries a tool on them.")
    if found.faults:
        say(f"{counted(found.faults, 'commit')} could not be tried. The same command tries them again.", "red")
    return int(bool(found.faults) or not found.tasks)
