"""The flags that `create` and `resume` share, and running the session that they describe."""

from collections.abc import Callable
from typing import Any

import click

from patchlab import events
from patchlab.api import views
from patchlab.api.client import Patchlab
from patchlab.api.jobs import Job, JobCancelled
from patchlab.api.views import to_json
from patchlab.cli.arguments import (
    PATH,
    Function,
    after_dashes,
    combined,
    complete_tool,
    json_option,
    read_prompt,
    trust_flags,
)
from patchlab.cli.client import client, finish, show_event
from patchlab.cli.output import answer_json, say
from patchlab.cli.questions import asking
from patchlab.cli.summary import report_session, show_summary
from patchlab.cli.verdicts import show_report

SOURCE = click.Path(readable=False)  # It stays text, since a Path would fold the slashes of a URL.

start_flags = combined(
    click.option("--from", "from_", metavar="REF", help="Start from this branch, tag or commit."),
    click.option("--pr", type=click.IntRange(1), metavar="N", help="Start from this pull or merge request."),
    click.option("--issue", metavar="N|URL|FILE", help="Add this issue's text to the prompt."),
)

session_flags = combined(
    click.option(
        "--tool", metavar="NAME", shell_complete=complete_tool, help="The tool to run; see `patchlab list-tools`."
    ),
    click.option("-p", "--prompt", help="Run the tool once on this prompt. `-` reads it from stdin."),
    click.option("--detach", is_flag=True, help="Start the tool, and leave it running."),
    click.option("--no-interactive", is_flag=True, help="Leave the sandbox running, and launch nothing."),
    click.option(
        "--timeout",
        metavar="DURATION",
        help="End the tool after 90s, 10m, 2h...",
    ),
    click.option("--source", type=SOURCE, multiple=True, help="A further folder of a repository."),
    click.option("--mount", metavar="NAME", multiple=True, help="The Nth source's folder under ~/workspace."),
    click.option("--include", metavar="GLOB", multiple=True, help="Take in only these paths."),
    click.option("--exclude", metavar="GLOB", multiple=True, help="Leave out these paths."),
    click.option("--scope", metavar="GLOB", multiple=True, help="The paths that the tool is to change."),
    click.option("--include-secrets/--withhold-secrets", default=None, help="Whether .env files and keys go in."),
    click.option("--allow-secret", metavar="PATH", multiple=True, help="Let one withheld file in."),
    click.option("--history", type=click.IntRange(0, 10**9), metavar="N", help="Commits of history.  [default: 200]"),
    click.option("--context", type=PATH, multiple=True, help="A file or folder for ~/context."),
    click.option(
        "--copy",
        metavar="SRC[:DEST]",
        multiple=True,
        help="An ignored file. It never returns.",
    ),
    click.option(
        "-e",
        "--env",
        metavar="NAME[=VALUE]",
        multiple=True,
        help="Set a variable, or pass on yours.",
    ),
    click.option(
        "--image",
        metavar="IMAGE",
        help="Use this instead of the tool's base image.",
    ),
    click.option("--install/--no-install", default=None, help="Whether to install the project's dependencies."),
    click.option(
        "--user-setup/--no-user-setup",
        default=None,
        help="Whether the tool gets your settings, hooks, plugins and MCP servers.",
    ),
    click.option(
        "--port",
        metavar="[HOST:]PORT",
        multiple=True,
        help="Publish a port on localhost.",
    ),
    click.option(
        "--allow-socket-mount", is_flag=True, help="Let the sandbox start containers, and so control your account."
    ),
    click.option("--deny-socket-mount", is_flag=True, help="Mount no socket, whatever .patchlab.json says."),
    click.option("--force-rebuild", is_flag=True, help="Build the image afresh."),
    click.option(
        "--network",
        type=click.Choice(["open", "allowlist", "none"]),
        help="What the sandbox can reach.  [default: allowlist]",
    ),
    click.option(
        "--allow-host",
        metavar="HOST",
        multiple=True,
        help="A host or *.domain for the allowlist. '*' is every public host.",
    ),
    click.option(
        "--allow-private-host",
        metavar="HOST",
        multiple=True,
        help="The same, even at a private address.",
    ),
    click.option(
        "--host-port",
        metavar="PORT",
        multiple=True,
        help="Open a port of yours as host.patchlab.internal:PORT.",
    ),
    click.option("--remember", is_flag=True, help="Allow these secrets and hosts in the project's later labs too."),
    click.option("--memory", metavar="SIZE", help="Such as 4g. 0 is no limit."),
    click.option("--cpus", metavar="NUMBER", help="Such as 1.5. 0 is no limit."),
    click.option("--pids-limit", metavar="N", help="The most processes. 0 is no limit."),
    click.option("--blkio-weight", metavar="N", help="Disk priority, 10 to 1000."),
    trust_flags,
    click.option("--verify", is_flag=True, help="Afterwards, run `patchlab verify` on the work."),
    click.option(
        "--test",
        metavar="COMMAND",
        multiple=True,
        help="A test command for --verify.",
    ),
    json_option,
)


def some_flags(*names: str) -> Callable[[Function], Function]:
    """Those of the flags that have these names as parameters."""

    def decorate(function: Function) -> Function:
        options = click.command()(session_flags(lambda: None)).params
        chosen = [option for option in options if option.name in names]
        vars(function).setdefault("__click_params__", []).extend(reversed(chosen))
        return function

    return decorate


def run_session(start: Callable[[Patchlab, dict[str, Any]], Job[views.SessionResult]], flags: dict[str, Any]) -> int:
    """Start a session as the flags say, report on it, and return the exit code."""
    as_json = flags.pop("as_json")
    flags |= {"prompt": read_prompt(flags["prompt"]), "tool_arguments": after_dashes()}

    def on_event(event: events.Event) -> None:
        show_event(event)
        if flags["verify"] and isinstance(event, events.SessionEnded):
            show_summary(event.lab)
            say()

    patchlab = client(to_stderr=as_json, on_event=on_event)
    try:
        result = asking(lambda: finish(start(patchlab, flags)))
    except JobCancelled as cancelled:
        if not cancelled.session:
            raise
        report_session(cancelled.session, as_json=as_json)
        return 130
    if not result.verification:
        report_session(result, as_json=as_json)
        return result.exit_code or 0
    show_report(result.verification, say)
    if as_json:
        answer_json(to_json(result) | {"verification": result.verification})
    return result.exit_code or int(result.verification.verdict != "verified")
