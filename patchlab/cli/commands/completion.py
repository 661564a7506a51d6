import sys

import click
from click.shell_completion import get_completion_class

from patchlab.cli.arguments import patchlab_command


@patchlab_command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script that completes commands, flags, labs and tools. In your shell's start-up file:

    \b
      eval "$(patchlab completion bash)"
    """
    completion = get_completion_class(shell)
    assert completion
    root = click.get_current_context().find_root().command
    sys.stdout.write(completion(root, {}, "patchlab", "_PATCHLAB_COMPLETE").source())
