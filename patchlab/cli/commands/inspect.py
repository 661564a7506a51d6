from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json


@patchlab_command()
@lab_argument
@json_option
def command(lab: str | None, as_json: bool) -> None:
    """Show LAB's repositories, branches, sessions, limits and options. The answer is always JSON."""
    answer_json(client().lab(lab).inspect())
