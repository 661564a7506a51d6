import click

from patchlab.api.lab import Lab
from patchlab.api.views import DestroyResult, to_json
from patchlab.cli.arguments import complete_lab, json_option, patchlab_command
from patchlab.cli.client import client, show_event
from patchlab.cli.output import answer_json, error_json, say, show_error
from patchlab.cli.questions import accepts_loss
from patchlab.errors import Loss, PatchlabError, WorkWouldBeLost


@patchlab_command()
@click.argument("labs", metavar="LAB...", nargs=-1, required=True, shell_complete=complete_lab)
@click.option("-f", "--force", is_flag=True, help="Remove unapplied and saved work too, without asking.")
@json_option
def command(labs: tuple[str, ...], force: bool, as_json: bool) -> int:
    """Remove each LAB: its container, its branches and its folder. For each repository with unapplied work
    you are asked first; where you decline, the branch stays, and so does the lab. You are also asked
    if the lab holds the only copy of anything else that the tool made."""
    patchlab, results = client(), []
    # All are looked up first, so a mistyped name removes nothing.
    for lab in {lab.id: lab for lab in map(patchlab.lab, labs)}.values():
        try:
            results.append(to_json(_destroy(lab, force)))
        except PatchlabError as error:
            if len(labs) == 1:
                raise
            say(f"Lab {lab.id} is not destroyed.")
            show_error(error, as_json=False)
            results.append(to_json(DestroyResult(lab.id, False, [])) | error_json(error))
    if as_json:
        answer_json(results if labs[1:] else results[0])
    return 0 if all(one["destroyed"] for one in results) else 1


def _destroy(lab: Lab, force: bool) -> DestroyResult:
    answers: dict[Loss, bool] = {}
    while True:
        try:
            result = lab.destroy(force=force, answers=answers)
            break
        except WorkWouldBeLost as question:
            answers[question.losses[0]] = accepts_loss(question.losses[0])
            show_event.expect_repeats()
    if result.destroyed:
        say(f"Lab {result.id} destroyed.")
    else:
        say(f"Lab {result.id} is kept, with its branch in {', '.join(result.kept)}.")
        say("Apply or copy out what you need, or pass --force to discard it.")
    return result
