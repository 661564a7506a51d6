from pathlib import Path

import click

from patchlab.cli.arguments import json_option, patchlab_command, refuse_together
from patchlab.cli.output import answer_json, say
from patchlab.cli.questions import ask, can_ask, show_request
from patchlab.errors import PatchlabError
from patchlab.labs.requirements import read_requirements
from patchlab.tools import trust
from patchlab.tools.discovery import discover
from patchlab.workspace.host import find_host


@patchlab_command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".")
@click.option("-y", "--yes", is_flag=True, help="Trust without asking.")
@click.option("--revoke", is_flag=True, help="Withdraw trust.")
@json_option
def command(folder: Path, yes: bool, revoke: bool, as_json: bool) -> None:
    """Show what the tool manifests and .patchlab.json of FOLDER's repository would do, and consent to it.
    Any change to them withdraws the consent."""
    refuse_together({"--yes": yes}, {"--revoke": revoke})
    host = find_host(folder)
    folders = list(dict.fromkeys([*([host.root] if host else []), folder.resolve()]))
    if revoke:
        for one in folders:
            trust.revoke(one)
        say(f"{folders[0]} is no longer trusted.")
    else:
        catalogue = discover([host.root] if host else [])
        catalogue.warn_of_broken()
        requests = read_requirements(folders).trust_requests(catalogue)
        for request in requests:
            if request.status != "trusted":
                show_request(request)
                if not yes and not (can_ask() and ask(f"Trust {request.folder}?")):
                    raise PatchlabError(
                        "untrusted", f"{request.folder} is not trusted.", "--yes trusts it without asking."
                    )
                request.grant()
            say(f"{request.folder} is trusted.")
        if not requests:
            say(f"Nothing in {folders[0]} needs trust.")
    if as_json:
        answer_json({"folder": str(folders[0]), "trusted": not revoke})
