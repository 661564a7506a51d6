import click

from patchlab.cli.arguments import complete_lab, find_lab, json_option, patchlab_command
from patchlab.cli.output import answer_json, say
from patchlab.cli.run_reports import run_json
from patchlab.pipeline.ending import cancel


@patchlab_command()
@click.argument("lab", shell_complete=complete_lab)
@json_option
def command(lab: str, as_json: bool) -> None:
    """End the run LAB, whether it is queued or under way, and remove its containers. Its work so far is kept."""
    run = cancel(find_lab(lab))
    if run.state == "cancelled":
        say(f"Run {run.id} is cancelled.")
        say(f"Next: patchlab diff {lab} | patchlab resume {lab} | patchlab destroy {lab}")
    else:
        say(f"Run {run.id} had already ended: {run.state}.")
    if as_json:
        answer_json(run_json(run))
