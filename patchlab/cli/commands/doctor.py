from collections.abc import Sequence
from typing import Any

import click

from patchlab.api.doctor import Check
from patchlab.cli.arguments import after_dashes, complete_tool, json_option, patchlab_command, trust_flags
from patchlab.cli.client import client, finish
from patchlab.cli.output import answer, answer_json
from patchlab.cli.questions import asking
from patchlab.cli.session_flags import some_flags
from patchlab.errors import UsageError

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}


@patchlab_command(rest="[-- TOOL_ARGS]")
@click.option(
    "--tool", metavar="NAME", shell_complete=complete_tool, help="Try this tool's key and model. It spends tokens."
)
@click.option("--timeout", metavar="DURATION", help="For each of the tool's three sessions.  [default: 5m]")
@some_flags("env", "image", "user_setup", "network", "allow_host", "allow_private_host", "host_port")
@trust_flags
@json_option
def command(tool: str | None, as_json: bool, **flags: Any) -> int:
    """Check git, Podman and your settings, and say how to put right whatever is wrong. With --tool, have that tool
    do a tiny task in throwaway sandboxes instead, and say which roles it can play.

    \b
      patchlab doctor
      patchlab doctor --tool claude -- --model haiku
    """
    if tool is not None:
        return _check_tool(tool, as_json, flags)
    if after_dashes() or any(flags.values()) or flags["user_setup"] is not None:
        raise UsageError("Those flags are for a tool's check.", "Pass --tool NAME too, or leave them out.")
    findings = client().setup.doctor()
    answer_json(findings) if as_json else _show(findings)
    return _exit_code(findings)


def _check_tool(name: str, as_json: bool, flags: dict[str, Any]) -> int:
    patchlab = client()
    result = asking(lambda: finish(patchlab.check_tool(name, tool_arguments=after_dashes(), **flags)))
    if as_json:
        answer_json(result)
    else:
        _show(result.checks)
        answer(f"{result.tool} can play {'these roles: ' + ', '.join(result.roles) if result.roles else 'no role'}.")
    return _exit_code(result.checks)


def _show(findings: Sequence[Check]) -> None:
    for finding in findings:
        answer(f"{finding.status:8} {finding.message}", _COLOURS[finding.status])
        if finding.fix:
            answer(f"{'':8} {finding.fix}")


def _exit_code(findings: Sequence[Check]) -> int:
    return int(any(finding.status == "problem" for finding in findings))
