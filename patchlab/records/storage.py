"""Versioned JSON records, written whole or not at all. Some imports are late, to keep `list` quick."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from patchlab.errors import PatchlabError

Record = TypeVar("Record")

# Changes a record's fields, in place, from one format into the next.
# A format that only lacks fields which have defaults needs none.
Migration = Callable[[dict[str, Any]], None]


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete and on disk."""
    import tempfile

    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def write_record(path: Path, record: object, version: int) -> None:
    # The standard library's JSON carries file names that are not UTF-8; msgspec's refuses them.
    pieces = json.JSONEncoder(indent=1).iterencode({"format": version, **msgspec.to_builtins(record)})
    with replacing(path) as file:
        file.writelines(map(str.encode, pieces))


def read_record(path: Path, kind: type[Record], version: int, migrations: Mapping[int, Migration] = {}) -> Record:
    """`migrations` are keyed by the format that each reads. The file changes only when it is next saved."""
    try:
        fields = json.loads(path.read_bytes())
        if fields["format"] > version:
            raise PatchlabError(
                "newer_format",
                f"{path} has format {fields['format']}, and this Patchlab reads up to format {version}.",
                "Upgrade Patchlab.",
            )
        for older in sorted(one for one in migrations if one >= fields["format"]):
            migrations[older](fields)
        return msgspec.convert(fields, kind)
    except (ValueError, LookupError, TypeError, AttributeError, msgspec.ValidationError) as error:
        raise PatchlabError(
            "damaged_record", f"{path} is damaged: {error}.", "Restore the file from a backup, or delete it."
        ) from error


def read_cached(path: Path, kind: type[Record], version: int) -> Record | None:
    """None if the record is missing or unreadable."""
    with suppress(FileNotFoundError, PatchlabError):
        return read_record(path, kind, version)
    return None


def cache_key(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.encode()).hexdigest()[:16]
