"""The record of a run, and its place in the queue. `documents/stored-formats.md` describes both."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from patchlab.errors import PatchlabError, name_some
from patchlab.records.catalogue import lab_folder
from patchlab.records.folders import state_folder
from patchlab.records.lab import Limits, Role, now
from patchlab.records.storage import read_record, write_record

FORMAT = 2

State = Literal[
    "queued", "planning", "executing", "reviewing", "publishing", "succeeded", "rejected", "failed", "cancelled"
]
Text = Annotated[str, Meta(pattern=r"\S")]


class Outline(Struct, frozen=True):
    """The planner's result."""

    summary: Text
    steps: Annotated[list[Text], Meta(min_length=1)]


class Account(Struct, frozen=True):
    """The executor's result."""

    status: Literal["done", "blocked"]
    summary: Text


class Review(Struct, frozen=True):
    """The reviewer's result."""

    decision: Literal["accept", "reject"]
    reasons: list[Text] = []
    removed_on_purpose: list[Text] = []  # Ids or globs of the removed tests that the task has outdated.

    def __post_init__(self) -> None:
        if self.decision == "reject" and not self.reasons:
            raise ValueError("A rejection needs `reasons`")


class Part(Struct, frozen=True):
    """Who plays a role, and on what terms."""

    tool: str
    arguments: tuple[str, ...]
    prompt: str
    timeout: float
    token_budget: int | None


class Finding(Struct, frozen=True):
    """What `verify` made of an attempt."""

    id: str
    verdict: str
    reason: str
    mended: int  # How many of the project's own tests went from failing to passing.
    lines: int  # How many the work adds or removes.
    objections: list[str]  # What no reviewer may accept.
    removed: list[str] = []  # Tests that do not pass with the work, and that it removes. A reviewer must name each.


class Attempt(Struct):
    account: Account | None = None
    evidence: Finding | None = None
    review: Review | None = None
    work: list[str] = []  # Each repository's tree.
    repeats: int | None = None  # The number of the attempt that gave the same work, and whose judgement this shares.

    @property
    def complaints(self) -> list[str]:
        """Empty if it is accepted."""
        reasons = self.review.reasons if self.review and self.review.decision == "reject" else []
        if not self.evidence:
            return reasons
        named = self.review.removed_on_purpose if self.review else []
        removed = [
            name for name in self.evidence.removed if not any(one == name or fnmatchcase(name, one) for one in named)
        ]
        lost = [f"These do not pass with the work, and it removes them: {name_some(removed, 20)}."] * bool(removed)
        return [*self.evidence.objections, *lost, *reasons]


class Step(Struct, frozen=True):
    state: State
    started: str = field(default_factory=now)


class Failure(Struct, frozen=True):
    stage: State
    code: str
    cause: str
    hint: str


class Run(Struct, kw_only=True):
    id: str  # The lab's.
    task: str
    parts: dict[Role, Part]
    retries: int
    tests: tuple[str, ...]
    limits: Limits
    projects: list[tuple[str, bytes | None]]  # Each folder, with its .patchlab.json as it was when this was queued.
    consents: list[str]  # The digests of the files that the user let it use.
    marks: dict[str, str]  # For each variable that its tools get, enough of a hash to notice a change.
    race: list[str] = []  # The ids of all the runs that were given this task together.
    history: list[Step] = field(default_factory=lambda: [Step("queued")])
    session: int | None = None  # The one that the present stage began with.
    tag: str = ""  # What that session may print its result between. No earlier one can know it, and so plant one.
    restarts: int = 0
    plan: Outline | None = None
    attempts: list[Attempt] = []
    failure: Failure | None = None

    @property
    def state(self) -> State:
        return self.history[-1].state

    @property
    def is_over(self) -> bool:
        return self.state in ("succeeded", "rejected", "failed", "cancelled")

    @property
    def evidence(self) -> Finding | None:
        """Of the work as it stands."""
        return self.attempts[-1].evidence if self.attempts else None

    @property
    def title(self) -> str:
        return self.task.strip().splitlines()[0][:72]

    @property
    def log(self) -> Path:
        return lab_folder(self.id) / "run.log"

    @property
    def cancellation(self) -> Path:
        """A file that asks for the run's end. Only whoever holds the worker's lock writes the record itself."""
        return lab_folder(self.id) / "cancel"

    def save(self) -> None:
        write_record(lab_folder(self.id) / "run.json", self, FORMAT)

    def enter(self, state: State) -> None:
        self.history.append(Step(state))
        self.session = None
        self.save()


def find(lab_id: str) -> Run | None:
    try:
        return read_record(lab_folder(lab_id) / "run.json", Run, FORMAT)
    except FileNotFoundError:
        return None


def load(lab_id: str) -> Run:
    if not (run := find(lab_id)):
        raise PatchlabError("not_a_run", f"Lab {lab_id} is not a run.", "`patchlab runs` lists the runs.")
    return run


def state_of(lab_id: str) -> str | None:
    """None for a lab that is no run. A record that cannot be read must not break a listing."""
    try:
        run = find(lab_id)
    except PatchlabError:
        return "unreadable"
    return run.state if run else None


def tickets() -> dict[str, Path]:
    """The runs that are not over, first in first. A ticket is an empty file, named NUMBER-ID."""
    return {path.name[-8:]: path for path in sorted(state_folder().glob("queue/[0-9]*-????????"))}


def require_over(lab_id: str) -> None:
    if lab_id in tickets():
        raise PatchlabError(
            "lab_busy",
            f"Lab {lab_id} is a run that is {state_of(lab_id)}.",
            f"`patchlab runs {lab_id} --wait` waits for it, and `patchlab cancel {lab_id}` ends it.",
        )
