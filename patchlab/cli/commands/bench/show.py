import io
import sys
from pathlib import Path

import click

from patchlab.api.keywords import refuse_together
from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.bench_flags import folder_argument
from patchlab.cli.client import client
from patchlab.cli.output import answer, answer_json
from patchlab.cli.pager import page_patch
from patchlab.errors import PatchlabError, counted

_MAX_NAMED = 20


@patchlab_command()
@folder_argument
@click.argument("name", metavar="TASK")
@click.option("--hidden-tests", is_flag=True, help="Print that patch instead.")
@click.option("--oracle", is_flag=True, help="Print the real fix instead.")
@json_option
def command(folder: Path, name: str, hidden_tests: bool, oracle: bool, as_json: bool) -> None:
    """Show a task: its prompt, and the tests that judge it. TASK is its id, or any part of that."""
    refuse_together({"--hidden-tests": hidden_tests}, {"--oracle": oracle})
    refuse_together({"--hidden-tests": hidden_tests, "--oracle": oracle}, {"--json": as_json})
    task = client().bench.show(folder, name)
    if oracle and task.issue:
        raise PatchlabError("no_oracle", f"{task.id} is an open issue, which has no oracle.", "Leave out --oracle.")
    if hidden_tests or oracle:
        patch = task.oracle if oracle else task.hidden_tests
        page_patch(io.BytesIO(patch)) if sys.stdout.isatty() else sys.stdout.buffer.write(patch)
    elif as_json:
        answer_json(task)
    else:
        answer(f"Task:     {task.id}", "yellow")
        if task.issue:
            answer(f"Issue:    {task.issue.url or 'from a file'}, on {task.base_commit[:10]}, with no known fix")
        else:
            answer(f"Commit:   {task.commit[:10] or 'unknown'}, on {task.base_commit[:10] or 'its own files'}")
        answer(f"Command:  {'; '.join(one.text for one in task.commands)} ({task.seconds:.1f} s)")
        answer(f"To keep:  {counted(len(task.pass_to_pass), 'test')}")
        for heading, names in (("To mend:", task.fail_to_pass), ("Flaky:", task.flaky)):
            more = [f"and {len(names) - _MAX_NAMED:,} more"] if len(names) > _MAX_NAMED else []
            for number, line in enumerate(names[:_MAX_NAMED] + more):
                answer(f"{'' if number else heading:<10}{line}")
        for line in ("", *task.prompt.expandtabs().splitlines()):
            answer(line)
