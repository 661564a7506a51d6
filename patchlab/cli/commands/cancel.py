import click

from patchlab.cli.arguments import complete_lab, json_option, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, say


@patchlab_command()
@click.argument("lab", shell_complete=complete_lab)
@json_option
def command(lab: str, as_json: bool) -> None:
    """End the run LAB, whether it is queued or under way, and remove its containers. Its work so far is kept."""
    run = client().lab(lab).cancel()
    if run.state == "cancelled":
        say(f"Run {run.id} is cancelled.")
        say(f"Next: patchlab diff {lab} | patchlab resume {lab} | patchlab destroy {lab}")
    else:
        say(f"Run {run.id} had already ended: {run.state}.")
    if as_json:
        answer_json(run)
