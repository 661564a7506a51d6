from patchlab.cli.arguments import lab_argument, patchlab_command
from patchlab.cli.commands.exec import root_option, run_in_lab


@patchlab_command()
@lab_argument
@root_option
def command(lab: str | None, root: bool) -> int:
    """Open a shell in LAB's workspace, whether or not its tool is still running."""
    return run_in_lab(lab, ["sh", "-c", 'exec "$(command -v bash || echo sh)"'], root=root, as_json=False)
