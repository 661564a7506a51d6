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

from patchlab.context import Context
from patchlab.engine.container_request import ContainerRequest
from patchlab.errors import PatchlabError
from patchlab.gateway.gateway import Gateway, ensure_gateway_image, remove_gateway
from patchlab.gateway.indexes import Indexes
from patchlab.gateway.policy import Policy, open_policy, with_indexes
from patchlab.gateway.sandbox_mounts import behind_gateway
from patchlab.images.cache import image_lock
from patchlab.images.recipe import scripts
from patchlab.records.storage import read_record, write_record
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
class IndexProbe:
    request: ContainerRequest  # Its name, owner, image, user and limits.
    home: str
    own: Indexes
    denied: Sequence[str]
    also: Collection[str]  # Managers that the image lacks, and can fetch.
    from_project: bool  # Whether a project's recipe made the image, which then may not name this machine.


def learn_indexes(context: Context, probe: IndexProbe, *, afresh: bool) -> list[Origin]:
    script = scripts("managers.sh")["managers.sh"].decode()
    inputs = (probe.request.image, script, probe.own.settings, probe.denied, sorted(probe.also))
    key = "indexes-" + hashlib.sha256(repr((*inputs, probe.from_project)).encode()).hexdigest()[:16]
    path = context.state_subfolder("cache") / f"{key}.json"
    if not afresh and (record := _load(path)) and not record.due:
        return record.origins
    with image_lock(context, key, "finding the package indexes"):
        if afresh or not (record := _load(path)):
            present = _run(context, replace(probe.request, command=["sh", "-c", script, "sh", "present"]), {}, "has")
            record = _Record(sorted({*present, *probe.also}))
        if record.due:
            _ask(context, probe, script, record)
        write_record(path, record, _FORMAT)
    return record.origins


def _load(path: Path) -> _Record | None:
    with suppress(FileNotFoundError, PatchlabError):
        return read_record(path, _Record, _FORMAT)
    return None


def _ask(context: Context, probe: IndexProbe, script: str, record: _Record) -> None:
    context.info("finding_indexes", f"Finding the package indexes of {', '.join(record.failed)}")
    request = replace(probe.request, command=["sh", _SCRIPT, "ask", *record.failed], environment=probe.own.variables)
    files = {_SCRIPT: script} | {f"{probe.home}/{path}": text for path, text in probe.own.files.items()}
    engine, policy, image = context.engine, _policy(context, probe), ensure_gateway_image(context, rebuild=False)
    engine.containers.remove(request.name)  # A killed command may have left these.
    remove_gateway(engine, request.name)
    try:
        gateway = Gateway.create(engine, request, image, policy)
        with gateway.starting():
            request = behind_gateway(engine, request, policy)
        done = _run(context, request, files, "done")
        asked = [origin for origin in gateway.servers_asked_for() if not origin.is_this_machine]
    finally:
        remove_gateway(engine, request.name)
    record.origins = sorted({*record.origins, *asked}, key=str)
    record.failed = [manager for manager in record.failed if manager not in done]
    record.tries, record.tried = record.tries + 1, time.time()
    if record.failed:
        context.info(
            "indexes_unreachable",
            f"No download succeeded with {', '.join(record.failed)}. A later session tries again.",
        )


def _policy(context: Context, probe: IndexProbe) -> Policy:
    private = [] if probe.from_project else [ANY_HOST]
    return with_indexes(replace(open_policy(context), private=private, denied=probe.denied), probe.own)


def _run(context: Context, request: ContainerRequest, files: Mapping[str, str], word: str) -> list[str]:
    """The managers that the script names after the word."""
    containers = context.engine.containers
    with containers.temporary(request):
        if files:
            containers.put_archive(request.name, "/", iter([_archive(files)]))
        containers.start(request.name)
        containers.wait(request.name, _SECONDS, cancellable=True)
        output = b"".join(containers.output(request.name)).decode(errors="replace")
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
