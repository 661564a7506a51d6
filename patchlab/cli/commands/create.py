from pathlib import Path
from typing import Any

import click

from patchlab.cli.arguments import PATH, lab_name, parsed_by, patchlab_command, recovered_labs
from patchlab.cli.session_flags import run_ordered, session_flags
from patchlab.labs.create import create


@patchlab_command(rest="[-- TOOL_ARGS]")
@click.argument("source", type=PATH, required=False)
@click.option("--name", type=parsed_by(lab_name, "name"), help="A name to use instead of the lab's id.")
@session_flags
def command(source: Path | None, **flags: Any) -> int:
    """Copy SOURCE, a folder of a git repository, into a new sandbox and run a tool there. When the tool
    exits, its work is on the branch patchlab/<id>. Your files, index and HEAD do not change.

    Without SOURCE, the sources are those of .patchlab.json, or else this folder.

    \b
      patchlab create . --tool shell
      patchlab create . --tool shell -p 'make format' --network none
      patchlab create ../api --mount api --source ../web --mount web --tool shell
    """
    recovered_labs()
    sources = [*([source] if source else []), *flags["sources"]]
    return run_ordered(create, flags, sources or ([Path()] if flags["mounts"] else []))
