"""Writing a lab's files into a host's working tree. Every step can be repeated after a kill."""

import hashlib
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from patchlab.errors import PatchlabError, name_some
from patchlab.workspace.file_index import files_among
from patchlab.workspace.paths import ancestors, join
from patchlab.workspace.store import EXECUTABLE, FILE, LINK, Change, Entry, Store, blob_id

_PARTIAL = ".patchlab-partial"


def obstacles(root: Path, changes: Sequence[Change]) -> list[str]:
    """Changed paths that cannot be written without destroying something else, such as an ignored file."""
    known = {change.path for change in changes}
    blocked = []
    for path in (change.path for change in changes if change.new):
        above = files_among(root, list(ancestors(path)))
        inside = () if above else _files_under(root, path)
        if not known.issuperset(above) or any(one not in known for one in inside):
            blocked.append(path)
    return blocked


def _files_under(root: Path, folder: str) -> Iterable[str]:
    if (root / folder).is_dir() and not (root / folder).is_symlink():
        for entry in (root / folder).iterdir():
            if entry.is_dir() and not entry.is_symlink():
                yield from _files_under(root, f"{folder}/{entry.name}")
            elif entry.name != _PARTIAL:
                yield f"{folder}/{entry.name}"


def unwritten(root: Path, changes: Sequence[Change]) -> list[Change]:
    """The changes still to be written. Raises if a file matches neither the old nor the new version."""
    found = _on_disk(root, changes)
    edited = [c.path for c in changes if not any(_same(found.get(c.path), e) for e in (c.old, c.new))]
    remaining = [change for change in changes if found.get(change.path) != change.new]
    if in_the_way := [*edited, *obstacles(root, remaining)]:
        raise PatchlabError(
            "files_changed",
            f"These files in {root} have changed meanwhile, and would be overwritten: {name_some(in_the_way)}.",
            "Move your changes to them out of the way, and try again.",
        )
    return remaining


def undone(root: Path, changes: Sequence[Change]) -> set[str]:
    """The paths that are as they were before their change."""
    found = _on_disk(root, changes)
    return {change.path for change in changes if change.old != change.new and found.get(change.path) == change.old}


def write_files(store: Store, root: Path, changes: Sequence[Change]) -> None:
    """Write the changes that are not yet written, and clean up after any earlier attempt."""
    remaining = unwritten(root, changes)
    for leftover in files_among(root, {join(change.path.rpartition("/")[0], _PARTIAL) for change in changes}):
        (root / leftover).unlink()
    for name in (change.path for change in remaining if not change.new):
        (root / name).unlink(missing_ok=True)
    for name in (change.path for change in changes if not change.new):
        with suppress(OSError):  # The first folder that is not empty.
            for folder in ancestors(name):
                (root / folder).rmdir()
    written = [(root / change.path, change.new) for change in remaining if change.new]
    for (path, entry), pieces in zip(written, store.contents([entry.oid for _, entry in written]), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(_PARTIAL)
        try:
            _write(partial, path, entry.mode, pieces)
            if path.is_dir() and not path.is_symlink():
                for folder, _, _ in os.walk(path, topdown=False):
                    Path(folder).rmdir()
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _write(partial: Path, path: Path, mode: str, pieces: Iterable[bytes]) -> None:
    if mode == LINK:
        partial.symlink_to(os.fsdecode(b"".join(pieces)))
        return
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if mode == EXECUTABLE else 0o666)
    with open(descriptor, "wb") as file:
        if path.is_file() and not path.is_symlink():  # A private file stays private.
            plain = stat.S_IMODE(path.stat().st_mode) & 0o666
            os.fchmod(descriptor, plain | (plain & 0o444) >> 2 if mode == EXECUTABLE else plain)
        file.writelines(pieces)


def _same(found: Entry | None, expected: Entry | None) -> bool:
    """Modes are ignored, since some file systems do not keep them."""
    return (found and found.oid) == (expected and expected.oid)


def _on_disk(root: Path, changes: Sequence[Change]) -> dict[str, Entry]:
    is_long = any(len(entry.oid) == 64 for change in changes for entry in (change.old, change.new) if entry)
    present = files_among(root, [change.path for change in changes])
    return {path: _entry_of(root / path, "sha256" if is_long else "sha1") for path in present}


def _entry_of(path: Path, hashing: str) -> Entry:
    status = path.lstat()
    if stat.S_ISLNK(status.st_mode):
        return Entry(LINK, blob_id(os.readlink(os.fsencode(path)), hashing))
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(hashing, b"blob %d\0" % status.st_size))
    return Entry(EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE, digest.hexdigest())
