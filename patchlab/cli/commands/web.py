import importlib.util
import json
import os
import sys
import threading
import webbrowser
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from patchlab.cli.arguments import json_option, patchlab_command
from patchlab.cli.output import say
from patchlab.errors import PatchlabError

if TYPE_CHECKING:
    from patchlab.web.guard import Login


@patchlab_command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="By default, a free one.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@json_option
def command(port: int, no_browser: bool, as_json: bool) -> None:
    """Serve the web app on this machine, and open it in your browser. It shows the same labs as the command line.
    Whoever has the address can act as you, until Ctrl-C ends the server. That ends no lab."""
    if not all(map(importlib.util.find_spec, ("starlette", "uvicorn", "pygments", "pyte"))):
        raise PatchlabError(
            "missing_extra", "The web app needs further packages.", "Run `pip install '.[web]'` in Patchlab's folder."
        )

    from patchlab.web.server import serve

    def announce(login: "Login") -> None:
        print(json.dumps({"url": login.url}) if as_json else login.url, flush=True)
        say("Patchlab is at that address until you press Ctrl-C. Keep it to yourself: it logs a browser in.")
        if not no_browser and _has_browser():
            threading.Thread(target=webbrowser.open, args=(login.single_use_url(),), daemon=True).start()

    with suppress(KeyboardInterrupt):
        serve(port, announce)
    say("The web app has stopped. Your labs go on.")


def _has_browser() -> bool:
    """Without a display, Python would start a text browser in this terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
