from patchlab.cli.arguments import find_lab, json_option, lab_argument, patchlab_command
from patchlab.cli.summary import report_session
from patchlab.labs.session import attach


@patchlab_command()
@lab_argument
@json_option
def command(lab: str | None, as_json: bool) -> int:
    """Join LAB's running tool. Pressing Ctrl-] twice leaves it running again."""
    after = attach(find_lab(lab), to_stderr=as_json)
    report_session(after, as_json=as_json)
    return after.sessions[-1].exit_code or 0
