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

_COMMITS = 10_000


def _history(branch: str, files: dict[str, bytes]) -> bytes:
    """Commits that each rewrite a file of notes, with 300 bytes of the code as their message."""
    chance, texts, commits = random.Random(1), [text for text in files.values() if len(text) > 600], []
    for number in range(_COMMITS):
        text = chance.choice(texts)
        message = text[chance.randrange(len(text) - 300) :][:300].decode("ascii", "ignore")
        parent = "" if number else f"from {branch}^0\n"
        commits.append(
            f"commit {branch}\ncommitter A <a@example.test> {number} +0000\ndata {len(message)}\n{message}\n"
            f"{parent}M 100644 inline notes.txt\ndata <<END\n{number}\nEND\n"
        )
    return "".join(commits).encode()


def locate(setting: Setting) -> None:
    """On 2,000 files drawn from the installed libraries, with a long history. Nothing is cached between runs."""
    with setting.user() as user:
        libraries = Path(sysconfig.get_path("purelib"))
        paths = sorted(path for path in libraries.rglob("*.py") if "test" not in str(path.relative_to(libraries)))
        files = {str(path.relative_to(libraries)): path.read_bytes() for path in random.Random(1).sample(paths, 2000)}
        project = user.repository(files=files)
        project.git("fast-import", "--quiet", stdin=_history(project.git("symbolic-ref", "HEAD"), files))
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
