from collections.abc import Sequence

import click

from patchlab.cli.arguments import after_dashes, json_option, lab_argument, patchlab_command
from patchlab.cli.client import client, finish
from patchlab.cli.output import answer_json
from patchlab.cli.questions import asking
from patchlab.cli.summary import show_summary
from patchlab.errors import UsageError

root_option = click.option("--root", is_flag=True, help="Run as the container's root.")


@patchlab_command(rest="-- COMMAND")
@lab_argument
@root_option
@json_option
def command(lab: str | None, root: bool, as_json: bool) -> int:
    """Run a command in LAB's workspace, whether or not its tool is still running, and pass on its exit code.

    \b
      patchlab exec -- git status
      patchlab exec 3f2a -- sh -c 'make test 2>&1 | tail'
    """
    if not (words := after_dashes()):
        raise UsageError("No command was given.", "Put it after --, as in `patchlab exec LAB -- ls`.")
    return run_in_lab(lab, words, root=root, as_json=as_json)


def run_in_lab(reference: str | None, words: Sequence[str], *, root: bool, as_json: bool) -> int:
    lab = client(to_stderr=as_json).lab(reference)
    result = asking(lambda: finish(lab.exec(words, root=root)))
    if result.committed or result.newly_installed:
        show_summary(lab.id, may_ask=not as_json)
    if as_json:
        answer_json(result)
    return result.exit_code or 0
