import click

from patchlab.cli.arguments import complete_lab, find_lab, json_option, patchlab_command
from patchlab.cli.output import answer_json, say
from patchlab.cli.questions import consent_to_loss
from patchlab.labs.destroy import destroy
from patchlab.records import runs


@patchlab_command()
@click.argument("lab", shell_complete=complete_lab)
@click.option("-f", "--force", is_flag=True, help="Remove unapplied and saved work too, without asking.")
@json_option
def command(lab: str, force: bool, as_json: bool) -> int:
    """Remove LAB: its container, its branches and its folder. For each repository with unapplied work
    you are asked first; where you decline, the branch stays, and so does the lab. You are also asked
    if the lab holds the only copy of anything else that the tool made."""
    lab_id = find_lab(lab)
    if lab_id in runs.tickets():
        if not force and not consent_to_loss("Its work is not finished."):
            runs.require_over(lab_id)

        from patchlab.pipeline.ending import cancel

        cancel(lab_id)
    outcome = destroy(lab_id, None if force else consent_to_loss)
    if outcome.destroyed:
        say(f"Lab {lab_id} destroyed.")
    else:
        say(f"Lab {lab_id} is kept, with its branch in {', '.join(outcome.kept)}.")
        say("Apply or copy out what you need, or pass --force to discard it.")
    if as_json:
        answer_json({"id": lab_id, "destroyed": outcome.destroyed, "kept": outcome.kept})
    return 0 if outcome.destroyed else 1
