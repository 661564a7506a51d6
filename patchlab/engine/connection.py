"""Reaching Podman's API service, and starting one where none answers."""

import json
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from weakref import WeakSet

from patchlab.cancellation import Cancellation
from patchlab.context import Context
from patchlab.engine.local_client import LocalClient, Response
from patchlab.errors import PatchlabError
from patchlab.locks import locked
from patchlab.records.storage import cache_key

if TYPE_CHECKING:
    from podman.api.client import APIClient, APIResponse

log = logging.getLogger(__name__)

_IDLE_SECONDS = 300
_START_SECONDS = 30
_REMOTE_SECONDS = 6
_SAME_FAILURES, _MAX_FAILURES = 4, 100
# The calls that have waited for a remote service in vain, each known by its cancellation. They do not wait again.
_unanswered = WeakSet[Cancellation]()


class PodmanError(PatchlabError):
    def __init__(self, message: str, hint: str = "Check that `podman info` works, and try again.") -> None:
        super().__init__("podman", message, hint)


@dataclass(frozen=True)
class Connection:
    context: Context
    api: "APIClient | LocalClient"
    command: tuple[str, ...]  # The `podman` command, aimed at the same engine as `api`.
    identity: str
    socket: Path | None  # Set only if Patchlab starts the service itself.

    @property
    def shares_ports(self) -> bool:
        """Whether a published port is one of this machine's, as with a Podman machine too."""
        return bool(self.socket) or urlsplit(self.identity).hostname in (None, "localhost", "127.0.0.1", "::1")

    def request(
        self, method: str, path: str, *, allow: tuple[int, ...] = (), **arguments: Any
    ) -> "APIResponse | Response":
        """Call the API. podman-py's object layer would drop limits and hide failures."""
        log.debug("podman API: %s %s", method.upper(), path)
        if self.socket and not self.socket.exists():
            _ensure_service(self)  # The service exits when idle, as during a long session.
        try:
            response: APIResponse | Response = getattr(self.api, method)(path, **arguments)
        except OSError as error:
            raise PodmanError(f"Podman stopped answering: {error.__cause__ or error}") from error
        if response.status_code >= 400 and response.status_code not in allow:
            try:
                message = response.json()["message"]
            except (ValueError, KeyError):
                message = response.text
            raise PodmanError(f"Podman failed: {message}")
        return response

    def repeatable(self, method: str, path: str, **arguments: Any) -> "APIResponse | Response":
        """A request that does no harm if it is made twice.

        Podman fails one if a container ends, or an item is removed, just as it is handled. So only a failure that
        stays counts.
        """
        failures = Counter[str]()
        while True:
            try:
                return self.request(method, path, **arguments)
            except PodmanError as error:
                failures[error.message] += 1
                if failures[error.message] == _SAME_FAILURES or failures.total() == _MAX_FAILURES:
                    raise
                time.sleep(0.02 * failures[error.message] ** 2)

    def listing(self, path: str, **parameters: object) -> Any:
        return self.repeatable("get", path, params=parameters).json()

    def post_json(self, path: str, body: object) -> Any:
        headers = {"content-type": "application/json"}
        return self.request("post", path, data=json.dumps(body), headers=headers).json()

    def start(self, arguments: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        log.debug("podman %s", arguments[0])
        # Not in the user's folder: when memory runs out, conmon leaves a file named `oom` where Podman was started.
        options = {"cwd": runtime_folder(self.context), "env": self.context.environment, **options}
        return subprocess.Popen([*self.command, *arguments], **options)

    def answers(self, seconds: float = _START_SECONDS) -> bool:
        try:
            return bool(self.api.get("/_ping", timeout=seconds).ok)
        except (OSError, subprocess.SubprocessError):
            return False


def connect(context: Context) -> Connection:
    podman = shutil.which("podman", path=context.environment.get("PATH"))
    if podman is None:
        raise PatchlabError(
            "no_podman",
            "Podman is not installed: there is no `podman` on PATH.",
            "Install Podman 4.3 or later (on Debian and Ubuntu: apt install podman).",
        )
    if remote := _remote_service(context):
        from podman.api.client import APIClient

        url, key = remote
        command = (podman, "--url", url, *(("--identity", str(context.path(key))) if key else ()))
        try:
            connection = Connection(context, APIClient(url, **({"identity": key} if key else {})), command, url, None)  # type: ignore[arg-type]
        except ValueError as error:
            raise PodmanError(f"'{url}' is not a Podman address.", "Correct CONTAINER_HOST.") from error
        if context.cancellation in _unanswered or not _answers_in_time(connection):
            _unanswered.add(context.cancellation)
            raise PodmanError(
                f"No Podman service answers at {url}.",
                "Start it (`podman machine start` for a machine), or unset CONTAINER_HOST.",
            )
        return connection

    if sys.platform == "darwin":
        raise PodmanError("Podman has no machine.", "Run `podman machine init`, and then `podman machine start`.")
    command = (podman, *(("--runtime", "runc") if _needs_runc() else ()))
    # One service for each set of settings. HOME counts only if it locates Podman's configuration or storage.
    settings = {name: value for name, value in context.environment.items() if name.startswith(("CONTAINERS_", "XDG_"))}
    explicit = {"CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF"} <= settings.keys()
    identity = repr((command, Path(podman).stat().st_mtime, explicit or context.home, sorted(settings.items())))
    socket = runtime_folder(context) / f"{cache_key(identity)}.sock"
    connection = Connection(context, LocalClient(socket), command, str(socket), socket)
    _ensure_service(connection)
    return connection


def _answers_in_time(connection: Connection) -> bool:
    """podman-py 5.8 waits 300 s for its SSH tunnel, whatever the timeout, and even if `ssh` has ended."""
    answered: list[bool] = []
    asking = threading.Thread(target=lambda: answered.append(connection.answers(_REMOTE_SECONDS)), daemon=True)
    asking.start()
    asking.join(_REMOTE_SECONDS)
    if asking.is_alive() and (address := urlsplit(connection.identity)).scheme.endswith("ssh"):
        import psutil

        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if f"ssh://{address.netloc}" in child.cmdline():
                    child.kill()
    return any(answered)


def _remote_service(context: Context) -> tuple[str, str | None] | None:
    """The address and SSH key of CONTAINER_HOST, CONTAINER_CONNECTION or the default machine."""
    environment = context.environment
    if url := environment.get("CONTAINER_HOST"):
        return url, environment.get("CONTAINER_SSHKEY")
    if not ((name := environment.get("CONTAINER_CONNECTION")) or _may_have_machine(context)):
        return None
    from podman.domain.config import PodmanConfig

    try:
        service = PodmanConfig().services[name] if name else PodmanConfig().active_service
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        # podman-py 5.8 raises these for an [engine] table that names no connection.
        if name:
            raise PodmanError(f"Podman has no connection '{name}'.", "Correct CONTAINER_CONNECTION.") from error
        return None
    if service is None or not (name or service.is_machine or service.attrs.get("is_machine")):
        return None
    return service.url.geturl(), service.attrs.get("identity") or service.attrs.get("Identity")


def _may_have_machine(context: Context) -> bool:
    folder = Path(context.environment.get("XDG_CONFIG_HOME") or context.home / ".config", "containers")
    files = [folder / "podman-connections.json", folder / "containers.conf"]
    return any(path.is_file() and b"machine" in path.read_bytes().lower() for path in files)


def _needs_runc() -> bool:
    """crun refuses to run where cgroups v1 and v2 are both mounted."""
    return Path("/sys/fs/cgroup/unified/cgroup.procs").exists() and shutil.which("runc") is not None


def runtime_folder(context: Context) -> Path:
    # Not in the state folder: a socket's whole path must fit in about 100 bytes.
    parents = [context.environment.get(name, "") for name in ("XDG_RUNTIME_DIR", "TMPDIR")] + ["/tmp"]
    parent = next(path for path in parents if 0 < len(path) < 60 and os.access(path, os.W_OK))
    folder = Path(parent) / f"patchlab-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PodmanError(f"{folder} is open to other users.", "Remove it, or set XDG_RUNTIME_DIR.")
    return folder


def _ensure_service(connection: Connection) -> None:
    assert connection.socket
    if connection.answers():
        return
    with locked(connection.socket.parent / "lock"), tempfile.TemporaryFile() as errors:
        if connection.answers():
            return
        log.debug("Starting a Podman service on %s", connection.socket)
        connection.socket.unlink(missing_ok=True)
        service = subprocess.Popen(
            [*connection.command, "system", "service", "--time", str(_IDLE_SECONDS), f"unix://{connection.socket}"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            cwd=connection.socket.parent,
            env=connection.context.environment,
            start_new_session=True,
        )
        deadline = time.monotonic() + _START_SECONDS
        threading.Thread(target=service.wait, daemon=True).start()  # It exits when idle, and must be reaped.
        while not connection.answers():
            if service.returncode is not None or time.monotonic() > deadline:
                service.kill()
                errors.seek(0)
                reason = errors.read().decode(errors="replace").strip() or "it gave no reason"
                raise PodmanError(f"Podman's service did not start: {reason}")
            time.sleep(0.01)
