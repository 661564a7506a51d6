"""The flags that `create` and `resume` share, and their way into an Order."""

import functools
import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

import click

from patchlab.cli.arguments import PATH, Function, after_dashes, complete_tool, json_option, parsed_by, refuse_together
from patchlab.cli.questions import asking_for_hosts, confirm_trust
from patchlab.cli.summary import report_session
from patchlab.errors import UsageError
from patchlab.labs.plan import PROMPT_BYTES, Confirm, Order
from patchlab.labs.session import Interrupted
from patchlab.records.lab import Lab, Limits, Network
from patchlab.settings import values
from patchlab.settings.configuration import check_image_name
from patchlab.settings.hosts import parse_host_pattern, parse_port_number, parse_private_pattern


def _copy(text: str) -> object:
    return values.parse_copy(text, Path.cwd())


_FLAGS = [
    click.option(
        "--tool", metavar="NAME", shell_complete=complete_tool, help="The tool to run; see `patchlab list-tools`."
    ),
    click.option("-p", "--prompt", help="Run the tool once on this prompt. `-` reads it from stdin."),
    click.option("--detach", is_flag=True, help="Start the tool, and leave it running."),
    click.option("--no-interactive", is_flag=True, help="Leave the sandbox running, and launch nothing."),
    click.option(
        "--timeout",
        type=parsed_by(values.parse_duration, "duration"),
        help="End the tool after 90s, 10m, 2h...",
    ),
    click.option("--source", "sources", type=PATH, multiple=True, help="A further folder of a repository."),
    click.option("--mount", "mounts", metavar="NAME", multiple=True, help="The Nth source's folder under ~/workspace."),
    click.option("--include", metavar="GLOB", multiple=True, help="Take in only these paths."),
    click.option("--exclude", metavar="GLOB", multiple=True, help="Leave out these paths."),
    click.option("--include-secrets/--withhold-secrets", default=None, help="Whether .env files and keys go in."),
    click.option("--allow-secret", "secrets", metavar="PATH", multiple=True, help="Let one withheld file in."),
    click.option("--history", type=click.IntRange(0, 10**9), metavar="N", help="Take in N commits of real history."),
    click.option("--context", type=PATH, multiple=True, help="A file or folder for ~/context."),
    click.option(
        "--copy",
        "copies",
        type=parsed_by(_copy, "src[:dest]"),
        multiple=True,
        help="An ignored file. It never returns.",
    ),
    click.option(
        "-e",
        "--env",
        "variables",
        type=parsed_by(values.parse_variable, "name[=value]"),
        multiple=True,
        help="Set a variable, or pass on yours.",
    ),
    click.option(
        "--image",
        type=parsed_by(check_image_name, "image"),
        help="Use this instead of the tool's base image.",
    ),
    click.option("--install/--no-install", default=None, help="Whether to install the project's dependencies."),
    click.option(
        "--port",
        "ports",
        type=parsed_by(values.parse_port, "[host:]port"),
        multiple=True,
        help="Publish a port on localhost.",
    ),
    click.option(
        "--allow-socket-mount", is_flag=True, help="Let the sandbox start containers, and so control your account."
    ),
    click.option("--deny-socket-mount", is_flag=True, help="Mount no socket, whatever .patchlab.json says."),
    click.option("--force-rebuild", is_flag=True, help="Build the image afresh."),
    click.option(
        "--network", type=click.Choice(get_args(Network)), help="What the sandbox can reach.  [default: allowlist]"
    ),
    click.option(
        "--allow-host",
        "allowed_hosts",
        type=parsed_by(parse_host_pattern, "host"),
        multiple=True,
        help="A host or *.domain for the allowlist. '*' is every public host.",
    ),
    click.option(
        "--allow-private-host",
        "private_hosts",
        type=parsed_by(parse_private_pattern, "host"),
        multiple=True,
        help="The same, even at a private address.",
    ),
    click.option(
        "--host-port",
        "host_ports",
        type=parsed_by(parse_port_number, "port"),
        multiple=True,
        help="Open a port of yours as host.patchlab.internal:PORT.",
    ),
    click.option("--remember", is_flag=True, help="Allow these secrets and hosts in the project's later labs too."),
    click.option("--memory", type=parsed_by(values.parse_memory, "size"), help="Such as 4g. 0 is no limit."),
    click.option("--cpus", type=parsed_by(values.parse_cpus, "number"), help="Such as 1.5. 0 is no limit."),
    click.option("--pids-limit", type=parsed_by(values.parse_pids, "n"), help="The most processes. 0 is no limit."),
    click.option("--blkio-weight", type=parsed_by(values.parse_blkio_weight, "n"), help="Disk priority, 10 to 1000."),
    click.option("--strict-trust", is_flag=True, help="Refuse an untrusted repository instead of asking."),
    click.option("--allow-untrusted-manifests", is_flag=True, help="Use an untrusted repository's files this once."),
    click.option("--verify", is_flag=True, help="Afterwards, run `patchlab verify` on the work."),
    click.option(
        "--test",
        "tests",
        type=parsed_by(values.parse_command, "command"),
        multiple=True,
        help="A test command for --verify.",
    ),
    json_option,
]
_INHERITED = (
    "tool",
    "image",
    "include",
    "exclude",
    "include_secrets",
    "history",
    "copies",
    "timeout",
    "network",
    "allowed_hosts",
    "private_hosts",
    "host_ports",
    "install",
    "ports",
)


def session_flags(function: Function) -> Function:
    for flag in reversed(_FLAGS):
        function = flag(function)
    return function


def some_flags(*names: str) -> Callable[[Function], Function]:
    """Those of the flags that have these names as parameters."""

    def decorate(function: Function) -> Function:
        options = click.command()(session_flags(lambda: None)).params
        chosen = [option for option in options if option.name in names]
        vars(function).setdefault("__click_params__", []).extend(reversed(chosen))
        return function

    return decorate


def imply_allowlist(options: dict[str, Any]) -> None:
    if {"allowed_hosts", "private_hosts"} & options.keys() and options.setdefault(
        "network", "allowlist"
    ) != "allowlist":
        raise UsageError(f"--network {options['network']} has no hosts to allow.", "Pass --network allowlist.")


def run_ordered(start: Callable[[Order, Confirm], Lab], flags: dict[str, Any], sources: Sequence[Path]) -> int:
    """Start a session as the flags say, report on it, and return the exit code."""
    strict, allow = flags["strict_trust"], flags["allow_untrusted_manifests"]
    refuse_together({"--strict-trust": strict}, {"--allow-untrusted-manifests": allow})
    refuse_together(
        {"--verify": flags["verify"]}, {"--detach": flags["detach"], "--no-interactive": flags["no_interactive"]}
    )
    if flags["tests"] and not flags["verify"]:
        raise UsageError("--test is for --verify.", "Pass both.")
    order, confirm = order_from(flags, sources), functools.partial(confirm_trust, strict=strict, allow=allow)
    try:
        lab = asking_for_hosts(lambda: start(order, confirm))
    except Interrupted as interrupted:
        report_session(interrupted.lab, as_json=flags["as_json"])
        return 130
    exit_code = lab.sessions[-1].exit_code or 0
    if not flags["verify"] or (lab.sandbox and lab.sandbox.live):
        report_session(lab, as_json=flags["as_json"])
        return exit_code

    from patchlab.cli.verdicts import verify_session

    report_session(lab, as_json=False)
    verdict_code = verify_session(lab, flags["tests"], confirm, as_json=flags["as_json"])
    return exit_code or verdict_code


def order_from(flags: dict[str, Any], sources: Sequence[Path]) -> Order:
    prompt = flags["prompt"]
    refuse_together({"--no-interactive": flags["no_interactive"]}, {"--prompt": prompt is not None})
    if len(flags["mounts"]) > len(sources):
        raise UsageError("There are more --mount names than sources.", "The Nth --mount names the Nth source.")
    if prompt == "-":
        prompt = sys.stdin.buffer.read(PROMPT_BYTES + 4).decode("utf-8-sig", "replace")
    options = {name: flags[name] for name in _INHERITED if flags[name] is not None and flags[name] != ()}
    allow, deny = flags["allow_socket_mount"], flags["deny_socket_mount"]
    refuse_together({"--allow-socket-mount": allow}, {"--deny-socket-mount": deny})
    if allow or deny:
        options["socket"] = allow
    imply_allowlist(options)
    if flags["remember"] and not (flags["secrets"] or flags["allowed_hosts"] or flags["private_hosts"]):
        raise UsageError("There is nothing to --remember.", "Pass it with --allow-secret or --allow-host.")
    if (rest := after_dashes()) is not None:
        options["tool_arguments"] = tuple(rest)
    return Order(
        sources=list(itertools.zip_longest(sources, flags["mounts"])),
        options=options,
        limits=Limits(flags["memory"], flags["cpus"], flags["pids_limit"], flags["blkio_weight"]),
        name=flags.get("name"),
        prompt=prompt,
        mode="idle" if flags["no_interactive"] else "detached" if flags["detach"] else "attached",
        context=flags["context"],
        variables=dict(flags["variables"]),
        secrets=flags["secrets"],
        remember=flags["remember"],
        rebuild=flags["force_rebuild"],
        to_stderr=flags["as_json"],
    )
