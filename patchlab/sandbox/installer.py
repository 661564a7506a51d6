"""Installing system packages for a sandbox, in a container of their own.

That container has the sandbox's image, and nothing that the tool has written. So apt and the packages' scripts never
run where the tool could steer them, and the mirror need not be open to the tool. It then becomes an image, for later
sandboxes, and the files that changed are copied into the running one.
"""

import os
import selectors
import subprocess
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO

from patchlab.context import Context
from patchlab.engine.container_request import LAB_LABEL, ContainerRequest, proxy_variables
from patchlab.engine.root_commands import start_as_root
from patchlab.errors import PatchlabError
from patchlab.gateway.gateway import Gateway, ensure_gateway_image, remove_gateway
from patchlab.gateway.policy import open_policy
from patchlab.gateway.sandbox_mounts import behind_gateway
from patchlab.images.cache import KIND_LABEL, with_state_label
from patchlab.records.lab import Limits
from patchlab.records.storage import cache_key
from patchlab.sandbox.payload import as_assignments, shell_file
from patchlab.sandbox.sandbox import Sandbox

MISSING_LABEL = "patchlab.packages.missing"
_LIFETIME = 3600
_HALFWAY = b"Download complete and in download only mode"  # It would read as if nothing were installed.

Printer = Callable[[int, bytes], None]  # Takes a stream's number, and a line without its end.


class InstallFailed(PatchlabError):
    def __init__(self, exit_code: int, reason: str) -> None:
        super().__init__("packages_failed", reason or f"The installer ended with code {exit_code}.", "Try again.")
        self.exit_code = exit_code


def image_name(base: str, packages: Collection[str]) -> str:
    return f"localhost/patchlab/packages:{cache_key(repr((base, sorted(packages))))}"


@dataclass(frozen=True)
class InstallerSpec:
    sandbox: str  # The name of the one that it installs for.
    owner: str
    image: str
    user: str
    limits: Limits
    denied: Sequence[str] | None  # The hosts that its gateway refuses. None for the open network.


@dataclass(frozen=True)
class Installer:
    context: Context
    container: str
    user: str
    gateway: Gateway | None
    variables: Mapping[str, str]
    show: Printer

    def begin(self, packages: Sequence[str]) -> list[str]:
        """Returns those that are not installed yet."""
        return self._answer("begin", packages)

    def update(self) -> None:
        self._run("update")

    def refresh(self) -> bool:
        """Update old lists, and say whether they are whole. One broken source need not stop an install."""
        with suppress(InstallFailed):
            self._run("refresh")
            return True
        return False

    def available(self, packages: Sequence[str]) -> list[str]:
        return self._answer("available", packages)

    def install(self, packages: Sequence[str]) -> None:
        self._run("download", packages)
        if self.gateway:  # The packages' own scripts get no network.
            self.gateway.stop()
        self._run("install", packages)

    def finish(self, changes: IO[bytes] | None = None) -> None:
        """`changes` gets a tar stream of the files that have changed."""
        self._run("finish", [self.user, *(["pack"] if changes else [])], stdout=changes)
        self.context.engine.containers.kill(self.container)

    def commit(self, name: str | None, missing: Sequence[str] | None = None) -> str:
        labels = {KIND_LABEL: "dependencies", LAB_LABEL: ""}
        labels |= {} if missing is None else {MISSING_LABEL: " ".join(missing)}
        return self.context.engine.images.commit(self.container, name, with_state_label(self.context, labels))

    def _answer(self, verb: str, packages: Sequence[str]) -> list[str]:
        with tempfile.TemporaryFile() as output:
            self._run(verb, packages, stdout=output)
            output.seek(0)
            printed = output.read().decode(errors="replace").split()
        return [name for name in packages if name in printed]

    def _run(self, verb: str, arguments: Sequence[str] = (), stdout: IO[bytes] | None = None) -> None:
        with _file_of(as_assignments(self.variables)) as stdin:
            _run_script(self.context, self.container, [verb, *arguments], stdin, stdout, self.show)


@contextmanager
def open_installer(context: Context, spec: InstallerSpec, show: Printer) -> Iterator[Installer]:
    engine, name, gateway = context.engine, f"{spec.sandbox}-packages", None
    request = ContainerRequest(
        name, spec.owner, spec.image, ["/bin/sleep", str(_LIFETIME)], spec.user, limits=spec.limits
    )
    engine.containers.remove(name)  # A killed command may have left these.
    remove_gateway(engine, name)
    try:
        if spec.denied is None:
            request = replace(request, network="open", environment=proxy_variables(context.environment, "open"))
        else:
            policy = replace(open_policy(context), denied=spec.denied)
            with Gateway.opening(engine, request, ensure_gateway_image(context, rebuild=False), policy) as gateway:
                request = behind_gateway(engine, request, policy)
        proxies = {key: value for key, value in request.environment.items() if key.lower().endswith("_proxy")}
        engine.containers.create(replace(request, environment={}))  # Its image would keep the variables.
        engine.containers.start(name)
        yield Installer(context, name, spec.user, gateway, proxies, show)
    finally:
        engine.containers.remove(name)
        remove_gateway(engine, name)


def unpack(sandbox: Sandbox, user: str, changes: IO[bytes], show: Printer) -> None:
    changes.seek(0)
    _run_script(sandbox.store.context, sandbox.name, ["unpack", user], changes, None, show)


def own_stand_in(sandbox: Sandbox) -> None:
    """The tool can rewrite its `apt-get`, which root is not to run."""
    with _file_of(shell_file("sudo.sh")) as stdin, suppress(InstallFailed):
        _run_script(sandbox.store.context, sandbox.name, ["own_stand_in"], stdin, None, lambda _stream, _line: None)


@contextmanager
def _file_of(text: str) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as file:
        file.write(os.fsencode(text))
        file.seek(0)
        yield file


def _run_script(
    context: Context, container: str, words: Sequence[str], stdin: IO[bytes], stdout: IO[bytes] | None, show: Printer
) -> None:
    command, errors = ["sh", "-c", shell_file("installer.sh"), "patchlab", *words], list[str]()
    streams = {"stdin": stdin, "stdout": stdout or subprocess.PIPE, "stderr": subprocess.PIPE}
    with (
        start_as_root(context.engine.connection, container, command, **streams) as client,
        context.cancellation.on_cancel(client.kill),
    ):
        for stream, line in _lines(client):
            if line != _HALFWAY:
                show(stream, line)
            errors += [line.decode(errors="replace")[:200]] if stream == 2 and line.strip() else []
    context.cancellation.check()
    if client.returncode:
        raise InstallFailed(client.returncode, next((one for one in errors if one[:2] == "E:"), "".join(errors[-1:])))


def _lines(client: subprocess.Popen[bytes]) -> Iterator[tuple[int, bytes]]:
    unfinished = {1: b"", 2: b""}
    with selectors.DefaultSelector() as pipes:
        for stream, pipe in ((1, client.stdout), (2, client.stderr)):
            if pipe:
                pipes.register(pipe, selectors.EVENT_READ, stream)
        while pipes.get_map():
            for key, _ in sorted(pipes.select(), key=lambda ready: ready[0].data):
                if not (data := os.read(key.fd, 65536)):
                    pipes.unregister(key.fileobj)
                    data = b"\n" if unfinished[key.data] else b""
                *lines, unfinished[key.data] = (unfinished[key.data] + data).split(b"\n")
                yield from ((key.data, line) for line in lines)
