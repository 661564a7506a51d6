from datetime import datetime

from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, answer_table


@patchlab_command()
@lab_argument
@json_option
def command(lab: str | None, as_json: bool) -> None:
    """List LAB's revisions, oldest first: the tool's commits, checkpoints, sessions' ends and rewinds."""
    revisions = client().lab(lab).history()
    if as_json:
        answer_json(revisions)
        return
    rows = [[str(one.revision), one.kind, str(one.session), _local(one.created), one.subject] for one in revisions]
    answer_table(["REVISION", "KIND", "SESSION", "TIME", "SUBJECT"], rows)


def _local(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"
