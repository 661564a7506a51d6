from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import json_option, patchlab_command, trust_flags
from patchlab.cli.bench_flags import folder_argument, pool_flags, tasks_option
from patchlab.cli.bench_runs import with_progress
from patchlab.cli.output import answer, answer_json
from patchlab.errors import counted


@patchlab_command()
@folder_argument
@click.argument("run", required=False)
@tasks_option
@pool_flags
@trust_flags
@json_option
def command(folder: Path, run: str | None, as_json: bool, **flags: Any) -> int:
    """Check the hashes of RUN, or of the latest, and grade its patches again in fresh sandboxes. No agent is run.
    The exit code is 0 only if every verdict is the same."""
    result = with_progress(lambda bench: bench.replay(folder, run, **flags))
    if as_json:
        answer_json(result)
    else:
        for one in result.differences:
            answer(f"{one.task} #{one.attempt} was {one.before}, and is now {one.now}.", "red")
        standing = result.total - len(result.differences)
        answer(f"{standing:,} of run {result.replay_of}'s {counted(result.total, 'verdict')} stand.")
    return int(bool(result.differences or result.skipped))
