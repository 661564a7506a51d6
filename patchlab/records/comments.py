"""What the user has noted while reviewing a lab. `documents/stored-formats.md` describes it."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from patchlab.records.storage import read_record, write_record

FORMAT = 1


class Comment(Struct, frozen=True):
    path: str  # In the workspace.
    side: Literal["old", "new"]
    line: int
    code: str  # What that line held. The tool may since have moved it.
    text: str

    @property
    def place(self) -> tuple[str, int, str, str]:
        return self.path, self.line, self.side, self.code


class ReviewNotes(Struct):
    comments: list[Comment] = []
    seen: list[int] = []  # The two latest revisions that the user has looked at.


def load(lab_folder: Path) -> ReviewNotes:
    try:
        return read_record(lab_folder / "review.json", ReviewNotes, FORMAT)
    except FileNotFoundError:
        return ReviewNotes()


def save(lab_folder: Path, notes: ReviewNotes) -> None:
    write_record(lab_folder / "review.json", notes, FORMAT)
