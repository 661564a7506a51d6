from typing import Any

import click

from patchlab.cli.arguments import lab_argument, patchlab_command
from patchlab.cli.session_flags import run_session, session_flags


@patchlab_command(rest="[-- TOOL_ARGS]")
@lab_argument
@click.option("--onto", metavar="BRANCH", help="Move the lab's own work to this branch.")
@session_flags
def command(lab: str | None, **flags: Any) -> int:
    """Start a fresh sandbox from LAB's work, merged with the branch that it belongs to. The tool's
    conversation and the context are restored, and each flag is inherited unless it is given.

    \b
      patchlab resume
      patchlab resume 3f2a -p 'Now add tests' --memory 8g
      patchlab resume --onto main
    """
    return run_session(lambda patchlab, keywords: patchlab.lab(lab).resume(**keywords), flags)
