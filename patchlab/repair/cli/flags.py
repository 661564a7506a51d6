"""Flags that several commands share. Those of a job are named as its fields."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from patchlab.errors import UsageError
from patchlab.repair.job import Job, ProviderName, RuntimeName
from patchlab.repair.preflight import ISSUE_CHARACTERS, checked_issue
from patchlab.repair.workspace import read_text

Function = TypeVar("Function", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)
PROVIDER = click.Choice(get_args(ProviderName))

repo = click.option("--repo", type=PATH, default=".", metavar="DIR", help="The project. The default is this folder.")
code = click.option("--code", multiple=True, metavar="GLOB", help="Files that only look like tests.")
as_json = click.option("--json", "as_json", is_flag=True, help="Answer in JSON.")
evidence = click.option(
    "--evidence",
    "home",
    type=PATH,
    default="~/.repair",
    metavar="DIR",
    callback=lambda _context, _flag, path: path.expanduser().resolve(),
    help="Where runs and chats are kept (~/.repair).",
)


def together(*options: Callable[[Function], Function]) -> Callable[[Function], Function]:
    def add(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return add


def _setting(flag: str, metavar: str, text: str, field: str = "", **more: Any) -> Callable[[Function], Function]:
    field = field or flag[2:].replace("-", "_")
    default = getattr(Job(), field)
    shown = f" [{default}]" if default and not isinstance(default, bool) else ""
    return click.option(flag, field, metavar=metavar or None, default=None, help=text + shown, **more)


issue: Callable[[Any], Any] = together(
    click.option("--issue", metavar="TEXT", help="What is wrong."),
    click.option("--issue-file", type=PATH, metavar="FILE", help="The same, from a file, or from stdin with -."),
)
job: Callable[[Any], Any] = together(
    _setting("--test-command", "COMMAND", "It must fail now, and pass after the repair."),
    _setting(
        "--runtime",
        "",
        "deepagents if there is a model or a key, or else search.",
        type=click.Choice(get_args(RuntimeName)),
    ),
    _setting("--model", "[openai:|anthropic:]NAME", "The model."),
    _setting("--base-url", "URL", "Its server, if that is not its maker's."),
    _setting("--fallback", "MODEL[@URL]", "It takes over if the model fails.", "fallbacks", multiple=True),
    _setting("--provider", "", "How code is found.", type=PROVIDER),
    _setting("--context-path", "FILE[#SYMBOL]", "Pin this code.", "context_paths", multiple=True),
    _setting("--max-context-files", "N", "How many files to show at first.", type=int),
    _setting("--attempts", "N", "agentless's samples, or deepagents' tries.", type=int),
    _setting("--subagents/--no-subagents", "", "Whether deepagents may call its subagents.", "subagents"),
    _setting("--instructions/--no-instructions", "", "Whether to read AGENTS.md and the like.", "instructions"),
    _setting("--instruction-path", "FILE", "Read this too.", "instruction_paths", multiple=True),
    _setting("--max-responses", "N", "A budget. -1 lifts any of them.", type=int),
    _setting("--max-tokens", "N", "A budget, for prompts and answers together.", type=int),
    _setting("--max-cost", "DOLLARS", "A budget.", type=float),
    _setting("--max-seconds", "SECONDS", "A budget.", type=float),
    _setting("--max-answer-tokens", "N", "The longest answer.", type=int),
    _setting("--price", "IN OUT", "Dollars for a million tokens.", type=(float, float)),
    _setting("--live-check/--no-live-check", "", "Whether to try the key and model first.", "live_check"),
    _setting("--hang-after", "SECONDS", "When one test of pytest or unittest is cut short.", type=float),
    _setting("--test-timeout", "SECONDS", "When the whole command is.", type=float),
    _setting("--test-memory", "MIB", "For each of its processes.", type=int),
    _setting("--allow-command", "PREFIX", "Allow commands that start so.", "allowed_commands", multiple=True),
    _setting("--unreproduced", "", "If no test fails, have a model propose an edit anyway.", is_flag=True),
    click.option("--profile", metavar="NAME", help="One of .patchlab/repair/agents/."),
    click.option("--unsandboxed", is_flag=True, help="Run tests and edits on this machine, outside a sandbox."),
    repo,
    code,
    evidence,
)


def given(settings: dict[str, Any]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value not in (None, ())}


def issue_from(text: str | None, path: Path | None) -> str:
    if (text is None) == (path is None):
        raise UsageError("Give either --issue or --issue-file.", "")
    if path:
        text = sys.stdin.read(ISSUE_CHARACTERS + 1).lstrip("\ufeff") if str(path) == "-" else read_text(path)
    return checked_issue(text or "")
