import functools
from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import (
    after_dashes,
    complete_tool,
    json_option,
    lab_name,
    parsed_by,
    patchlab_command,
    recovered_labs,
    refuse_together,
)
from patchlab.cli.output import answer, answer_json, say
from patchlab.cli.questions import asking_for_hosts, confirm_trust
from patchlab.cli.run_reports import follow, outcome_json, show_outcome
from patchlab.cli.session_flags import order_from, some_flags
from patchlab.pipeline.submission import Wishes, submit
from patchlab.records import catalogue
from patchlab.settings import values
from patchlab.settings.project import MOST_RETRIES, RETRIES, STAGE_MINUTES

_tool_option = functools.partial(click.option, metavar="NAME", shell_complete=complete_tool)


@patchlab_command(rest="[-- TOOL_ARGS]")
@click.argument("prompt")
@_tool_option("--tool", "executors", multiple=True, help="The tool that does the work. Several race each other.")
@_tool_option("--planner", help="The tool that plans, if it is another.")
@_tool_option("--reviewer", help="The tool that reviews, if it is another.")
@click.option("--wait", is_flag=True, help="Follow the run to its end. Ctrl-C leaves it running.")
@click.option("--name", type=parsed_by(lab_name, "name"), help="A name to use instead of the lab's id.")
@click.option(
    "--test",
    "tests",
    type=parsed_by(values.parse_command, "command"),
    multiple=True,
    help="Run this for the evidence, not the detected command.",
)
@click.option(
    "--retries",
    type=click.IntRange(0, MOST_RETRIES),
    metavar="N",
    help=f"How often rejected work goes back.  [default: {RETRIES}]",
)
@click.option(
    "--timeout",
    "stage_timeout",
    type=parsed_by(values.parse_duration, "duration"),
    help=f"For each stage.  [default: {STAGE_MINUTES}m]",
)
@click.option("--token-budget", type=click.IntRange(1), metavar="N", help="What each stage is asked to stay within.")
@some_flags(
    *("sources", "mounts", "include", "exclude", "include_secrets", "context", "copies", "variables", "image"),
    *("install", "network", "allowed_hosts", "private_hosts", "host_ports", "memory", "cpus", "pids_limit"),
    *("secrets", "remember", "strict_trust", "allow_untrusted_manifests"),
)
@json_option
def command(executors: tuple[str, ...], wait: bool, as_json: bool, **flags: Any) -> int:
    """Queue PROMPT as a task for this repository as it is now, print the run's id, and return. It is planned,
    carried out, tested and reviewed while you are away. `-` reads PROMPT from stdin. With --source, name every
    repository, this one too.

    \b
      patchlab run 'Retry uploads that time out' --tool claude
      patchlab run 'Fix the date parser' --tool claude --tool codex --wait
    """
    strict, allow = flags["strict_trust"], flags["allow_untrusted_manifests"]
    refuse_together({"--strict-trust": strict}, {"--allow-untrusted-manifests": allow})
    refuse_together({"Several --tool flags": len(set(executors)) > 1}, {"arguments after --": after_dashes()})
    recovered_labs()
    order = order_from(defaultdict(lambda: None, flags), flags["sources"] or ([Path()] if flags["mounts"] else []))
    wishes = Wishes(
        executors,
        {"planner": flags["planner"], "reviewer": flags["reviewer"]},
        *(flags[name] for name in ("retries", "stage_timeout", "token_budget", "tests")),
    )
    confirm = functools.partial(confirm_trust, strict=strict, allow=allow)
    queued = asking_for_hosts(lambda: submit(order, wishes, confirm))
    for run in queued:
        lab = catalogue.load(run.id)
        named, places = f" ({lab.name})" if lab.name else "", ", ".join(one.root for one in lab.tops)
        say(f"Run {run.id}{named} is queued, for {run.parts['executor'].tool}, on {places}.")
        if not as_json:
            answer(run.id)
    if wait:
        queued = follow([run.id for run in queued])
        show_outcome(queued, say)
    else:
        say(f"Next: patchlab runs {queued[0].id} --wait | patchlab watch | patchlab cancel {queued[0].id}")
    if as_json:
        answer_json(outcome_json(queued))
    return int(wait and queued[0].state != "succeeded")
