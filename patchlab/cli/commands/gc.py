import click

from patchlab.api import views
from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.client import client, show_event
from patchlab.cli.output import answer, answer_json, say
from patchlab.cli.questions import accepts_loss
from patchlab.errors import Loss


@patchlab_command()
@click.option(
    "--older-than",
    default="7",
    show_default=True,
    metavar="DAYS",
    help="What is stale.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be removed, and remove nothing.")
@click.option("-f", "--force", is_flag=True, help="Remove unapplied work too, without asking.")
@json_option
def command(older_than: str, dry_run: bool, force: bool, as_json: bool) -> None:
    """Remove stopped labs, images and caches that have not been used for some days, and the containers and
    branches that no lab owns any more. Once no lab is left, so go the images of projects that you have used on
    only one day. Unapplied work goes only with your consent."""
    answers, found = dict[Loss, bool](), dict[tuple[str, str], views.GcItem]()
    while True:
        result = client().gc(older_than=older_than, dry_run=dry_run, force=force, answers=answers)
        found |= {(item.kind, item.name): item for item in result.items}
        asked = {loss: accepts_loss(loss, may_ask=not dry_run) for loss in result.losses}
        if not any(asked.values()):
            break
        answers |= asked
        show_event.expect_repeats()
    items = [*found.values()]
    if as_json:
        answer_json(views.GcResult(dry_run, items, []))
    else:
        for item in items:
            verb = ("would remove" if dry_run else "removed") if item.removed else "kept"
            answer(f"{verb} {item.kind} {item.name}")
    if not items:
        say("Nothing to remove.")
    elif not all(item.removed for item in items):
        say("What may hold unapplied work is kept; --force removes it too.")
