from patchlab.cli.arguments import json_option, lab_argument, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.summary import report_session


@patchlab_command()
@lab_argument
@json_option
def command(lab: str | None, as_json: bool) -> None:
    """End LAB's tool and record its work. The tool has five seconds to exit by itself."""
    report_session(client().lab(lab).stop(), as_json=as_json)
