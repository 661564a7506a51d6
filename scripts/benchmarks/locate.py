"""What the repair tool's `locate` takes."""

import functools
import os
import random
import sys
import sysconfig
from pathlib import Path

from scripts.benchmarks.setting import Setting
from scripts.benchmarks.timing import Timings, peak_mebibytes
from tests.support.user import MEASURED


def locate(setting: Setting) -> None:
    """On real code: 2,000 files drawn from the libraries that are installed. Nothing is cached between runs."""
    with setting.user() as user:
        libraries = Path(sysconfig.get_path("purelib"))
        paths = sorted(path for path in libraries.rglob("*.py") if "test" not in str(path.relative_to(libraries)))
        files = {str(path.relative_to(libraries)): path.read_bytes() for path in random.Random(1).sample(paths, 2000)}
        project = user.repository(files=files)
        timings = Timings()
        if model := os.environ.get("PATCHLAB_REPAIR_EMBEDDINGS"):
            user.environment["PATCHLAB_REPAIR_EMBEDDINGS"] = model
        command = [sys.executable, "-c", MEASURED.replace('"patchlab"', '"patchlab.repair"')]
        issue = "A request is retried for ever when the server closes the stream before it sends `Content-Length`"
        for provider in ["keyword", "hybrid", "graph"] * setting.runs:
            flags = ["locate", f"--repo={project}", f"--issue={issue}", f"--provider={provider}"]
            assert len(timings.time(provider, functools.partial(user.json, *flags, command=command))) == 10
        size = sum(map(len, files.values())) / 2**20
        print(f"\nlocate, on {size:.0f} MiB, {'with' if model else 'without'} embeddings; seconds")
        timings.report()
        print(f"Peak memory: {peak_mebibytes(user):.0f} MiB")
