from typing import Any

import click

from patchlab.cli.arguments import patchlab_command
from patchlab.cli.session_flags import SOURCE, run_session, session_flags, start_flags


@patchlab_command(rest="[-- TOOL_ARGS]")
@click.argument("folder", metavar="[SOURCE]", type=SOURCE, required=False)
@click.option("--name", metavar="NAME", help="A name to use instead of the lab's id.")
@start_flags
@session_flags
def command(folder: str | None, **flags: Any) -> int:
    """Copy SOURCE, a folder of a git repository or a git URL, into a new sandbox and run a tool there. When the
    tool exits, its work is on the branch patchlab/<id>. Your files, index and HEAD do not change.

    Without SOURCE, the sources are those of .patchlab.json, or else this folder.

    \b
      patchlab create . --tool shell
      patchlab create . --tool shell -p 'make format' --network none
      patchlab create ../api --mount api --source ../web --mount web --tool shell
      patchlab create . --from v2.1 --issue 42 --tool claude
    """
    flags["source"] = [*([folder] if folder else []), *flags["source"]]
    return run_session(lambda patchlab, keywords: patchlab.create(**keywords), flags)
