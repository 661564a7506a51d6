from collections.abc import Sequence

import click

from patchlab.cli.arguments import after_dashes, find_lab, json_option, lab_argument, patchlab_command
from patchlab.cli.output import answer_json
from patchlab.cli.questions import confirm_trust
from patchlab.cli.summary import report_session, session_json
from patchlab.errors import UsageError
from patchlab.labs.execute import execute
from patchlab.records import catalogue

root_option = click.option("--root", is_flag=True, help="Run as the container's root, as to install a package.")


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
    before = catalogue.load(find_lab(reference))
    lab, exit_code = execute(before.id, words, confirm_trust, root=root, to_stderr=as_json)
    if [one.tip for one in lab.repositories] != [one.tip for one in before.repositories]:
        report_session(lab, as_json=False)
    if as_json:
        answer_json(session_json(lab, lab.sessions[-1]) | {"exit_code": exit_code})
    return exit_code
