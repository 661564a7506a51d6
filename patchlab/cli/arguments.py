"""What the commands' arguments have in common."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from patchlab.cli.output import start_logging
from patchlab.errors import UsageError
from patchlab.records import catalogue, runs
from patchlab.records.lab import Lab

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


def parsed_by(parser: Callable[[str], object], name: str) -> "click.ParamType[Any]":
    kind: click.ParamType[Any] = click.types.FuncParamType(lambda text: _parse(parser, text))
    kind.name = name
    return kind


def _parse(parser: Callable[[str], object], text: str) -> object:
    try:
        return parser(text)
    except ValueError as error:
        raise click.BadParameter(f"{error}.") from error


def lab_name(name: str) -> str:
    if not name or len(name) > 64 or name[0] == "-" or not all(one.isalnum() or one in "._-" for one in name):
        raise ValueError(f"'{name}' cannot be a name; use up to 64 letters, digits and ._-")
    if catalogue.LAB_ID.fullmatch(name):
        raise ValueError(f"'{name}' would pass for a lab's id")
    return name


def complete_lab(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    return [word for lab in catalogue.load_all() for word in (lab.id, lab.name) if word and word.startswith(typed)]


def complete_tool(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    from patchlab.tools.discovery import discover

    return [name for name in discover().names() if name.startswith(typed)]


lab_argument = click.argument("lab", required=False, shell_complete=complete_lab)


def recovered_labs(*, warn: bool = False) -> list[Lab]:
    """Every lab, once anything that a killed command left undone has been done."""
    if runs.tickets():
        from patchlab.pipeline.queue import tend

        tend()
    labs = catalogue.load_all(warn=warn)
    if any(not os.path.lexists(f"{one.root}/.git") for lab in labs for one in lab.tops) and _follow_moves(labs):
        labs = catalogue.load_all()
    if waiting := [lab for lab in labs if lab.needs_attention]:
        from patchlab.labs.recovery import recover

        recover(waiting)
        labs = catalogue.load_all()
    return [lab for lab in labs if lab.ready]


def _follow_moves(labs: list[Lab]) -> bool:
    from patchlab.labs.choice import follow_moves, host_at

    try:
        folder = Path.cwd()
    except FileNotFoundError:
        return False
    return any(one.root != str(folder) for lab in labs for one in lab.tops) and follow_moves(labs, host_at(folder))


def find_lab(reference: str | None) -> str:
    """The id of the lab that the user means."""
    from patchlab.labs.choice import latest_here

    labs = recovered_labs()
    if _follow_moves(labs):  # Another repository may have taken the old place.
        labs = recovered_labs()
    return latest_here(labs, Path.cwd().resolve()).id if reference is None else catalogue.find(reference)


def refuse_together(these: dict[str, object], those: dict[str, object]) -> None:
    """A usage error if a flag from each group was given."""
    first, second = ([name for name, value in group.items() if value] for group in (these, those))
    if first and second:
        raise UsageError(f"{first[0]} and {second[0]} cannot be used together.", "Leave out one of them.")
