"""Images. Pulls and builds use the `podman` command, which knows short names, logins and ulimits."""

import json
import logging
import re
import subprocess
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from patchlab.engine import capacity
from patchlab.engine.connection import connect
from patchlab.errors import PatchlabError

progress = logging.getLogger("patchlab.progress")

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


def find(name: str) -> Image | None:
    response = connect().request("get", f"/images/{quote(name, safe='')}/json", allow=(404,))
    if not response.ok:
        return None
    found = response.json()
    workdir = found["Config"].get("WorkingDir", "")
    variables = dict(entry.partition("=")[::2] for entry in found["Config"].get("Env") or ())
    names, labels = found["RepoTags"] or [], found["Labels"] or {}
    return Image(found["Id"], names, labels, found["Size"], workdir=workdir, variables=variables)


def listing() -> list[Image]:
    return [
        Image(one["Id"], one.get("Names") or [], one["Labels"] or {}, one["Size"], one["Created"])
        for one in connect().listing("/images/json")
    ]


def pull(name: str) -> None:
    _run(
        ["pull", name],
        "image_unavailable",
        f"The image {name} is not here, and pulling it failed.",
        "Check the name and the network, or name a local image in base_image_overrides.",
    )


def build(
    folder: Path, labels: Mapping[str, str], *, use_cache: bool, hint: str, context: str = "", flags: Sequence[str] = ()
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
        *(["--network=host"] if capacity.lacks_tun() else []),
        *flags,
        f"--file={folder / 'Containerfile'}",
        str(folder / context),
    ]
    try:
        _run(arguments, "build_failed", "Building the image failed.", hint)
    except PatchlabError as error:
        if _UNKNOWN_AUTHORITY.search(error.details):
            error.hint = "If a company proxy signs your downloads, add its certificate to ca_certificates."
        raise
    return id_file.read_text().strip().removeprefix("sha256:")


def check(image: str, command: Sequence[str], problem: str, hint: str) -> None:
    """Run a command that exits 0 in a good image."""
    arguments = [
        "run",
        "--rm",
        "--network=none",
        *_ulimit_flags(),
        f"--entrypoint={json.dumps(list(command))}",
    ]
    _run([*arguments, image], "validation_failed", problem, hint)


def commit(container: str, name: str | None, labels: Mapping[str, str]) -> str:
    """Make an image of a stopped container, and return its id."""
    changes = ["ENTRYPOINT=[]", *(f"LABEL={label}={json.dumps(value)}" for label, value in labels.items())]
    image: str = connect().request("post", "/commit", params={"container": container, "changes": changes}).json()["Id"]
    if name:
        tag(image, name)
    return image


def tag(image: str, name: str) -> None:
    repository, version = name.rsplit(":", 1) if ":" in name.rpartition("/")[2] else (name, "latest")
    connect().request("post", f"/images/{image}/tag", params={"repo": repository, "tag": version})


def remove(name: str) -> bool:
    """Remove an image unless something uses it."""
    return bool(connect().request("delete", f"/images/{quote(name, safe='')}", allow=(404, 409, 500)).ok)


def _ulimit_flags() -> list[str]:
    return [f"--ulimit={name}={limit}:{limit}" for name, limit in capacity.ulimits().items()]


def _run(arguments: list[str], code: str, problem: str, hint: str) -> None:
    last_lines: deque[str] = deque(maxlen=20)
    with subprocess.Popen(
        [*connect().command, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as client:
        assert client.stdout
        try:
            for line in filter(None, map(str.rstrip, client.stdout)):
                progress.info("%s", line)
                last_lines.append(line[:500])
        except BaseException:
            client.terminate()
            raise
    if client.returncode:
        raise PatchlabError(code, problem, hint, details="\n".join(last_lines))
