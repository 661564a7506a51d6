"""What the commands' arguments have in common."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from patchlab import Patchlab
from patchlab.cli.output import start_logging
from patchlab.errors import UsageError

Function = TypeVar("Function", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the answer as one JSON value.")


class _Command(click.Command):
    rest: str | None = None

    def invoke(self, ctx: click.Context) -> Any:
        if ctx.obj and not self.rest:
            ctx.fail(f"`{self.name}` takes no arguments after --.")
        return super().invoke(ctx)

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), *([self.rest] if self.rest else [])]


def patchlab_command(rest: str | None = None) -> Callable[[Callable[..., int | None]], click.Command]:
    """`rest` names, for the help, what the command takes after `--`."""

    def decorate(function: Callable[..., int | None]) -> click.Command:
        verbose = click.option(
            "--verbose",
            is_flag=True,
            expose_value=False,
            is_eager=True,
            callback=lambda _context, _option, value: start_logging(value),
            help="Say on stderr what is being done, step by step.",
        )
        command = click.command(cls=_Command)(function)
        command.rest = rest
        return verbose(command)

    return decorate


def after_dashes() -> list[str] | None:
    """The arguments after `--`, which click never sees."""
    rest: list[str] | None = click.get_current_context().obj
    return rest


def complete_lab(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [word for word in Patchlab().lab_names() if word.startswith(typed)]


def complete_tool(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [name for name in Patchlab().setup.tool_names() if name.startswith(typed)]


lab_argument = click.argument("lab", required=False, shell_complete=complete_lab)


def combined(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator."""
    return lambda function: functools.reduce(lambda decorated, option: option(decorated), reversed(options), function)


def read_prompt(prompt: str | None) -> str | None:
    """`-` is stdin. More than any prompt may hold is not read."""
    try:
        return sys.stdin.buffer.read(2**17).decode("utf-8-sig") if prompt == "-" else prompt
    except UnicodeDecodeError as error:
        raise UsageError("The text on stdin is not UTF-8, or is far too long.", "Save it as UTF-8.") from error


trust_flags = combined(
    click.option("--strict-trust", is_flag=True, help="Refuse an untrusted repository instead of asking."),
    click.option("--allow-untrusted-manifests", is_flag=True, help="Use an untrusted repository's files this once."),
)
