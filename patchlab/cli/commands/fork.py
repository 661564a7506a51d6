import click

from patchlab.cli.arguments import find_lab, json_option, lab_argument, lab_name, parsed_by, patchlab_command
from patchlab.cli.output import answer, answer_json, say
from patchlab.labs.resume import fork


@patchlab_command()
@lab_argument
@click.option("--name", type=parsed_by(lab_name, "name"), help="A name for the new lab.")
@json_option
def command(lab: str | None, name: str | None, as_json: bool) -> None:
    """Make a second lab with LAB's work, conversation and context, to try another way. Prints its id."""
    original = find_lab(lab)
    forked = fork(original, name)
    say(f"Forked lab {original}. Next: patchlab resume {name or forked.id}")
    if as_json:
        answer_json({"id": forked.id, "branch": forked.branch, "forked_from": original})
    else:
        answer(forked.id)
