"""What a tool keeps of an attempt, such as its conversation. It travels as one archive, so no name in it is a path."""

import io
import logging
import tarfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from patchlab.labs.conversation import save_conversation
from patchlab.records.lab import Sandbox

log = logging.getLogger(__name__)

_MOST_BYTES = 8 * 2**20
_MOST_FILES = 1000


def collect(sandbox: Sandbox, scratch: Path) -> dict[str, bytes]:
    folder = scratch / "artifacts"
    save_conversation(sandbox, folder, _MOST_BYTES // max(1, len(sandbox.artifacts)))
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    if len(paths) > _MOST_FILES:
        log.warning("The tool left %d files of records, and only the first %d are kept.", len(paths), _MOST_FILES)
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths[:_MOST_FILES]}


def pack(files: Mapping[str, bytes], hide: Callable[[str], str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            hidden = hide(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            member = tarfile.TarInfo(hide(name))
            member.size, member.mtime = len(hidden), int(time.time())
            archive.addfile(member, io.BytesIO(hidden))
    return packed.getvalue()
