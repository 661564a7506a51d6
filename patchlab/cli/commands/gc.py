import dataclasses
import re

import click

from patchlab.cli.arguments import json_option, parsed_by, patchlab_command, recovered_labs
from patchlab.cli.output import answer, answer_json, say
from patchlab.cli.questions import consent_to_loss
from patchlab.labs.gc import collect_garbage


def _days(text: str) -> float:
    if not re.fullmatch(r"\d{1,6}(\.\d*)?", text):
        raise ValueError(f"'{text}' is not a number of days")
    return float(text)


@patchlab_command()
@click.option(
    "--older-than",
    type=parsed_by(_days, "days"),
    default="7",
    show_default=True,
    metavar="DAYS",
    help="What is stale.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be removed, and remove nothing.")
@click.option("-f", "--force", is_flag=True, help="Remove unapplied work too, without asking.")
@json_option
def command(older_than: float, dry_run: bool, force: bool, as_json: bool) -> None:
    """Remove stopped labs and caches that have not been used for some days, and the containers, images and
    branches that no lab owns any more. Unapplied work goes only with your consent."""
    recovered_labs()
    consent = None if force else _warn if dry_run else consent_to_loss
    items = collect_garbage(older_than, consent, dry_run=dry_run)
    if as_json:
        answer_json({"dry_run": dry_run, "items": [dataclasses.asdict(item) for item in items]})
    else:
        for item in items:
            verb = ("would remove" if dry_run else "removed") if item.removed else "kept"
            answer(f"{verb} {item.kind} {item.name}")
    if not items:
        say("Nothing to remove.")
    elif not all(item.removed for item in items):
        say("What may hold unapplied work is kept; --force removes it too.")


def _warn(warning: str) -> bool:
    say(f"Warning: {warning}", "yellow")
    return False
