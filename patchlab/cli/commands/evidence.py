import msgspec

from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.output import answer_json, answer_table, say
from patchlab.evidence import shelf


@patchlab_command()
@json_option
def command(as_json: bool) -> None:
    """List the reports that `verify` has written, newest first, and name the HTML index of them all."""
    summaries = shelf.summaries()
    if as_json:
        answer_json(
            [msgspec.to_builtins(one) | {"report": str(shelf.folder_of(one.id) / "report.html")} for one in summaries]
        )
    elif summaries:
        rows = [
            [one.id, one.verdict, one.created[:16].replace("T", " "), "SAMPLE: " * one.sample + one.title]
            for one in summaries
        ]
        answer_table(["ID", "VERDICT", "MADE (UTC)", "PATCH"], rows)
    say(
        f"Index: {shelf.update_index()}" if summaries else "There are no reports. `patchlab verify --sample` shows one."
    )
