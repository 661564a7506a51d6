import sys
from datetime import datetime

from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, answer_table, say
from patchlab.cli.refusals import describe_refusals


@patchlab_command()
@json_option
def command(as_json: bool) -> None:
    """List the labs, oldest first.

    \b
    STATUS  running, stopped, or missing if its container was removed from outside;
            for a run, its state
    WORK    none, unextracted, unapplied or applied

    Below them are the hosts that a running tool has been refused, with the command that allows them.
    """
    labs = client().labs()
    if as_json:
        answer_json(labs)
    elif not labs:
        say("There are no labs. `patchlab create . --tool shell` makes one.")
    else:
        times = [datetime.fromisoformat(lab.created).astimezone().strftime("%Y-%m-%d %H:%M") for lab in labs]
        rows = [
            [lab.id, lab.name or "-", lab.state, lab.work, lab.tool, created, " ".join(lab.roots)]
            for lab, created in zip(labs, times, strict=True)
        ]
        answer_table(["ID", "NAME", "STATUS", "WORK", "TOOL", "CREATED", "REPOSITORIES"], rows)
        sys.stdout.flush()
        for line in (line for lab in labs for line in describe_refusals(lab)):
            say(line, None if line.startswith(" ") else "yellow")
