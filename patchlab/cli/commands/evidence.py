from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.client import client
from patchlab.cli.output import answer_json, answer_table, say


@patchlab_command()
@json_option
def command(as_json: bool) -> None:
    """List the reports that `verify` has written, newest first, and name the HTML index of them all."""
    reports = client().evidence()
    if as_json:
        answer_json(reports)
    elif reports:
        rows = [
            [one.id, one.verdict, one.created[:16].replace("T", " "), "SAMPLE: " * one.sample + one.title]
            for one in reports
        ]
        answer_table(["ID", "VERDICT", "MADE (UTC)", "PATCH"], rows)
    say(
        f"Index: {client().evidence_index()}"
        if reports
        else "There are no reports. `patchlab verify --sample` shows one."
    )
