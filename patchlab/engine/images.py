"""Images. Pulls and builds use the `podman` command, which knows short names, logins and ulimits."""

import io
import json
import re
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from patchlab import events
from patchlab.engine import bridge, builds, capacity
from patchlab.engine.connection import Connection
from patchlab.engine.container_request import VolumeMount
from patchlab.engine.failures import BuildFailed, build_failure, pull_failure
from patchlab.engine.image_use import ImageUse
from patchlab.errors import PatchlabError

T = TypeVar("T")

_RETRY_PAUSES = (1, 5)
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Image:
    id: str
    names: list[str]
    labels: dict[str, str]
    size: int  # With the layers that it shares with the images below it.
    parent: str

    # Only from `find`.
    workdir: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    volumes: list[str] = field(default_factory=list)  # The folders that it declares as volumes.
    arguments: list[str] = field(default_factory=list)  # Its CMD.

    # Only from `listing`.
    created: float = 0
    has_containers: bool = False


class Images:
    def __init__(self, podman: Connection) -> None:
        self._podman, self.use = podman, ImageUse(podman)
        self._unreachable: dict[str, str] = {}  # Registries, with Podman's complaint.

    def find(self, name: str) -> Image | None:
        """Asking for one of Patchlab's own images by name counts as using it."""
        self.use.note(name)
        response = self._podman.repeatable("get", f"/images/{quote(name, safe='')}/json", allow=(404,))
        if not response.ok:
            return None
        found = response.json()
        return Image(
            found["Id"],
            found["RepoTags"] or [],
            found["Labels"] or {},
            found["Size"],
            found["Parent"],
            workdir=found["Config"].get("WorkingDir", ""),
            variables=dict(entry.partition("=")[::2] for entry in found["Config"].get("Env") or ()),
            volumes=[*(found["Config"].get("Volumes") or ())],
            arguments=found["Config"].get("Cmd") or [],
        )

    def listing(self) -> list[Image]:
        """Without the images of builds' steps. Podman 4.3 would take many seconds to list those."""
        return [
            Image(
                one["Id"],
                one.get("Names") or [],
                one["Labels"] or {},
                one["Size"],
                one.get("ParentId") or "",
                created=one["Created"],
                has_containers=bool(one["Containers"]),
            )
            for one in self._podman.listing("/images/json")
        ]

    def pull(self, name: str) -> Image:
        """Raises `image_unavailable`. A registry that cannot be reached is tried only once."""
        self._podman.context.emit(events.ImageStarted(name, "pull"))
        lines: list[str] = []
        registry, searching = "", False
        with self._running(["pull", "--", name]) as client:
            for line in self._lines(client):
                lines.append(line)
                searching = searching or "using unqualified-search registries" in line
                if line.startswith("Trying to pull ") and not searching:
                    registry = line.removeprefix("Trying to pull ").partition("/")[0]
                if registry and "pinging container registry" in line:
                    self._unreachable[registry] = line
                if registry in self._unreachable:
                    raise pull_failure(name, [self._unreachable[registry]])
        # By its id, since the service may have read registries.conf before the user changed it.
        if client.returncode or not (image := self.find(lines[-1]) or self.find(name)):
            raise pull_failure(name, lines)
        return image

    def build(
        self,
        folder: Path,
        labels: Mapping[str, str],
        *,
        use_cache: bool,
        hint: str,
        context: str = "",
        flags: Sequence[str] = (),
    ) -> str:
        """Build `folder/Containerfile` on the files in `folder/context`, and return the image's id.

        The folder must be a temporary one. `hint` is for a failure that the Containerfile is to blame for.
        """
        id_file = folder / "image-id"
        arguments = [
            "--force-rm",
            f"--iidfile={id_file}",
            *_ulimit_flags(),
            *(f"--label={name}={value}" for name, value in labels.items()),
            *([] if use_cache else ["--no-cache"]),
            *(["--network=host"] if capacity.lacks_tun(self._podman) else []),
            *flags,
            f"--file={folder / 'Containerfile'}",
            str(folder / context),
        ]
        self._retrying(lambda: self._build_once(folder, arguments, hint))
        return id_file.read_text().strip().removeprefix("sha256:")

    def fill(
        self, image: str, script: str, volumes: Sequence[VolumeMount], variables: Mapping[str, str], hint: str
    ) -> list[str]:
        """Run a script as a build would, but keep only what it writes to volumes. Returns its last lines."""
        flags = ["--user=0", "--workdir=/", *(f"--env={name}={value}" for name, value in variables.items())]
        flags += ["--network=host"] if capacity.lacks_tun(self._podman) else []

        def attempt() -> list[str]:
            with bridge.fixing_address(self._podman):
                exit_code, lines = self._run(image, ["sh", "-ec", script], volumes, flags)
            if exit_code:
                raise build_failure("", lines[-30:], hint, killed=exit_code == 137)
            return lines

        return self._retrying(attempt)

    def check(
        self, image: str, command: Sequence[str], problem: str, hint: str, volumes: Sequence[VolumeMount] = ()
    ) -> None:
        """Run a command that exits 0 in a good image."""
        exit_code, lines = self._run(image, command, volumes, ["--network=none"])
        if exit_code:
            raise PatchlabError("validation_failed", problem, hint, details="\n".join(lines[-20:]))

    def commit(self, container: str, name: str | None, labels: Mapping[str, str]) -> str:
        """Make an image of a stopped container, and return its id."""
        changes = ["ENTRYPOINT=[]", *(f"LABEL={label}={json.dumps(value)}" for label, value in labels.items())]
        image: str = self._podman.request(
            "post", "/commit", params={"container": container, "changes": changes}
        ).json()["Id"]
        if name:
            self.tag(image, name)
        return image

    def tag(self, image: str, name: str) -> None:
        repository, version = name.rsplit(":", 1) if ":" in name.rpartition("/")[2] else (name, "latest")
        self._podman.repeatable("post", f"/images/{image}/tag", params={"repo": repository, "tag": version})

    def remove(self, name: str) -> bool:
        """Remove an image unless something uses it."""
        return bool(self._podman.request("delete", f"/images/{quote(name, safe='')}", allow=(404, 409, 500)).ok)

    def _retrying(self, attempt: Callable[[], T]) -> T:
        builds.remove_abandoned(self._podman)
        for pause in _RETRY_PAUSES:
            try:
                return attempt()
            except BuildFailed as failure:
                if not failure.may_pass:
                    raise
                self._podman.context.info("build_retried", f"{failure.message} Trying again.")
                self._podman.context.cancellation.sleep(pause)
        return attempt()

    def _run(
        self, image: str, command: Sequence[str], volumes: Sequence[VolumeMount], flags: Sequence[str]
    ) -> tuple[int, list[str]]:
        flags = ["--rm", *flags, *_ulimit_flags(), f"--entrypoint={json.dumps(list(command))}"]
        flags += [f"--volume={one.name}:{one.destination}:{'ro' if one.read_only else 'rw'}" for one in volumes]
        with (
            builds.recorded(self._podman) as build,
            self._running(["run", f"--name={build.name}", *flags, image], build) as client,
        ):
            last_lines = deque(self._lines(client), maxlen=500)
        return client.returncode, [*last_lines]

    def _build_once(self, folder: Path, arguments: list[str], hint: str) -> None:
        lines, step, cached, layers = deque[str](maxlen=30), "", False, []
        with (
            builds.recorded(self._podman, folder) as build,
            bridge.fixing_address(self._podman),
            self._running(["build", *build.flags, *arguments], build) as client,
        ):
            for line in self._lines(client):
                if begun := re.match(r"(?:\[\S+\] )?STEP (\d.*)", line):
                    step, cached = begun[1], False
                    lines.clear()
                    continue
                lines.append(line)
                cached = cached or line.startswith("--> Using cache")
                if not cached and (made := re.fullmatch(r"--> ([0-9a-f]{11,64})", line)):
                    layers.append(self.use.unfinished() / made[1])
                    layers[-1].touch()
        if client.returncode:
            raise build_failure(step, [*lines], hint)
        for layer in layers:
            layer.unlink(missing_ok=True)

    @contextmanager
    def _running(self, arguments: list[str], build: builds.Build | None = None) -> Iterator[subprocess.Popen[bytes]]:
        """The command has a session of its own, so that no signal ends it before it has cleaned up."""
        cancellation = self._podman.context.cancellation
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with self._podman.start(arguments, start_new_session=True, **options) as client:

            def end() -> None:
                if build:
                    build.end()
                client.kill()
                if build and arguments[0] == "run":  # It may have made its container only meanwhile.
                    build.end()

            def begin_ending() -> None:
                with suppress(RuntimeError):  # It has begun already.
                    ending.start()

            ending = threading.Thread(target=end)  # Whoever cancels does not wait.
            try:
                with cancellation.on_cancel(begin_ending):
                    yield client
            except BaseException:
                end()
                raise
            finally:
                if ending.ident:
                    ending.join()
        if build and client.returncode < 0 and not cancellation.requested:
            build.end()
        cancellation.check()

    def _lines(self, client: subprocess.Popen[bytes]) -> Iterator[str]:
        assert client.stdout
        for text in io.TextIOWrapper(client.stdout, "utf-8", "replace"):
            if line := _TERMINAL_CODES.sub("", text).rstrip():
                self._podman.context.emit(events.BuildOutput(line))
                yield line[:1000]


def _ulimit_flags() -> list[str]:
    return [f"--ulimit={name}={limit}:{limit}" for name, limit in capacity.ulimits().items()]
