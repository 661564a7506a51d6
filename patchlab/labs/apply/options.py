"""What an apply is asked to do, and what it does to one repository."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from patchlab.records.lab import Transition
from patchlab.workspace.store import Change


@dataclass(frozen=True)
class ApplyOptions:
    session: int | None = None
    revision: int | None = None
    paths: Sequence[str] = ()
    hunks: frozenset[str] | None = None  # Their ids.
    squash: bool = False
    message: str | None = None
    branch: str | None = None
    no_commit: bool = False
    markers: bool = False
    verified: bool = False
    keep_markers: bool = False  # Whether the markers that the tool wrote belong in their files.


class PlannedCommit(NamedTuple):
    tree: str
    message: str
    author: tuple[str, str] | None = None  # None is the user.


@dataclass(frozen=True)
class RepositoryApply:
    root: str
    outcome: Literal["committed", "working_tree", "nothing", "conflict"]
    changes: list[Change] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    reason: str = ""  # Why nothing is committed, or why there is a conflict.
    steps: list[PlannedCommit] = field(default_factory=list)
    commits: list[str] = field(default_factory=list)
    tree: str | None = None  # What the repository would hold, uncommitted work included.
    transition: Transition | None = None  # Its `after.head` is filled in once the commits exist.
    exports: bool = False  # Whether its commits hold all of the lab's work, on a branch that is not the lab's.
    warnings: list[str] = field(default_factory=list)
