import click

from patchlab.cli.arguments import complete_lab, json_option, patchlab_command
from patchlab.cli.client import client, show_event
from patchlab.cli.output import answer_json, say
from patchlab.cli.questions import accepts_loss
from patchlab.errors import Loss, WorkWouldBeLost


@patchlab_command()
@click.argument("lab", shell_complete=complete_lab)
@click.option("-f", "--force", is_flag=True, help="Remove unapplied and saved work too, without asking.")
@json_option
def command(lab: str, force: bool, as_json: bool) -> int:
    """Remove LAB: its container, its branches and its folder. For each repository with unapplied work
    you are asked first; where you decline, the branch stays, and so does the lab. You are also asked
    if the lab holds the only copy of anything else that the tool made."""
    found, answers = client().lab(lab), dict[Loss, bool]()
    while True:
        try:
            result = found.destroy(force=force, answers=answers)
            break
        except WorkWouldBeLost as question:
            answers[question.losses[0]] = accepts_loss(question.losses[0])
            show_event.expect_repeats()
    if result.destroyed:
        say(f"Lab {result.id} destroyed.")
    else:
        say(f"Lab {result.id} is kept, with its branch in {', '.join(result.kept)}.")
        say("Apply or copy out what you need, or pass --force to discard it.")
    if as_json:
        answer_json(result)
    return 0 if result.destroyed else 1
