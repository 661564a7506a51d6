"""The record of a run, and its place in the queue. `documents/stored-formats.md` describes both."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.records.fallbacks import Fallback
from patchlab.records.lab import Limits, Role, lab_folder, now
from patchlab.records.storage import read_record, write_record

FORMAT = 2

State = Literal[
    "queued", "planning", "executing", "reviewing", "publishing", "succeeded", "rejected", "failed", "cancelled"
]
Text = Annotated[str, Meta(pattern=r"\S")]


class PlannerResult(Struct, frozen=True):
    """The planner's result."""

    summary: Text
    steps: Annotated[list[Text], Meta(min_length=1)]


class ExecutorResult(Struct, frozen=True):
    """The executor's result."""

    status: Literal["done", "blocked"]
    summary: Text


class ReviewerResult(Struct, frozen=True):
    """The reviewer's result."""

    decision: Literal["accept", "reject"]
    reasons: list[Text] = []
    removed_on_purpose: list[Text] = []  # Ids or globs of the removed tests that the task has outdated.

    def __post_init__(self) -> None:
        if self.decision == "reject" and not self.reasons:
            raise ValueError("A rejection needs `reasons`")


class RoleTool(Struct, frozen=True):
    tool: str
    arguments: tuple[str, ...]
    hosts: tuple[str, ...] = ()  # Those that it may reach, and the role's first tool may not.


class RoleOptions(Struct, frozen=True):
    """The tool that has a role, and its options."""

    tool: str
    arguments: tuple[str, ...]
    prompt: str
    timeout: float
    token_budget: int | None
    fallbacks: tuple[RoleTool, ...] = ()


class RunEvidence(Struct, frozen=True):
    """What `verify` made of an attempt."""

    id: str
    verdict: str
    reason: str
    mended: int  # How many of the project's own tests went from failing to passing.
    lines: int  # How many the work adds or removes.
    objections: list[str]  # What no reviewer may accept.
    removed: list[str] = []  # Tests that do not pass with the work, and that it removes. A reviewer must name each.


class Attempt(Struct):
    account: ExecutorResult | None = None
    evidence: RunEvidence | None = None
    review: ReviewerResult | None = None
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


class StateChange(Struct, frozen=True):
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
    parts: dict[Role, RoleOptions]
    retries: int
    tests: tuple[str, ...]
    limits: Limits
    projects: list[tuple[str, bytes | None]]  # Each folder, with its .patchlab.json as it was when this was queued.
    consents: list[str]  # The digests of the files that the user let it use.
    marks: dict[str, str]  # For each variable that its tools get, enough of a hash to notice a change.
    race: list[str] = []  # The ids of all the runs that were given this task together.
    history: list[StateChange] = field(default_factory=lambda: [StateChange("queued")])
    session: int | None = None  # The one that the present stage began with.
    tag: str = ""  # Marks that session's printed result. It is new, so no earlier session can forge a result.
    restarts: int = 0
    plan: PlannerResult | None = None
    attempts: list[Attempt] = []
    failure: Failure | None = None
    fallbacks: list[Fallback] = []

    def tools_left(self, role: Role) -> list[RoleTool]:
        """The tool that has the role now, and then those that could take over."""
        part = self.parts[role]
        return [RoleTool(part.tool, part.arguments), *part.fallbacks][sum(one.role == role for one in self.fallbacks) :]

    @property
    def tools(self) -> set[str]:
        """All that it may use."""
        return {tool for part in self.parts.values() for tool in (part.tool, *(one.tool for one in part.fallbacks))}

    @property
    def state(self) -> State:
        return self.history[-1].state

    @property
    def is_over(self) -> bool:
        return self.state in ("succeeded", "rejected", "failed", "cancelled")

    @property
    def evidence(self) -> RunEvidence | None:
        """The evidence for the latest attempt."""
        return self.attempts[-1].evidence if self.attempts else None


def log_file(context: Context, lab_id: str) -> Path:
    return lab_folder(context.state, lab_id) / "run.log"


def cancel_file(context: Context, lab_id: str) -> Path:
    """Creating this file cancels the run. Only the worker writes the record itself."""
    return lab_folder(context.state, lab_id) / "cancel"


def save(context: Context, run: Run) -> None:
    write_record(lab_folder(context.state, run.id) / "run.json", run, FORMAT)


def change_state(context: Context, run: Run, state: State) -> None:
    run.history.append(StateChange(state))
    run.session = None
    save(context, run)


def find(context: Context, lab_id: str) -> Run | None:
    try:
        return read_record(lab_folder(context.state, lab_id) / "run.json", Run, FORMAT)
    except FileNotFoundError:
        return None


def load(context: Context, lab_id: str) -> Run:
    if not (run := find(context, lab_id)):
        raise PatchlabError("not_a_run", f"Lab {lab_id} is not a run.", "`patchlab runs` lists the runs.")
    return run


def state_of(context: Context, lab_id: str) -> str | None:
    """None for a lab that is no run. A record that cannot be read must not break a listing."""
    try:
        run = find(context, lab_id)
    except PatchlabError:
        return "unreadable"
    return run.state if run else None


def tickets(context: Context) -> dict[str, Path]:
    """The unfinished runs, in queue order. A ticket is an empty file, named NUMBER-ID."""
    return {path.name[-8:]: path for path in sorted(context.state.glob("queue/[0-9]*-????????"))}


def require_finished(context: Context, lab_id: str) -> None:
    if lab_id in tickets(context):
        raise PatchlabError(
            "lab_busy",
            f"Lab {lab_id} is a run that is {state_of(context, lab_id)}.",
            f"`patchlab runs {lab_id} --wait` waits for it, and `patchlab cancel {lab_id}` ends it.",
        )
