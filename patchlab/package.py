"""Patchlab's own installation: the files that come with it, and starting it in the background."""

import os
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

PACKAGE = Path(__file__).parent


def bundled_folder(name: str) -> Path:
    """`tool_manifests` or `containerfiles`: inside the package in a wheel, beside it in a checkout."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


def start_module(
    module: str, argument: str, environment: Mapping[str, str], lock: IO[bytes], **streams: Any
) -> subprocess.Popen[bytes]:
    """Run one of Patchlab's modules in a process that outlives this one, and that inherits a held lock."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, argument],
        pass_fds=[lock.fileno()],
        cwd="/",
        env={**environment, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        start_new_session=True,
        **streams,
    )
    threading.Thread(target=process.wait, daemon=True).start()  # A long-lived caller would collect zombies.
    return process
