"""The result of one attempt at one task."""

from typing import Any, Literal

from msgspec import Struct

from patchlab.records.lab import now

FailureClass = Literal[
    "no_patch",
    "tests_failed",
    "regression",
    "no_results",
    "tests_timeout",
    "out_of_memory",
    "bad_patch",
    "agent_timeout",
    "agent_error",
    "environment",
    "harness",
    "invalid_task",
    "flaky",
]
Stage = Literal["reproduced", "patched", "validated"]
FAULTS = ("environment", "harness", "invalid_task", "flaky")  # Not the agent's doing, so never counted against it.
PATCH, AGENT_LOG, TEST_LOG, ARTIFACTS = "work.patch", "agent.log", "tests.log", "artifacts.tar.gz"


class Failed(Struct, frozen=True):
    id: str
    outcome: str
    to_mend: bool  # True for fail-to-pass, false for pass-to-pass.
    message: str


class Result(Struct, kw_only=True):
    """`result.json`."""

    task: str
    attempt: int
    solved: bool = False
    failure_class: FailureClass | None = None
    detail: str = ""
    exit_code: int | None = None  # The agent's.
    agent_seconds: float | None = None
    test_seconds: float = 0
    seconds: float = 0  # For the whole attempt.
    cost: float | None = None  # Dollars, as the tool reported them.
    tokens: int | None = None
    files: list[str] = []
    set_aside: list[str] = []  # Changed tests and runner files, which grading ignores.
    failed: list[Failed] = []
    flaky: list[str] = []
    image: str = ""  # The image that the tests ran in.
    machine: str = ""
    hashes: dict[str, str] = {}  # Of the files beside it.

    @property
    def stage(self) -> Stage | None:
        """How far it got. None if the task's failure could not be set up or shown."""
        if self.solved:
            return "validated"
        if self.failure_class == "invalid_task" or not self.image:
            return None
        return "patched" if self.files else "reproduced"


class Outcome(Struct):
    """What a worker sends back."""

    result: Result
    files: dict[str, bytes] = {}
    events: list[dict[str, Any]] = []


def event(name: str, **facts: object) -> dict[str, Any]:
    """A line of a run's trace."""
    return {"time": now(), "event": name, **facts}
