"""What a benchmark runs on: a Podman of its own, and users of today's code or of an earlier commit."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support import engine
from tests.support.user import User

_KEYS = "keys: [{variable: KEY, headers: [x-key], hosts: [model.test]}]\n"


@dataclass(frozen=True)
class Setting:
    podman: Path
    runs: int
    slow_runs: int
    against: str
    repository: Path | None  # What follows the = in the benchmark's name.

    @contextmanager
    def user(self, *, earlier: bool = False, podman: Path | None = None) -> Iterator[User]:
        """With `earlier`, one who runs the commit `against`. With `podman`, one who has built no image yet."""
        with tempfile.TemporaryDirectory() as folder:
            user, code = User(Path(folder), podman or self.podman), engine.PROJECT
            if earlier:
                code = _check_out(self.against, Path(folder, "earlier"))
                user.environment["PYTHONPATH"] = str(code)
            user.write(".config/patchlab/tools/shell.yaml", (code / "tool_manifests/shell.yaml").read_text() + _KEYS)
            if not podman:
                user.run("destroy", user.session(user.repository("first"), "true", "--network=allowlist").id)
            try:
                yield user
            finally:
                user.leave()
                user.remove(user.home)


@contextmanager
def new_podman() -> Iterator[Path]:
    """One that has only the Debian base."""
    folder = Path(tempfile.mkdtemp(prefix="pl-", dir="/tmp"))
    try:
        engine.set_up(folder)
        yield folder
    finally:
        engine.tear_down(folder)


def _check_out(commit: str, folder: Path) -> Path:
    folder.mkdir()
    archive = subprocess.check_output(["git", "-c", "safe.directory=*", "archive", commit], cwd=engine.PROJECT)
    subprocess.run(["tar", "-xf", "-"], input=archive, cwd=folder, check=True)
    return folder
