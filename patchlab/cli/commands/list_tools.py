import logging
from pathlib import Path

import click

from patchlab.cli.arguments import PATH, json_option, patchlab_command
from patchlab.cli.output import answer_json, answer_table
from patchlab.errors import PatchlabError
from patchlab.labs.requirements import read_requirements
from patchlab.tools.discovery import discover
from patchlab.workspace.sources import resolve_sources

log = logging.getLogger(__name__)


@patchlab_command()
@click.argument("source", type=PATH, required=False)
@json_option
def command(source: Path | None, as_json: bool) -> None:
    """List the bundled tools and your own, and with SOURCE those of its repository. It asks nothing."""
    roots = [one.host.root for one in resolve_sources([(source, None)])] if source else []
    catalogue = discover(roots)
    catalogue.warn_of_broken()
    trusted = all(request.status == "trusted" for request in read_requirements(roots).trust_requests(catalogue))
    tools = []
    for name in catalogue.names():
        try:
            tools.append(catalogue.choose(name))
        except PatchlabError as error:
            log.warning("'%s' cannot be used: %s", name, error.message)
    rows = [
        {
            "name": tool.manifest.name,
            "display_name": tool.manifest.display_name,
            "scope": tool.scope,
            "path": str(tool.path),
            "trusted": trusted or tool.scope != "repository",
        }
        for tool in tools
    ]
    if as_json:
        answer_json(rows)
    else:
        cells = [
            [
                str(row["name"]),
                str(row["display_name"]),
                f"{row['scope']}{'' if row['trusted'] else ' (untrusted)'}",
            ]
            for row in rows
        ]
        answer_table(["NAME", "TOOL", "FROM"], cells)
