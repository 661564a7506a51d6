"""Ending a build so that nothing of it remains, even if the command that began it was killed.

Podman's working containers have no labels, and their processes outlive `podman build`. So each build has a name, which
Podman stores with those containers as the id of an empty secret.
"""

import os
import re
import secrets
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from patchlab.engine.capacity import cached_machine
from patchlab.engine.connection import Connection
from patchlab.locks import locked, try_lock
from patchlab.records.storage import read_cached, write_record

_CLEAN_UP_SECONDS = 5
_STEP_MOUNT = re.compile(rb"/buildah\d+/run/\.containerenv /run/\.containerenv ")


class _Record(Struct):
    folder: str | None  # With the build's files.


@dataclass(frozen=True)
class Build:
    podman: Connection
    name: str

    @property
    def flags(self) -> list[str]:
        # A remote service ends a build itself when its client goes.
        return [f"--secret=id={self.name},src={os.devnull}"] if self.podman.socket else []

    def end(self) -> None:
        """Only a build whose step has failed gives back its address and mounts, so the step is killed first."""
        deadline = time.monotonic() + _CLEAN_UP_SECONDS
        while processes := [*self._processes()]:
            late = time.monotonic() > deadline
            for pid, is_step in processes:
                with suppress(OSError):
                    if is_step:
                        os.kill(pid, signal.SIGKILL)
                    elif late:
                        os.killpg(pid, signal.SIGKILL)
            if time.monotonic() > deadline + _CLEAN_UP_SECONDS:
                break
            time.sleep(0.05)
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        for container in [self.name, *self._working_containers()]:
            self.podman.start(["rm", "--force", "--time=0", container], **quiet).wait()

    def _processes(self) -> Iterator[tuple[int, bool]]:
        """Each one's id, and whether it belongs to a step rather than being `podman build`."""
        marks = [f'\nid="{container}"\n'.encode() for container in self._working_containers()]
        for folder in Path("/proc").glob("[0-9]*") if self.flags else ():
            with suppress(OSError):
                if self.flags[0].encode() in (folder / "cmdline").read_bytes().split(b"\0"):
                    yield int(folder.name), False
                elif marks and _STEP_MOUNT.search((folder / "mountinfo").read_bytes()):
                    description = (folder / "root/run/.containerenv").read_bytes()
                    if any(mark in description for mark in marks):
                        yield int(folder.name), True

    def _working_containers(self) -> Iterator[str]:
        storage = Path(cached_machine(self.podman).storage_folder)
        for path in storage.glob("*-containers/*/userdata/buildah.json") if self.flags else ():
            with suppress(OSError):
                if f'"id={self.name},'.encode() in path.read_bytes():
                    yield path.parents[1].name


@contextmanager
def recorded(podman: Connection, files: Path | None = None) -> Iterator[Build]:
    """If this process is killed in the block, `remove_abandoned` ends the build, and deletes the folder `files`."""
    build, context = Build(podman, f"patchlab-build-{secrets.token_hex(8)}"), podman.context
    path = context.state_subfolder("builds") / f"{build.name}.json"
    with ExitStack() as stack:
        with context.lock("builds", "looking for killed builds"):
            write_record(path, _Record(str(files) if files else None), 1)
            stack.enter_context(locked(path))
        stack.callback(path.unlink, missing_ok=True)
        yield build


def remove_abandoned(podman: Connection, *, dry_run: bool = False) -> list[str]:
    """Returns the names of the builds whose commands were killed."""
    names = []
    with podman.context.lock("builds", "looking for killed builds"):
        for path in podman.context.state.glob("builds/*.json"):
            with suppress(FileNotFoundError), path.open("rb") as file:
                if not (try_lock(file) and (record := read_cached(path, _Record, 1))):
                    continue
                names.append(path.stem)
                if not dry_run:
                    Build(podman, path.stem).end()
                    if record.folder:
                        shutil.rmtree(record.folder, ignore_errors=True)
                    path.unlink()
    return names
