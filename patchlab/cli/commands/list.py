from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.lab_table import show_labs
from patchlab.cli.output import answer_json, say


@patchlab_command()
@json_option
def command(as_json: bool) -> None:
    """List the labs, oldest first, and this repository's before the others.

    \b
    STATUS  working, waiting (for your answer) or idle, where the tool says so;
            else running, stopped, or missing if its container was removed from outside;
            for a run, its state
    WORK    none, unextracted, unapplied or applied
    CHANGE  the files, and lines added and removed, that are not applied yet
    BASE    the branch that the lab belongs to

    Below them are the hosts that a running tool has been refused, with the command that allows them.
    """
    labs = client().labs()
    if as_json:
        answer_json(labs)
    elif not labs:
        say("There are no labs. `patchlab create . --tool shell` makes one.")
    else:
        show_labs(sorted(labs, key=lambda lab: not lab.is_here))
