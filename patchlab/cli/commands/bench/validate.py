import click
import msgspec

from patchlab.bench.suite import Suite
from patchlab.bench.upkeep import revalidate
from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.bench_flags import confirm_of, jobs_option, suite_argument, tasks_option, trust_flags
from patchlab.cli.bench_progress import Progress
from patchlab.cli.output import answer, answer_json
from patchlab.errors import counted


@patchlab_command()
@suite_argument
@tasks_option
@click.option("--update", is_flag=True, help="Accept edits to a task, and record its tests as they do now.")
@jobs_option
@trust_flags
@json_option
def command(suite: Suite, tasks: tuple[str, ...], update: bool, jobs: int | None, as_json: bool, **flags: bool) -> int:
    """Check that each task's tests still fail without its oracle and pass with it, on this machine. The exit
    code is 0 only if all do."""
    findings = revalidate(suite, suite.find(tasks), jobs, Progress(), confirm_of(flags), update=update)
    valid = sum(one.valid for one in findings)
    if as_json:
        answer_json({"total": len(findings), "valid": valid, "results": msgspec.to_builtins(findings)})
    else:
        answer(f"{valid:,} of {counted(len(findings), 'task')} valid.")
    return int(valid < len(findings))
