import importlib.util
from pathlib import Path

import click

from patchlab.cli.arguments import patchlab_command
from patchlab.errors import PatchlabError, UsageError


@patchlab_command()
@click.argument(
    "folders", metavar="[FOLDER]...", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
def command(folders: tuple[Path, ...]) -> None:
    """Serve MCP on stdin and stdout, so that an agent on this machine can hand work to sandboxed ones. It can use only
    sources within the FOLDERs, by default the working folder. It cannot apply, publish or consent to anything.

    \b
      claude mcp add patchlab -- patchlab mcp ~/code/shop
    """
    if not importlib.util.find_spec("mcp"):
        raise PatchlabError(
            "missing_extra", "The MCP server needs the MCP SDK.", "Run `pip install '.[mcp]'` in Patchlab's folder."
        )
    if not folders and Path.home().resolve().is_relative_to(Path.cwd()):  # Some clients start their servers there.
        raise UsageError(
            f"The working folder, {Path.cwd()}, would open all your repositories to the caller.",
            "Name the folders, as in `patchlab mcp ~/code/shop`.",
        )

    from patchlab.mcp.server import serve

    serve([folder.resolve() for folder in folders or [Path.cwd()]])
