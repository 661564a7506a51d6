from typing import Literal

import click

from patchlab.cli.arguments import complete_tool, patchlab_command
from patchlab.cli.client import client, finish
from patchlab.cli.output import say


@patchlab_command()
@click.argument("tool", shell_complete=complete_tool)
@click.option("--logout", is_flag=True, help="Forget the login.")
@click.option("--network", type=click.Choice(["open", "none"]), default="open", help="What the login can reach.")
def command(tool: str, logout: bool, network: Literal["open", "none"]) -> None:
    """Log TOOL in to your subscription. The login is Patchlab's own: every lab of that tool shares it, and your
    login on this machine is neither read nor disturbed."""
    setup = client(to_stderr=True).setup
    if logout:
        say(f"{tool} is logged out." if setup.logout(tool) else f"{tool} is not logged in.")
    else:
        finish(setup.login(tool, network=network))
        say(f"{tool} is logged in, for every sandbox that starts from now on.")
