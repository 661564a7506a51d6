import sys
from contextlib import suppress
from datetime import datetime

from patchlab.cli.arguments import json_option, patchlab_command, recovered_labs
from patchlab.cli.output import answer_json, answer_table, say
from patchlab.cli.refusals import describe_refusals, open_refusals, refusals_json
from patchlab.errors import PatchlabError
from patchlab.labs.status import overview, statuses
from patchlab.records import runs
from patchlab.records.lab import Lab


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
    labs = recovered_labs(warn=True)
    status = statuses(labs)
    labs = [_current(lab) if status[lab.id] == "running" else lab for lab in labs]
    refused = {lab.id: open_refusals(lab) if status[lab.id] == "running" else [] for lab in labs}
    rows = [overview(lab, status[lab.id]) | {"refused": refusals_json(lab, refused[lab.id])} for lab in labs]
    if as_json:
        answer_json(rows)
    elif not labs:
        say("There are no labs. `patchlab create . --tool shell` makes one.")
    else:
        for row in rows:
            if row["run"] and (row["id"] in runs.tickets() or row["status"] != "running"):
                row["status"] = row["run"]
        answer_table(
            ["ID", "NAME", "STATUS", "WORK", "TOOL", "CREATED", "REPOSITORIES"],
            [
                [
                    *(str(row[key] or "-") for key in ("id", "name", "status", "work", "tool")),
                    datetime.fromisoformat(lab.created).astimezone().strftime("%Y-%m-%d %H:%M"),
                    " ".join(one.root for one in lab.tops),
                ]
                for lab, row in zip(labs, rows, strict=True)
            ],
        )
        sys.stdout.flush()
        for line in (line for lab in labs for line in describe_refusals(lab, refused[lab.id])):
            say(line, None if line.startswith(" ") else "yellow")


def _current(lab: Lab) -> Lab:
    from patchlab.labs.review import current

    with suppress(PatchlabError):
        return current(lab.id)
    return lab
