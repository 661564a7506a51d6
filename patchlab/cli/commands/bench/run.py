from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import after_dashes, complete_tool, json_option, patchlab_command, trust_flags
from patchlab.cli.bench_flags import folder_argument, name_option, pool_flags, tasks_option
from patchlab.cli.bench_runs import answer_run, with_progress
from patchlab.cli.session_flags import some_flags


@patchlab_command(rest="[-- TOOL_ARGS]")
@folder_argument
@click.option(
    "--tool", metavar="NAME", shell_complete=complete_tool, help="The tool to try; see `patchlab list-tools`."
)
@click.option(
    "--agent",
    metavar="COMMAND",
    help="A shell command instead, or `oracle` for the real fixes, or `noop` for no change.",
)
@name_option
@tasks_option
@click.option("--attempts", type=click.IntRange(1, 1000), metavar="K", default=1, help="At each task.  [default: 1]")
@click.option(
    "--timeout",
    metavar="DURATION",
    default="30m",
    help="For each attempt.  [default: 30m]",
)
@click.option("--afresh", is_flag=True, help="Start a new run, although the last one was cut short.")
@pool_flags
@some_flags("context", "env", "network", "allow_host", "allow_private_host", "host_port", "memory", "cpus")
@some_flags("user_setup")
@trust_flags
@json_option
def command(folder: Path, as_json: bool, **flags: Any) -> int:
    """Have a tool attempt the tasks in DIR, each in a sandbox with nothing but the old code and the prompt, and
    grade its work in a fresh one. After a kill, the same command goes on where it was.

    A command for --agent runs in the workspace. The prompt is in $PATCHLAB_PROMPT and ~/context/task.md.

    \b
      patchlab bench run tasks --agent oracle
      patchlab bench run tasks --tool claude --attempts 3 -- --model opus
      patchlab bench run tasks --context agent.sh --agent 'sh ~/context/agent.sh'
    """
    flags["tool_arguments"] = after_dashes()
    return answer_run(with_progress(lambda bench: bench.run(folder, **flags)), as_json=as_json)
