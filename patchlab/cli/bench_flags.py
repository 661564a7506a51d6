"""The arguments that `bench`'s commands share."""

import functools
from pathlib import Path
from typing import Any

import click

from patchlab.bench.history import Terms
from patchlab.bench.suite import Suite
from patchlab.cli.arguments import PATH, Function, parsed_by, refuse_together
from patchlab.cli.questions import confirm_trust
from patchlab.labs.plan import Confirm
from patchlab.settings import values
from patchlab.settings.configuration import check_image_name
from patchlab.workspace.paths import matcher


def _open(context: click.Context, _parameter: click.Parameter, folder: Path) -> Suite | None:
    return None if context.resilient_parsing else Suite.open(folder)


suite_argument = click.argument("suite", metavar="DIR", type=PATH, callback=_open)
tasks_option = click.option(
    "--task", "tasks", metavar="ID", multiple=True, help="Only this task. A part of its id will do."
)
jobs_option = click.option(
    "-j", "--jobs", type=click.IntRange(1, 1000), metavar="N", help="How many at once.  [default: the cores, up to 4]"
)
name_option = click.option(
    "--name", type=parsed_by(values.parse_label, "name"), help="What to call the run in reports."
)

_POOL = [
    click.option("--retry", is_flag=True, help="Go on with the last such run, and try again what could not be judged."),
    jobs_option,
    click.option("--scheduler", metavar="ADDRESS", help="Work on this Dask cluster's machines, on all their threads."),
]
_TRUST = [
    click.option("--strict-trust", is_flag=True, help="Refuse an untrusted repository instead of asking."),
    click.option("--allow-untrusted-manifests", is_flag=True, help="Use an untrusted repository's files this once."),
]
_TERMS = [
    click.option(
        "--test",
        "tests",
        type=parsed_by(values.parse_command, "command"),
        multiple=True,
        help="Run this, not the detected command.",
    ),
    click.option("--image", type=parsed_by(check_image_name, "image"), help="Build the sandboxes on this image."),
    click.option("--install/--no-install", default=True, help="Whether to install the project's dependencies."),
    click.option(
        "--code", metavar="GLOB", multiple=True, help="Files that look like tests, but are the code under test."
    ),
    click.option(
        "--timeout",
        type=parsed_by(values.parse_duration, "duration"),
        default="10m",
        show_default=True,
        help="For each run of the tests.",
    ),
]


def pool_flags(function: Function) -> Function:
    return functools.reduce(lambda decorated, flag: flag(decorated), reversed(_POOL), function)


def trust_flags(function: Function) -> Function:
    return functools.reduce(lambda decorated, flag: flag(decorated), reversed(_TRUST), function)


def terms_flags(function: Function) -> Function:
    return functools.reduce(lambda decorated, flag: flag(decorated), reversed(_TERMS), trust_flags(function))


def terms_of(flags: dict[str, Any]) -> Terms:
    matcher(flags["code"])
    return Terms(**{name: flags[name] for name in ("tests", "image", "install", "code", "timeout")})


def confirm_of(flags: dict[str, Any]) -> Confirm:
    strict, allow = flags["strict_trust"], flags["allow_untrusted_manifests"]
    refuse_together({"--strict-trust": strict}, {"--allow-untrusted-manifests": allow})
    return functools.partial(confirm_trust, strict=strict, allow=allow)
