import functools
from typing import Any

import click

from patchlab.api.lab import Lab
from patchlab.cli.arguments import after_dashes, complete_tool, json_option, patchlab_command, read_prompt, trust_flags
from patchlab.cli.client import client
from patchlab.cli.output import answer, answer_json, say
from patchlab.cli.questions import asking
from patchlab.cli.run_reports import follow, show_outcome
from patchlab.cli.session_flags import some_flags, start_flags

_tool_option = functools.partial(click.option, metavar="NAME", shell_complete=complete_tool)


@patchlab_command(rest="[-- TOOL_ARGS]")
@click.argument("prompt", required=False)
@_tool_option("--tool", multiple=True, help="The tool that does the work. Several race each other.")
@_tool_option("--planner", help="The tool that plans, if it is another.")
@_tool_option("--reviewer", help="The tool that reviews, if it is another.")
@_tool_option("--fallback", multiple=True, help="A tool that takes over a role whose tool or provider fails.")
@click.option("--wait", is_flag=True, help="Follow the run to its end. Ctrl-C leaves it running.")
@click.option("--name", metavar="NAME", help="A name to use instead of the lab's id.")
@click.option(
    "--test",
    metavar="COMMAND",
    multiple=True,
    help="Run this for the evidence, not the detected command.",
)
@click.option(
    "--retries",
    type=click.IntRange(0, 20),
    metavar="N",
    help="How often rejected work goes back.  [default: 2]",
)
@click.option(
    "--timeout",
    metavar="DURATION",
    help="For each stage.  [default: 30m]",
)
@click.option("--token-budget", type=click.IntRange(1), metavar="N", help="What each stage is asked to stay within.")
@start_flags
@some_flags(
    *("source", "mount", "include", "exclude", "include_secrets", "context", "copy", "env", "image", "install"),
    *(
        "scope",
        "network",
        "allow_host",
        "allow_private_host",
        "host_port",
        "memory",
        "cpus",
        "pids_limit",
        "allow_secret",
        "remember",
        "user_setup",
    ),
)
@trust_flags
@json_option
def command(prompt: str | None, wait: bool, as_json: bool, **flags: Any) -> int:
    """Queue PROMPT as a task for this repository as it is now, print the run's id, and return. It is planned,
    carried out, tested and reviewed while you are away. `-` reads PROMPT from stdin. With --source, name every
    repository, this one too.

    \b
      patchlab run 'Retry uploads that time out' --tool claude
      patchlab run 'Fix the date parser' --tool claude --tool codex --wait
      patchlab run --issue 42 --from main --tool claude
    """
    patchlab, task = client(), read_prompt(prompt)
    result = asking(lambda: patchlab.run(task, tool_arguments=after_dashes(), **flags))
    for run in result.race or [result]:
        named = f" ({run.name})" if run.name else ""
        say(f"Run {run.id}{named} is queued, for {run.tools['executor']}, on {', '.join(run.roots)}.")
        if not as_json:
            answer(run.id)
    if wait:
        result = Lab(patchlab, follow([run.id for run in result.race or [result]])[0].id).run_result()
        show_outcome(result, say)
    else:
        say(f"Next: patchlab runs {result.id} --wait | patchlab watch | patchlab cancel {result.id}")
    if as_json:
        answer_json(result)
    return int(wait and result.state != "succeeded")
