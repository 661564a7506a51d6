import click

from patchlab.cli.arguments import complete_tool, patchlab_command
from patchlab.cli.output import say
from patchlab.images.cache import ensure_tool_image
from patchlab.sandbox.login import log_in, log_out, login_volume, require_login
from patchlab.settings.configuration import load_configuration
from patchlab.tools.discovery import discover


@patchlab_command()
@click.argument("tool", shell_complete=complete_tool)
@click.option("--logout", is_flag=True, help="Forget the login.")
@click.option("--network", type=click.Choice(["open", "none"]), default="open", help="What the login can reach.")
def command(tool: str, logout: bool, network: str) -> None:
    """Log TOOL in to your subscription. The login is Patchlab's own: every lab of that tool shares it, and your
    login on this machine is neither read nor disturbed."""
    chosen = discover().choose(tool)
    require_login(chosen.manifest)
    if logout and not login_volume(chosen.manifest):
        say(f"{tool} is not logged in.")
        return
    image = ensure_tool_image(chosen, load_configuration(), None, rebuild=False)
    if logout:
        log_out(chosen.manifest, image)
    else:
        log_in(chosen.manifest, image, network)
    say(f"{tool} is logged {'out' if logout else 'in, for every sandbox that starts from now on'}.")
