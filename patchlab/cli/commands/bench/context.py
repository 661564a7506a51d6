from pathlib import Path

import click

from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.bench_flags import folder_argument
from patchlab.cli.client import client
from patchlab.cli.output import answer, answer_json, say


@patchlab_command()
@folder_argument
@click.argument("name", metavar="TASK")
@click.option("--out", type=PATH, metavar="FOLDER", help="Write task.md there, and the old code as `workspace`.")
@json_option
def command(folder: Path, name: str, out: Path | None, as_json: bool) -> None:
    """Print the prompt that an agent gets for TASK. With --out you get its files too, as a repository of one
    commit, to try the task by hand or with a tool that Patchlab does not run.

    \b
      patchlab bench context tasks 9c4dfdae --out try
      git -C try/workspace add --all
      git -C try/workspace diff --cached --binary > mine.patch
      patchlab bench grade tasks --task 9c4dfdae --patch mine.patch
    """
    found = client().bench.context(folder, name, out=out)
    if out:
        say(f"The files are in {out / 'workspace'}, and the prompt is {out / 'task.md'}.")
    if as_json:
        answer_json(found)
    else:
        for line in found.prompt.expandtabs().splitlines():
            answer(line)
