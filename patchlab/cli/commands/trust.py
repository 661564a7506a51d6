from pathlib import Path

import click

from patchlab.api.keywords import refuse_together
from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.client import client, show_event
from patchlab.cli.output import answer_json, say
from patchlab.cli.questions import ask, can_ask, show_request
from patchlab.errors import ConsentRequired, PatchlabError


@patchlab_command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".")
@click.option("-y", "--yes", is_flag=True, help="Trust without asking.")
@click.option("--revoke", is_flag=True, help="Withdraw trust.")
@click.option("--from", "from_", metavar="REF", help="The files of this branch, tag or commit.")
@click.option("--pr", type=click.IntRange(1), metavar="N", help="The files and the install of this pull request.")
@json_option
def command(folder: Path, yes: bool, revoke: bool, from_: str | None, pr: int | None, as_json: bool) -> None:
    """Show what the tool manifests and .patchlab.json of FOLDER's repository would do, and consent to it.
    Any change to them withdraws the consent."""
    refuse_together({"--yes": yes}, {"--revoke": revoke})
    while True:
        try:
            result = client().setup.trust(folder, revoke=revoke, from_=from_, pr=pr)
            break
        except ConsentRequired as question:
            show_request(question)
            if not yes and not (can_ask() and ask(f"Trust {question.subject}?")):
                raise PatchlabError("untrusted", question.message, "--yes trusts it without asking.") from None
            question.grant()
            show_event.expect_repeats()
    for one in result.folders:
        say(f"{one} is trusted.")
    if not result.folders:
        say(f"{result.folder} is no longer trusted." if revoke else f"Nothing in {result.folder} needs trust.")
    if as_json:
        answer_json(result)
