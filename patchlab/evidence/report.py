"""The record of one verification. `documents/stored-formats.md` describes it; a change here is a change of format."""

from collections import Counter
from typing import Literal

from msgspec import Struct, field

from patchlab.records.fallbacks import Fallback
from patchlab.records.lab import now

FORMAT = 2

Verdict = Literal["verified", "tests_changed", "unproven", "regression", "tampered", "out_of_scope", "inconclusive"]
Class = Literal["regression", "updated", "fail_to_pass", "still_failing", "flaky", "not_runnable", "preserved"]
# What all the runs on one side said of a test. `unknown`: one of them was cut short.
# Without the patch, a test that passes at first and then never again in its sandbox may count as `passed`.
SideOutcome = Literal["passed", "failed", "skipped", "missing", "mixed", "unknown"]
# Whose version of the tests ran.
Origin = Literal["original", "patch", "verifier"]
Role = Literal["code", "test", "runner", "both"]  # Both: Rust keeps tests in the file of their code.
Side = Literal["before", "after"]
# Rewritten: the test's new version fails without the patch and passes with it.
# Repaired: it failed on both sides and now passes on both, or only the runner has changed to make it pass.
ChangeKind = Literal["rewritten", "removed", "repaired", "unchecked"]
Kind = Literal[
    "missing_tool",
    "failed_dependencies",
    "changed_dependencies",
    "timeout",
    "out_of_memory",
    "no_tests",
    "patch_does_not_apply",
    "invalid_agent_output",
    "unreadable_results",
]
TITLES: dict[Class, str] = {
    "regression": "Regression",
    "updated": "Updated",
    "fail_to_pass": "Fail to pass",
    "still_failing": "Still failing",
    "flaky": "Flaky",
    "not_runnable": "Not runnable",
    "preserved": "Preserved",
}


class Test(Struct, frozen=True, gc=False):
    id: str
    before: SideOutcome
    after: SideOutcome
    class_: Class = field(name="class")
    origin: Origin = "original"
    command: int = 0  # An index into the report's `commands`.
    message: str = ""


class ChangedTest(Struct, frozen=True):
    """An original test that does not pass with the patch, and that the patch changes. Only the user can excuse it."""

    id: str
    command: int
    kind: ChangeKind
    new_id: str | None = None  # If it was moved or renamed.
    old: str = ""  # The test's text, or the changed lines near it if that is unchanged or not found.
    new: str = ""
    accepted: bool = False


class Diagnosis(Struct, frozen=True):
    kind: Kind
    message: str
    next_step: str


class Command(Struct, frozen=True):
    text: str
    folder: str = ""  # In the workspace.


class Run(Struct, frozen=True):
    command: int
    origin: Origin
    side: Side
    attempt: int
    tree: str
    started: str
    seconds: float
    exit_code: int | None
    tests: int | None  # How many it reported. None: it wrote no results.
    output: str
    left_out: int = 0  # How many other tests did not run, since they passed earlier and the patch does not reach them.
    remembered: bool = False  # Whether they passed in an earlier verification, and not in this one.


class File(Struct, frozen=True):
    path: str
    status: str  # added, modified, deleted, or unseen if no sandbox would hold it
    role: Role
    in_scope: bool = True


class RepositoryTrees(Struct, frozen=True):
    """One repository's stored trees, without and with the patch."""

    root: str
    base: str
    result: str


class Summary(Struct, kw_only=True):
    id: str
    title: str
    created: str = field(default_factory=now)
    verdict: Verdict = "inconclusive"
    reason: str = ""
    lab: str | None = None
    sample: bool = False
    delegated: bool = False  # Whether a model chose the test commands. It could choose any verdict that way.
    repositories: list[RepositoryTrees] = []


class Report(Summary, kw_only=True):
    task: str = ""
    verifier: str | None = None  # The last that was asked.
    fallbacks: list[Fallback] = []
    replay_of: str | None = None
    network: str = "none"
    scope: list[str] = []
    images: dict[Side, str] = {}
    trees: dict[Side, str] = {}
    commands: list[Command] = []
    diagnoses: list[Diagnosis] = []
    weakened: list[str] = []  # How the patch's changes to tests or their runner hide something.
    changed_tests: list[ChangedTest] = []
    accept: list[str] = []  # What --accept was given.
    accepted: list[str] = []  # The ids of the changed tests that it matched.
    notes: list[str] = []
    files: list[File] = []
    runs: list[Run] = []
    tests: list[Test] = []
    diff: str = ""
    verifier_diff: str = ""

    @property
    def counts(self) -> Counter[Class]:
        return Counter(test.class_ for test in self.tests)

    @property
    def unaccepted(self) -> list[ChangedTest]:
        return [one for one in self.changed_tests if not one.accepted]

    @property
    def replay_command(self) -> str:
        """Empty for a patch that did not apply."""
        if self.sample:
            return "patchlab verify --sample"
        return f"patchlab verify --replay {self.id}" if self.trees else ""
