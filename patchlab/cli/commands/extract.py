from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.summary import report_session


@patchlab_command()
@lab_argument
@json_option
def command(lab: str | None, as_json: bool) -> int:
    """Record the present work of LAB's sandbox on its branches. The tool runs on, and repeating it does no harm."""
    session = client().lab(lab).extract()
    report_session(session, as_json=as_json)
    return 1 if session.fallback_patches else 0
