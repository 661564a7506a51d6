from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import json_option, patchlab_command, trust_flags
from patchlab.cli.bench_flags import folder_argument, jobs_option, tasks_option
from patchlab.cli.bench_runs import with_progress
from patchlab.cli.output import answer, answer_json
from patchlab.errors import counted


@patchlab_command()
@folder_argument
@tasks_option
@click.option("--update", is_flag=True, help="Accept edits to a task, and record its tests as they do now.")
@jobs_option
@trust_flags
@json_option
def command(folder: Path, as_json: bool, **flags: Any) -> int:
    """Check that each task's tests still fail without its oracle and pass with it, on this machine. The exit
    code is 0 only if all do."""
    result = with_progress(lambda bench: bench.validate(folder, **flags))
    answer_json(result) if as_json else answer(f"{result.valid:,} of {counted(result.total, 'task')} valid.")
    return int(result.valid < result.total)
