"""A tool's records of an attempt. They stay in one archive, so their names are never used as host paths."""

import io
import tarfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from patchlab.sandbox.artifacts import save_artifacts
from patchlab.sandbox.sandbox import Sandbox

_MAX_BYTES = 8 * 2**20
_MAX_FILES = 1000


def collect(sandbox: Sandbox, parent: Path) -> dict[str, bytes]:
    folder = parent / "artifacts"
    save_artifacts(sandbox, folder, _MAX_BYTES // max(1, len(sandbox.record.artifacts)))
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    if len(paths) > _MAX_FILES:
        sandbox.store.context.warn(
            "artifacts_cut", f"The tool left {len(paths)} files of records, and only the first {_MAX_FILES} are kept."
        )
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths[:_MAX_FILES]}


def pack(files: Mapping[str, bytes], redact: Callable[[str], str]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in files.items():
            redacted = redact(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            member = tarfile.TarInfo(redact(name))
            member.size, member.mtime = len(redacted), int(time.time())
            archive.addfile(member, io.BytesIO(redacted))
    return packed.getvalue()
