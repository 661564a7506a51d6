import click

from patchlab.cli.arguments import find_lab, json_option, lab_argument, patchlab_command
from patchlab.cli.output import answer_json, say
from patchlab.errors import counted, name_some
from patchlab.labs.resume import sync


@patchlab_command()
@lab_argument
@click.option("--onto", metavar="BRANCH", help="Move the lab's own work to this branch.")
@json_option
def command(lab: str | None, onto: str | None, as_json: bool) -> None:
    """Record LAB's work so far, then merge the branch that it belongs to into its running sandbox."""
    lab_id = find_lab(lab)
    changed, conflicts = sync(lab_id, onto)
    say(f"Synced {counted(len(changed), 'file')}: {name_some(changed)}" if changed else "Already up to date.")
    if as_json:
        answer_json({"id": lab_id, "changed": changed, "conflicts": conflicts})
