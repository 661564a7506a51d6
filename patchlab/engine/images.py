"""Images. Pulls and builds use the `podman` command, which knows short names, logins and ulimits."""

import io
import json
import re
import subprocess
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from patchlab import events
from patchlab.engine import capacity
from patchlab.engine.connection import Connection
from patchlab.engine.failures import pull_failure
from patchlab.errors import PatchlabError

_UNKNOWN_AUTHORITY = re.compile(r"self[-_ ]signed[_ ]cert|local issuer certificate|UnknownIssuer", re.IGNORECASE)


@dataclass(frozen=True)
class Image:
    id: str
    names: list[str]
    labels: dict[str, str]
    size: int
    created: float = 0
    workdir: str = ""
    variables: dict[str, str] = field(default_factory=dict)
    volumes: list[str] = field(default_factory=list)  # The folders that it declares as volumes.
    arguments: list[str] = field(default_factory=list)  # Its CMD.


class Images:
    def __init__(self, podman: Connection) -> None:
        self._podman = podman
        self._unreachable: dict[str, str] = {}  # Registries, with Podman's complaint.

    def find(self, name: str) -> Image | None:
        response = self._podman.request("get", f"/images/{quote(name, safe='')}/json", allow=(404,))
        if not response.ok:
            return None
        found = response.json()
        workdir = found["Config"].get("WorkingDir", "")
        variables = dict(entry.partition("=")[::2] for entry in found["Config"].get("Env") or ())
        names, labels = found["RepoTags"] or [], found["Labels"] or {}
        volumes, arguments = [*(found["Config"].get("Volumes") or ())], found["Config"].get("Cmd") or []
        return Image(found["Id"], names, labels, found["Size"], 0, workdir, variables, volumes, arguments)

    def listing(self) -> list[Image]:
        return [
            Image(one["Id"], one.get("Names") or [], one["Labels"] or {}, one["Size"], one["Created"])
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
                    client.kill()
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
        """Build `folder/Containerfile` on the files in `folder/context`, and return the image's id."""
        id_file = folder / "image-id"
        arguments = [
            "build",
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
        try:
            self._run(arguments, "build_failed", "Building the image failed.", hint)
        except PatchlabError as error:
            if _UNKNOWN_AUTHORITY.search(error.details):
                error.hint = "If a company proxy signs your downloads, add its certificate to ca_certificates."
            raise
        return id_file.read_text().strip().removeprefix("sha256:")

    def check(self, image: str, command: Sequence[str], problem: str, hint: str) -> None:
        """Run a command that exits 0 in a good image."""
        arguments = ["run", "--rm", "--network=none", *_ulimit_flags(), f"--entrypoint={json.dumps(list(command))}"]
        self._run([*arguments, image], "validation_failed", problem, hint)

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
        self._podman.request("post", f"/images/{image}/tag", params={"repo": repository, "tag": version})

    def remove(self, name: str) -> bool:
        """Remove an image unless something uses it."""
        return bool(self._podman.request("delete", f"/images/{quote(name, safe='')}", allow=(404, 409, 500)).ok)

    def _run(self, arguments: list[str], code: str, problem: str, hint: str) -> None:
        with self._running(arguments) as client:
            last_lines = deque(self._lines(client), maxlen=20)
        if client.returncode:
            raise PatchlabError(code, problem, hint, details="\n".join(last_lines))

    @contextmanager
    def _running(self, arguments: list[str]) -> Iterator[subprocess.Popen[bytes]]:
        cancellation = self._podman.context.cancellation
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with self._podman.start(arguments, **streams) as client, cancellation.on_cancel(client.terminate):
            try:
                yield client
            except BaseException:
                client.terminate()
                raise
        cancellation.check()

    def _lines(self, client: subprocess.Popen[bytes]) -> Iterator[str]:
        assert client.stdout
        for line in filter(None, map(str.rstrip, io.TextIOWrapper(client.stdout, "utf-8", "replace"))):
            self._podman.context.emit(events.BuildOutput(line, starts_step=line.startswith("STEP ")))
            yield line[:500]


def _ulimit_flags() -> list[str]:
    return [f"--ulimit={name}={limit}:{limit}" for name, limit in capacity.ulimits().items()]
