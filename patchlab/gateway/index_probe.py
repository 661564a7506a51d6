"""Learning where an image's package managers download from, by watching them do it.

They run with none of a project's files, and before any of its install scripts has touched the image.
"""

import io
import logging
import re
import tarfile
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from msgspec import Struct

from patchlab.context import Context
from patchlab.engine.container_request import ContainerRequest
from patchlab.gateway.gateway import Gateway, ensure_gateway_image, remove_gateway
from patchlab.gateway.indexes import Indexes
from patchlab.gateway.policy import open_policy, with_indexes
from patchlab.gateway.sandbox_mounts import behind_gateway
from patchlab.images.cache import image_lock
from patchlab.images.recipe import scripts
from patchlab.records.storage import cache_key, read_cached, write_record
from patchlab.settings.hosts import ANY_HOST, Origin

log = logging.getLogger(__name__)

_FORMAT = 1
_SCRIPT = "/patchlab/managers.sh"
_TIMEOUT = 90
_FIRST_PAUSE, _LONGEST_PAUSE = 60, 24 * 3600


class _Record(Struct):
    failed: list[str]  # The managers that have not yet downloaded anything.
    origins: list[Origin] = []
    tries: int = 0
    tried: float = 0

    @property
    def due(self) -> bool:
        """Whether to retry. The pause doubles, so that an unreachable index seldom delays a start."""
        pause = min(_FIRST_PAUSE << min(self.tries - 1, 20), _LONGEST_PAUSE) if self.tries else 0
        return bool(self.failed) and not 0 <= time.time() - self.tried < pause


@dataclass(frozen=True)
class IndexProbe:
    request: ContainerRequest  # Its name, owner, image, user and limits.
    home: str
    own: Indexes
    denied: Sequence[str]
    also: Collection[str]  # Managers that the image lacks, and can fetch.
    from_project: bool  # If a project's recipe made the image, its indexes may not be on this machine.


def learn_indexes(context: Context, probe: IndexProbe, *, afresh: bool) -> list[Origin]:
    script = scripts("managers.sh")["managers.sh"].decode()
    inputs = (probe.request.image, script, probe.own.settings, probe.denied, sorted(probe.also))
    key = "indexes-" + cache_key(repr((*inputs, probe.from_project)))
    path = context.state_subfolder("cache") / f"{key}.json"
    if not afresh and (record := read_cached(path, _Record, _FORMAT)) and not record.due:
        return record.origins
    with image_lock(context, key, "finding the package indexes"):
        if afresh or not (record := read_cached(path, _Record, _FORMAT)):
            present = _run_script(
                context, replace(probe.request, command=["sh", "-c", script, "sh", "present"]), {}, "has"
            )
            record = _Record(sorted({*present, *probe.also}))
        if record.due:
            _probe(context, probe, script, record)
        write_record(path, record, _FORMAT)
    return record.origins


def _probe(context: Context, probe: IndexProbe, script: str, record: _Record) -> None:
    context.info("finding_indexes", f"Finding the package indexes of {', '.join(record.failed)}")
    request = replace(probe.request, command=["sh", _SCRIPT, "ask", *record.failed], environment=probe.own.variables)
    files = {_SCRIPT: script} | {f"{probe.home}/{path}": text for path, text in probe.own.files.items()}
    private = [] if probe.from_project else [ANY_HOST]
    policy = with_indexes(replace(open_policy(context), private=private, denied=probe.denied), probe.own)
    engine, image = context.engine, ensure_gateway_image(context, rebuild=False)
    engine.containers.remove(request.name)  # A killed command may have left these.
    remove_gateway(engine, request.name)
    try:
        with Gateway.opening(engine, request, image, policy) as gateway:
            request = behind_gateway(engine, request, policy)
        done = _run_script(context, request, files, "done")
        asked = [origin for origin in gateway.servers_asked_for() if not origin.is_this_machine]
    finally:
        remove_gateway(engine, request.name)
    record.origins = sorted({*record.origins, *asked}, key=str)
    record.failed = [manager for manager in record.failed if manager not in done]
    record.tries, record.tried = record.tries + 1, time.time()
    if record.failed:
        context.info(
            "indexes_unreachable",
            f"No download succeeded with {', '.join(record.failed)} in a trial of its index, so the allowlist may lack "
            "some hosts for adding packages. A later session tries again.",
        )


def _run_script(context: Context, request: ContainerRequest, files: Mapping[str, str], prefix: str) -> list[str]:
    """Returns the managers that the script prints after `prefix`."""
    containers = context.engine.containers
    with containers.temporary(request):
        if files:
            containers.put_archive(request.name, "/", iter([_archive(files)]))
        containers.start(request.name)
        containers.wait(request.name, _TIMEOUT, cancellable=True)
        output = b"".join(containers.output(request.name)).decode(errors="replace")
    log.debug("%s", output)
    return re.findall(rf"(?m)^{prefix} (\w+)$", output)


def _archive(files: Mapping[str, str]) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for path, text in files.items():
            member, content = tarfile.TarInfo(path.lstrip("/")), text.encode(errors="surrogateescape")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        end = stream.tell() + 2 * tarfile.BLOCKSIZE
    return stream.getvalue()[:end]  # Podman now and then fails on the padding after the end mark.
