from patchlab.cli.arguments import find_lab, json_option, lab_argument, patchlab_command
from patchlab.cli.summary import report_session
from patchlab.labs.extract import extract
from patchlab.records import catalogue


@patchlab_command()
@lab_argument
@json_option
def command(lab: str | None, as_json: bool) -> int:
    """Record the present work of LAB's sandbox on its branches. The tool runs on, and repeating it does no harm."""
    with catalogue.editing(find_lab(lab)) as found:
        extract(found)
    report_session(found, as_json=as_json)
    return 1 if found.sessions[-1].fallback_patches else 0
