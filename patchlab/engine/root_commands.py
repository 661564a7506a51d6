"""Patchlab's own commands as a container's root, with nothing of the container's environment."""

import subprocess
from collections.abc import Sequence
from typing import Any

from patchlab.engine.connection import Connection

# Podman cannot clear an exec's variables, and these would have `env` itself load files that the tool can write.
_LOADER_VARIABLES = ("LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT", "GCONV_PATH", "LOCPATH")
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


def start_as_root(podman: Connection, name: str, command: Sequence[str], **streams: Any) -> subprocess.Popen[bytes]:
    flags = ["--interactive", "--detach-keys=", "--user=0", "--workdir=/"]
    flags += [f"--env={variable}=" for variable in _LOADER_VARIABLES]
    clean = ["/usr/bin/env", "-i", f"PATH={_PATH}"]
    return podman.start(["exec", *flags, name, *clean, *command], start_new_session=True, **streams)
