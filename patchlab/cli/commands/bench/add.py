import shlex
from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.bench_flags import folder_argument, task_flags
from patchlab.cli.bench_runs import with_progress
from patchlab.cli.output import answer, answer_json, say


@patchlab_command()
@folder_argument
@click.option("--repo", metavar="PATH|URL", default=".", show_default=True, help="The issue's repository.")
@click.option("--issue", metavar="N|URL|FILE", required=True, help="The issue, which becomes the prompt.")
@click.option("--base", metavar="REF", help="The commit that has the fault.  [default: HEAD]")
@click.option("--tests", type=PATH, metavar="PATCH", help="A patch that adds tests for it. Agents do not see them.")
@task_flags
@json_option
def command(folder: Path, as_json: bool, **flags: Any) -> int:
    """Add an open issue to DIR as a task. It needs no fix, only tests that fail: give --test, --tests or both.
    The exit code is 1 unless the failure is reproduced. The issue is then kept with the reason, and never counted.

    \b
      patchlab bench add ../tasks --repo . --issue 42 --tests failing.patch
      patchlab bench add ../tasks --repo . --issue bug.md --test 'pytest tests/test_cart.py'
    """
    added = with_progress(lambda bench: bench.add(folder, **flags))
    if as_json:
        answer_json(added)
    else:
        answer(f"Added {added.task}." if added.reproduced else f"{added.task} is not reproduced, and does not count.")
        for gate in added.gates:
            answer(f"  {'ok  ' if gate.passed else 'FAIL'}  {gate.name.replace('_', ' '):<10}  {gate.detail}")
        if added.reproduced:
            say(f"`patchlab bench run {shlex.quote(str(folder))} --tool NAME` tries a tool on it.")
    return int(not added.reproduced)
