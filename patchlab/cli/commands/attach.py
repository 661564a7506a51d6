from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.client import client, finish
from patchlab.cli.summary import report_session


@patchlab_command()
@lab_argument
@json_option
def command(lab: str | None, as_json: bool) -> int:
    """Join LAB's running tool. Pressing Ctrl-] twice leaves it running again."""
    session = finish(client(to_stderr=as_json).lab(lab).attach())
    report_session(session, as_json=as_json)
    return session.exit_code or 0
