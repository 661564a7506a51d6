"""What a running lab's watcher has seen. With it, `list` need not look into the sandbox."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from patchlab.records.lab import Contact
from patchlab.records.storage import read_cached, write_record

FORMAT = 1
LOCK = "watching"  # In the lab's folder. The record is up to date only while this is held.

Activity = Literal["working", "waiting", "idle"]


class Look(Struct, frozen=True):
    tree: str  # The workspace, at the last automatic checkpoint.
    fetched: str  # The sandbox's `fetched` tree at that time. If that has changed since, it is the newer one.


class Observation(Struct, frozen=True, kw_only=True):
    container: str
    pid: int | None = None  # The sandbox's main process, if that is on this machine.
    signal_file: str | None = None  # Where the tool's hooks write, if that can be read on this machine.
    activity: Activity | None = None
    has_ended: bool = False  # Whether the tool has. The sandbox runs on until it has described the work.
    turns: int = 0  # How often the tool has stopped working.
    saved_turns: int = 0  # How many of those came before the last look.
    look: Look | None = None  # None if no automatic checkpoints are made.
    refused: list[Contact] = []
    gateway_log: tuple[str, int] | None = None  # A file of this machine's, and its size when `refused` was read.


def load(lab_folder: Path) -> Observation | None:
    return read_cached(lab_folder / "activity.json", Observation, FORMAT)


def save(lab_folder: Path, observation: Observation) -> None:
    write_record(lab_folder / "activity.json", observation, FORMAT)


def discard(lab_folder: Path) -> None:
    (lab_folder / "activity.json").unlink(missing_ok=True)
