"""Learning where an image's package managers download from, by watching them do it.

They run with none of a project's files, and before any of its install scripts has touched the image.
"""

import hashlib
import io
import logging
import re
import tarfile
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import Struct

from patchlab.engine import containers
from patchlab.errors import PatchlabError
from patchlab.gateway import lifecycle
from patchlab.gateway.indexes import Indexes
from patchlab.gateway.policy import Policy, open_policy, with_indexes
from patchlab.images.cache import image_lock
from patchlab.images.recipe import scripts
from patchlab.records.folders import state_subfolder
from patchlab.records.storage import read_record, write_record
from patchlab.settings.configuration import Configuration
from patchlab.settings.hosts import ANY_HOST, Origin

log = logging.getLogger(__name__)

_FORMAT = 1
_SCRIPT = "/patchlab/managers.sh"
_SECONDS = 90
_FIRST_PAUSE, _LONGEST_PAUSE = 60, 24 * 3600


class _Record(Struct):
    failed: list[str]  # The managers that have not yet downloaded anything.
    origins: list[Origin] = []
    tries: int = 0
    tried: float = 0

    @property
    def due(self) -> bool:
        """The pause doubles, so an index that is never in reach costs few starts anything."""
        pause = min(_FIRST_PAUSE << min(self.tries - 1, 20), _LONGEST_PAUSE) if self.tries else 0
        return bool(self.failed) and not 0 <= time.time() - self.tried < pause


@dataclass(frozen=True)
class Inquiry:
    request: containers.Request  # Its name, owner, image, user and limits.
    home: str
    own: Indexes
    denied: Sequence[str]
    also: Collection[str]  # Managers that the image lacks, and can fetch.
    from_project: bool  # Whether a project's recipe made the image, which then may not name this machine.


def learn_indexes(inquiry: Inquiry, configuration: Configuration, *, afresh: bool) -> list[Origin]:
    script = scripts("managers.sh")["managers.sh"].decode()
    inputs = (inquiry.request.image, script, inquiry.own.settings, inquiry.denied, sorted(inquiry.also))
    key = "indexes-" + hashlib.sha256(repr((*inputs, inquiry.from_project)).encode()).hexdigest()[:16]
    path = state_subfolder("cache") / f"{key}.json"
    if not afresh and (record := _load(path)) and not record.due:
        return record.origins
    with image_lock(key, "finding the package indexes"):
        if afresh or not (record := _load(path)):
            present = _run(replace(inquiry.request, command=["sh", "-c", script, "sh", "present"]), {}, "has")
            record = _Record(sorted({*present, *inquiry.also}))
        if record.due:
            _ask(inquiry, script, record, configuration)
        write_record(path, record, _FORMAT)
    return record.origins


def _load(path: Path) -> _Record | None:
    with suppress(FileNotFoundError, PatchlabError):
        return read_record(path, _Record, _FORMAT)
    return None


def _ask(inquiry: Inquiry, script: str, record: _Record, configuration: Configuration) -> None:
    log.info("Finding the package indexes of %s", ", ".join(record.failed))
    request = replace(
        inquiry.request, command=["sh", _SCRIPT, "ask", *record.failed], environment=inquiry.own.variables
    )
    files = {_SCRIPT: script} | {f"{inquiry.home}/{path}": text for path, text in inquiry.own.files.items()}
    with lifecycle.serving(request, _policy(inquiry), configuration) as (request, gateway):
        done = _run(request, files, "done")
        asked = [origin for origin in lifecycle.servers_asked_for(gateway) if not origin.is_this_machine]
    record.origins = sorted({*record.origins, *asked}, key=str)
    record.failed = [manager for manager in record.failed if manager not in done]
    record.tries, record.tried = record.tries + 1, time.time()
    if record.failed:
        log.info("No download succeeded with %s. A later session tries again.", ", ".join(record.failed))


def _policy(inquiry: Inquiry) -> Policy:
    private = [] if inquiry.from_project else [ANY_HOST]
    return with_indexes(replace(open_policy(), private=private, denied=inquiry.denied), inquiry.own)


def _run(request: containers.Request, files: Mapping[str, str], word: str) -> list[str]:
    """The managers that the script names after the word."""
    containers.remove(request.name)
    containers.create(request)
    try:
        if files:
            containers.put_archive(request.name, "/", iter([_archive(files)]))
        containers.start(request.name)
        containers.wait(request.name, _SECONDS)
        output = b"".join(containers.output(request.name)).decode(errors="replace")
    finally:
        containers.remove(request.name)
    log.debug("%s", output)
    return re.findall(rf"(?m)^{word} (\w+)$", output)


def _archive(files: Mapping[str, str]) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for path, text in files.items():
            member, content = tarfile.TarInfo(path.lstrip("/")), text.encode(errors="surrogateescape")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        end = stream.tell() + 2 * tarfile.BLOCKSIZE
    return stream.getvalue()[:end]  # Podman now and then fails on the padding after the end mark.
