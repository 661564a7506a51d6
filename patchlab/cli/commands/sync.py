import click

from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, say
from patchlab.errors import counted, name_some


@patchlab_command()
@lab_argument
@click.option("--onto", metavar="BRANCH", help="Move the lab's own work to this branch.")
@json_option
def command(lab: str | None, onto: str | None, as_json: bool) -> None:
    """Record LAB's work so far, then merge the branch that it belongs to into its running sandbox."""
    result = client().lab(lab).sync(onto=onto)
    changed = result.changed
    say(f"Synced {counted(len(changed), 'file')}: {name_some(changed)}" if changed else "Already up to date.")
    if as_json:
        answer_json(result)
