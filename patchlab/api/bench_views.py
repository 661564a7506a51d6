"""What the benchmarks' calls return. Each has the fields of the command's JSON."""

from typing import ClassVar

from patchlab.api.views import View
from patchlab.bench.reports import Report
from patchlab.bench.revalidation import TaskValidity
from patchlab.bench.scores import AttemptSummary
from patchlab.bench.scores import Score as Score
from patchlab.bench.suite import Gate
from patchlab.bench.suite import Unreproduced as Unreproduced
from patchlab.bench.task import GateName, Task


class Skipped(View, frozen=True):
    task: str
    reason: str


class RejectedCommit(View, frozen=True):
    commit: str
    title: str
    reason: str


class Added(View, frozen=True):
    task: str
    title: str
    issue: str
    reproduced: bool
    gate: GateName  # The last that it reached.
    reason: str  # Empty if it was reproduced.
    gates: list[Gate]


class Mined(View, frozen=True):
    candidates: int
    new: int
    valid: int
    tasks: list[str]
    rejected: list[RejectedCommit]
    faults: int  # Commits that could not be tried, and are tried again the next time.


class TaskSummary(View, frozen=True):
    id: str
    title: str
    commit: str
    date: str
    fail_to_pass: int
    pass_to_pass: int
    flaky: int
    open_issue: bool


class TaskDetails(Task, frozen=True, kw_only=True):
    NOT_IN_JSON: ClassVar[tuple[str, ...]] = ("hidden_tests", "oracle")
    prompt: str
    path: str
    gates: list[Gate]  # Only an issue has any.
    hidden_tests: bytes
    oracle: bytes


class TaskContext(View, frozen=True):
    task: str
    prompt: str
    workspace: str | None


class Validated(View, frozen=True):
    total: int
    valid: int
    results: list[TaskValidity]


class BenchRun(View, frozen=True):
    NOT_IN_JSON = ("score",)
    run: str
    name: str
    total: int
    solved: int
    faults: int  # Attempts that could not be judged.
    folder: str
    report: str
    results: list[AttemptSummary]
    skipped: list[Skipped]
    score: Score


class Difference(View, frozen=True):
    task: str
    attempt: int
    before: str
    now: str


class Replayed(View, frozen=True):
    run: str
    replay_of: str
    total: int
    differences: list[Difference]
    skipped: list[Skipped]


class Comparison(Report, kw_only=True):
    report: str  # The HTML page.


class Exported(View, frozen=True):
    out: str
    exported: list[str]
    skipped: list[Skipped]


class Imported(View, frozen=True):
    imported: list[str]
    present: list[str]
    skipped: list[Skipped]
