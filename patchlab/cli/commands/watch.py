import importlib.util

from patchlab.cli.arguments import patchlab_command
from patchlab.cli.questions import can_ask
from patchlab.errors import PatchlabError


@patchlab_command()
def command() -> None:
    """Show all labs and runs as they go: stage, log, diff and verdict. From there you can queue a task for this
    folder's repository, and cancel, attach or apply. Quitting ends no run."""
    if not importlib.util.find_spec("textual"):
        raise PatchlabError(
            "missing_extra", "The dashboard needs Textual.", "Run `pip install '.[dashboard]'` in Patchlab's folder."
        )
    if not can_ask():
        raise PatchlabError("no_terminal", "The dashboard needs a terminal.", "`patchlab runs` lists the runs.")

    from patchlab.cli.dashboard.app import Dashboard

    Dashboard().run()
