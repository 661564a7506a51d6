from typing import Any

import click

from patchlab.bench.reports import marks_of
from patchlab.bench.results import FAULTS
from patchlab.bench.running import replay, select
from patchlab.bench.runs import find_run
from patchlab.bench.suite import Suite
from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.bench_flags import confirm_of, pool_flags, suite_argument, tasks_option, trust_flags
from patchlab.cli.bench_runs import manner_of, skipped_json
from patchlab.cli.output import answer, answer_json
from patchlab.errors import counted


@patchlab_command()
@suite_argument
@click.argument("run", required=False)
@tasks_option
@pool_flags
@trust_flags
@json_option
def command(suite: Suite, run: str | None, as_json: bool, **flags: Any) -> int:
    """Check the hashes of RUN, or of the latest, and grade its patches again in fresh sandboxes. No agent is run.
    The exit code is 0 only if every verdict is the same."""
    earlier = find_run(suite, run)
    before = {(one.task, one.attempt): one for one in marks_of(earlier)}
    chosen = select(suite, [one for one in suite.find(flags["tasks"]) if one in earlier.run.tasks], confirm_of(flags))
    again = replay(earlier, chosen, manner_of(flags))
    pairs = [(before[one.task, one.attempt], one) for one in marks_of(again)]
    differences = [
        {
            "task": new.task,
            "attempt": new.attempt,
            "before": old.failure_class or "solved",
            "now": new.failure_class or "solved",
        }
        for old, new in pairs
        if old.solved != new.solved or (old.failure_class in FAULTS) != (new.failure_class in FAULTS)
    ]
    if as_json:
        runs = {"run": again.run.id, "replay_of": earlier.run.id}
        answer_json(runs | {"total": len(pairs), "differences": differences, "skipped": skipped_json(chosen.skipped)})
    else:
        for one in differences:
            answer(f"{one['task']} #{one['attempt']} was {one['before']}, and is now {one['now']}.", "red")
        answer(f"{len(pairs) - len(differences):,} of run {earlier.run.id}'s {counted(len(pairs), 'verdict')} stand.")
    return int(bool(differences or chosen.skipped))
