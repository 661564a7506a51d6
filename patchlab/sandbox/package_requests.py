"""Answering the requests of a running sandbox's `sudo`. Nothing in one is trusted."""

import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import Struct

from patchlab.cancellation import Cancellation, Cancelled
from patchlab.errors import PatchlabError
from patchlab.records.storage import read_cached, write_record
from patchlab.sandbox.installer import InstallerSpec, InstallFailed, Printer, image_name, open_installer, unpack
from patchlab.sandbox.payload import result_volume, script_command
from patchlab.sandbox.sandbox import Sandbox
from patchlab.sandbox.spec import SandboxSpec
from patchlab.workspace.store import Store

_FORMAT = 1
_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9+._-]{0,126}[A-Za-z0-9+])?")  # To apt, a final hyphen means removal.
_REQUEST_BYTES = 16384
_LOOK_SECONDS = 0.25
_ALIVE_SECONDS = 10
_CLEAN_UP_SECONDS = 30
_FAILED = 100  # As apt.


class Layer(Struct, frozen=True):
    """`packages.json`: the image in which a sandbox's next packages are installed."""

    base: str  # The image without any. Neither has the dependencies that the tool added.
    image: str
    packages: list[str]

    def save(self, folder: Path) -> None:
        write_record(folder / "packages.json", self, _FORMAT)


@dataclass(frozen=True)
class PackageServer:
    sandbox: Sandbox
    spec: InstallerSpec
    folder: Path  # For its Layer and its lock.
    on_installed: Callable[[Sequence[str]], None] = lambda _packages: None

    def serve(self) -> None:
        """Until the sandbox stops, or the call is cancelled."""
        engine, cancellation = self.sandbox.engine, self.sandbox.store.context.cancellation
        # Where Podman's storage can be read, a session that installs nothing needs no process to listen in it.
        place = engine.connection.socket and engine.volumes.mountpoint(result_volume(self.sandbox.name))
        bell = Path(place, "asking") if place and os.access(place, os.X_OK) else None
        pause = _LOOK_SECONDS
        while (state := self.sandbox.state()) and (state.running or not state.started):
            deadline = time.monotonic() + _ALIVE_SECONDS
            while bell and not os.path.lexists(bell) and time.monotonic() < deadline:
                cancellation.sleep(_LOOK_SECONDS)
            if not state.running:
                cancellation.sleep(_LOOK_SECONDS)
            elif (bell and not os.path.lexists(bell)) or self._take_request():
                pause = _LOOK_SECONDS
            else:  # The sandbox is ending, or the tool has killed the listener or deleted its files.
                cancellation.sleep(pause := min(2 * pause, _ALIVE_SECONDS))

    def _take_request(self) -> bool:
        """Wait for one, and answer it. False if there was none after all."""
        context = self.sandbox.store.context
        client = context.engine.commands.open_pipes(self.sandbox.name, script_command("request"))
        assert client.stdin and client.stdout
        answer = client.stdin.fileno()

        def show(stream: int | str, line: bytes) -> None:
            with suppress(OSError):  # The install goes on if its asker has gone.
                os.write(answer, f"{stream}".encode() + line + b"\n")

        with client:
            try:
                with context.cancellation.on_cancel(client.kill):
                    if client.stdout.readline(100) != b"asked\n":
                        return False
                    show("", b"")
                    words = client.stdout.readline(_REQUEST_BYTES).decode("latin-1")
                if words.endswith("\n"):
                    show("x", b"%d" % self._answer(words.split(), show))
                return words.endswith("\n")
            finally:
                client.stdin.close()  # Without an exit code before this, `sudo` asks again.
                with suppress(subprocess.TimeoutExpired):
                    client.wait(10)
                client.kill()

    def _answer(self, words: list[str], show: Printer) -> int:
        """Returns the exit code."""
        verb, *packages = words or [""]
        try:
            if not (words == ["update"] or (verb == "install" and all(map(_NAME.fullmatch, packages)))):
                show(2, b"patchlab: Only the names of packages can be given.")
                return _FAILED
            with self.sandbox.store.context.lock(self.folder / "installing", "installing packages"):
                self._install(packages, show, update=verb == "update")
            return 0
        except InstallFailed as failure:
            return failure.exit_code
        except (PatchlabError, OSError) as error:
            reason = error.message if isinstance(error, PatchlabError) else error.strerror
            show(2, f"patchlab: The installer failed. {' '.join(str(reason).split())}".encode(errors="replace"))
            return _FAILED

    def _install(self, packages: list[str], show: Printer, *, update: bool) -> None:
        context = self.sandbox.store.context
        layer = read_cached(self.folder / "packages.json", Layer, _FORMAT) or Layer(
            self.spec.image, self.spec.image, []
        )
        lost = not context.engine.images.find(layer.image)  # `gc` may have removed it.
        spec = replace(self.spec, image=layer.base if lost else layer.image)
        with tempfile.TemporaryFile(dir=self.folder) as changes:
            with open_installer(context, spec, show) as installer:
                new = installer.begin(packages)
                installer.update() if update else installer.refresh()
                if again := installer.available(layer.packages) if lost else []:
                    packages = [*again, *packages]
                if packages or not update:
                    installer.install(packages)
                installer.finish(changes)
                names = sorted({*layer.packages, *new})
                image = installer.commit(image_name(layer.base, names))
            unpack(self.sandbox, spec.user, changes, show)
        Layer(layer.base, image, names).save(self.folder)
        if new:
            self.on_installed(new)


@contextmanager
def serving_install(sandbox: Sandbox, spec: SandboxSpec) -> Iterator[None]:
    """Answer an install's sandbox during the block. Its spec's files must include `stand_in_files()`."""
    context = replace(sandbox.store.context, emit=lambda _event: None, cancellation=Cancellation())
    denied = None if spec.network == "open" else spec.policy.denied if spec.policy else ()
    installer = InstallerSpec(spec.name, spec.owner, spec.image, spec.user, spec.limits, denied)

    def serve() -> None:
        with context, suppress(Cancelled, PatchlabError, OSError), sandbox.store.scratch() as folder:
            context.cancellation.sleep(1)
            own = replace(sandbox, store=Store(context, sandbox.store.path))
            PackageServer(own, installer, folder).serve()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield
    finally:
        context.cancellation.cancel()
        thread.join(_CLEAN_UP_SECONDS)
