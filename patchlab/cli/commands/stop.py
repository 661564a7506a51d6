from patchlab.cli.arguments import find_lab, json_option, lab_argument, patchlab_command
from patchlab.cli.summary import report_session
from patchlab.labs.session import stop
from patchlab.records import runs


@patchlab_command()
@lab_argument
@json_option
def command(lab: str | None, as_json: bool) -> None:
    """End LAB's tool and record its work. The tool has five seconds to exit by itself."""
    runs.require_over(lab_id := find_lab(lab))
    report_session(stop(lab_id), as_json=as_json)
