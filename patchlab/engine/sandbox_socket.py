"""A Podman socket for a sandbox that may start containers. It is there only while that sandbox runs."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from patchlab.engine.connection import Connection, PodmanError

NAME = "podman.sock"


def open_socket(podman: Connection, folder: Path) -> None:
    """The folder must lie within one that only the user can enter."""
    close_socket(folder)
    # A path through the working folder, since the full one may be too long for a socket.
    service = podman.start(
        ["system", "service", "--time=0", f"unix:///proc/self/cwd/{NAME}"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=folder,
        start_new_session=True,
    )
    folder.with_suffix(".pid").write_text(str(service.pid))
    while not (folder / NAME).exists():
        if service.poll() is not None:
            raise PodmanError("The Podman service for the sandbox did not start.")
        time.sleep(0.02)
    (folder / NAME).chmod(0o666)


def close_socket(folder: Path) -> None:
    import psutil

    with suppress(OSError, ValueError, psutil.Error):
        service = psutil.Process(int(folder.with_suffix(".pid").read_text()))
        if folder.samefile(service.cwd()):  # The id may be another program's by now.
            os.killpg(service.pid, signal.SIGKILL)
    (folder / NAME).unlink(missing_ok=True)
