"""`repair` and `chat`."""

from pathlib import Path
from typing import Any

import click

from patchlab.errors import UsageError
from patchlab.repair.attempt import attempt
from patchlab.repair.chat.conversation import Chat
from patchlab.repair.chat.shell import converse, typed_lines
from patchlab.repair.chat.transcript import Transcript
from patchlab.repair.cli import flags
from patchlab.repair.extensions import read_profile
from patchlab.repair.job import Job
from patchlab.repair.preflight import preflight
from patchlab.repair.terminal import say, say_checks, say_json, summary_of
from patchlab.repair.workspace import Workspace, in_sandbox, read_text


def _workspace(settings: dict[str, Any], *, runs_code: bool = True) -> Workspace:
    if not (settings.pop("unsandboxed") or in_sandbox()) and runs_code:
        hint = "Use `patchlab create . --tool repair`, or pass --unsandboxed."
        raise UsageError("This runs code that nobody has read, and here is no sandbox.", hint)
    return Workspace(settings.pop("repo"), settings.pop("code"))


@click.command()
@flags.issue
@flags.job
@click.option("--preflight", "only_check", is_flag=True, help="Check the settings. Call no model, and run no test.")
@flags.as_json
def repair(
    issue: str | None,
    issue_file: Path | None,
    profile: str | None,
    home: Path,
    only_check: bool,
    as_json: bool,
    **settings: Any,
) -> int:
    """Repair one issue, and leave the edit in the workspace."""
    text, workspace = flags.issue_from(issue, issue_file), _workspace(settings, runs_code=not only_check)
    chosen = read_profile(workspace, profile)
    job = Job().but(chosen.settings | flags.given(settings))
    if only_check:
        checks = preflight(workspace, job, text)
        ready = all(one.passed for one in checks)
        say_json({"ready": ready, "checks": checks}) if as_json else say_checks(checks)
        return int(not ready)
    report = attempt(workspace, job, text, home, chosen.text, keep=True)
    say_json(report) if as_json else say(*filter(None, [report.diff]), *summary_of(report, home))
    return 130 if report.failure_class == "interrupted" else int(not report.repaired)


@click.command()
@flags.job
@click.option("--script", type=flags.PATH, metavar="FILE", help="Take the lines from here, and stop at one that fails.")
@click.option("--continue", "latest", is_flag=True, help="Go on with the latest chat, if there is one.")
@click.option("--resume", metavar="ID", help="Go on with this chat.")
def chat(
    profile: str | None, home: Path, script: Path | None, latest: bool, resume: str | None, **settings: Any
) -> int:
    """Plan, repair, review and apply, step by step."""
    workspace, lines = _workspace(settings), read_text(script.expanduser()).split("\n") if script else None
    Job().but(read_profile(workspace, profile).settings | flags.given(settings))
    earlier = Transcript.find(home, resume) if resume or (latest and Transcript.paths(home)) else None
    old_flags = [event.get("flags", {}) for event in earlier.of_kind("started")][-1:] if earlier else []
    conversation = Chat(workspace, dict(*old_flags) | flags.given(settings), home, earlier or Transcript.new(home))
    if profile:
        conversation.note("profile", changes={"profile": profile})
    return converse(conversation, typed_lines() if lines is None else lines, scripted=lines is not None)
