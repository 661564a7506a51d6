import click

from patchlab.cli.arguments import complete_lab, json_option, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, say
from patchlab.errors import UsageError, counted, name_some


@patchlab_command()
@click.argument("words", nargs=-1, metavar="[LAB] REVISION", shell_complete=complete_lab)
@json_option
def command(words: tuple[str, ...], as_json: bool) -> None:
    """Take LAB's files back to a revision. Its present work is recorded first, so the rewind can be undone."""
    if len(words) not in (1, 2) or not (words[-1].isdecimal() and len(words[-1]) < 10):
        raise UsageError("`rewind` takes a lab and the number of a revision.", "`patchlab history` shows the numbers.")
    result = client().lab(words[0] if len(words) == 2 else None).rewind(int(words[-1]))
    if result.changed:
        files = counted(len(result.changed), "file")
        say(f"Took {files} back to revision {result.rewound_to}: {name_some(result.changed)}")
        say(f"To undo that: patchlab rewind {result.id} {result.previous}")
    else:
        say(f"No file had to change for revision {result.rewound_to}.")
    if as_json:
        answer_json(result)
