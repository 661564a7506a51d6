from pathlib import Path
from typing import Any

import click

from patchlab.bench.agents import brief_for
from patchlab.bench.running import run_agent, select
from patchlab.bench.suite import Suite
from patchlab.cli import session_flags as shared
from patchlab.cli.arguments import (
    after_dashes,
    complete_tool,
    json_option,
    parsed_by,
    patchlab_command,
    refuse_together,
)
from patchlab.cli.bench_flags import confirm_of, name_option, pool_flags, suite_argument, tasks_option, trust_flags
from patchlab.cli.bench_runs import answer_run, manner_of
from patchlab.cli.questions import asking_for_hosts
from patchlab.labs.plan import Order
from patchlab.records.lab import Limits
from patchlab.settings import values

_OPTIONS = ("tool", "timeout", "network", "allowed_hosts", "private_hosts", "host_ports")


@patchlab_command(rest="[-- TOOL_ARGS]")
@suite_argument
@click.option(
    "--tool", metavar="NAME", shell_complete=complete_tool, help="The tool to try; see `patchlab list-tools`."
)
@click.option(
    "--agent",
    type=parsed_by(values.parse_command, "command"),
    help="A shell command instead, or `oracle` for the real fixes, or `noop` for no change.",
)
@name_option
@tasks_option
@click.option("--attempts", type=click.IntRange(1, 1000), metavar="K", default=1, help="At each task.  [default: 1]")
@click.option(
    "--timeout",
    type=parsed_by(values.parse_duration, "duration"),
    default="30m",
    help="For each attempt.  [default: 30m]",
)
@click.option("--afresh", is_flag=True, help="Start a new run, although the last one was cut short.")
@pool_flags
@shared.some_flags("context", "variables", "network", "allowed_hosts", "private_hosts", "host_ports", "memory", "cpus")
@trust_flags
@json_option
def command(suite: Suite, agent: str | None, attempts: int, as_json: bool, **flags: Any) -> int:
    """Have a tool attempt the tasks in DIR, each in a sandbox with nothing but the old code and the prompt, and
    grade its work in a fresh one. After a kill, the same command goes on where it was.

    A command for --agent runs in the workspace. The prompt is in $PATCHLAB_PROMPT and ~/context/task.md.

    \b
      patchlab bench run tasks --agent oracle
      patchlab bench run tasks --tool claude --attempts 3 -- --model opus
      patchlab bench run tasks --context agent.sh --agent 'sh ~/context/agent.sh'
    """
    refuse_together({"--tool": flags["tool"], "arguments after --": after_dashes()}, {"--agent": agent})
    refuse_together({"--afresh": flags["afresh"]}, {"--retry": flags["retry"]})
    options = {name: flags[name] for name in _OPTIONS if flags[name] is not None and flags[name] != ()}
    shared.imply_allowlist(options)
    context: tuple[Path, ...] = flags["context"]
    order = Order(
        options=options | {"tool_arguments": tuple(after_dashes() or ())},
        limits=Limits(flags["memory"], flags["cpus"]),
        context=context,
        variables=dict(flags["variables"]),
    )
    manner, chosen = manner_of(flags), select(suite, suite.find(flags["tasks"]), confirm_of(flags))
    brief = asking_for_hosts(lambda: brief_for(agent, order, chosen.places, confirm_of(flags)))
    return answer_run(run_agent(suite, chosen, brief, flags["name"], attempts, manner), chosen.skipped, as_json=as_json)
