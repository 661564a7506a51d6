"""The list that numbers a lab's revisions. It is apart from the lab's record, so that `list` never reads it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from patchlab.records.lab import now
from patchlab.records.storage import read_record, write_record

FORMAT = 1

Kind = Literal["start", "commit", "checkpoint", "session", "rewind"]


class Files(Struct, frozen=True):
    """A repository's working-tree bytes at a checkpoint, and the `result` and `raw` that were recorded by then."""

    result: str
    raw: str
    edited: str


class Entry(Struct, omit_defaults=True):
    """Only a checkpoint holds trees. The others point into the lab's record."""

    kind: Kind
    session: int  # For a checkpoint, the session that would have recorded its files.
    created: str = field(default_factory=now)
    origin: str | None = None  # A commit's key in the session's `subjects`.
    subject: str = ""
    files: dict[str, Files] = {}  # By root, where there was unrecorded work.
    merges: int = 0  # How many merges of the hosts' changes came before a checkpoint.
    automatic: bool = False
    size: int = 0  # The bytes that automatic checkpoints added to the store while it was the latest.


class _Revisions(Struct):
    entries: list[Entry]


def load(lab_folder: Path) -> list[Entry]:
    """A revision's number is its place in the list."""
    try:
        return read_record(_path(lab_folder), _Revisions, FORMAT).entries
    except FileNotFoundError:
        return []


def save(lab_folder: Path, entries: list[Entry]) -> None:
    _path(lab_folder).parent.mkdir(exist_ok=True)
    write_record(_path(lab_folder), _Revisions(entries), FORMAT)


def relocate(lab_folder: Path, roots: Mapping[str, str]) -> None:
    """The old roots stay too, since the lab's record has them until it is saved."""
    if entries := load(lab_folder):
        for entry in entries:
            entry.files = entry.files | {roots[root]: one for root, one in entry.files.items() if root in roots}
        save(lab_folder, entries)


def _path(lab_folder: Path) -> Path:
    return lab_folder / "sessions" / "revisions.json"  # A fork copies that folder.
