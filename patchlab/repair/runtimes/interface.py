"""What a runtime is given, and what it gives back. A runtime changes no file."""

import importlib
import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, field

from patchlab.repair.budget import Budget
from patchlab.repair.context import Excerpt
from patchlab.repair.evidence import Evidence
from patchlab.repair.gate import Edit
from patchlab.repair.job import Job, RuntimeName
from patchlab.repair.policy import Command
from patchlab.repair.retrieval.query import Query
from patchlab.repair.validation import Run
from patchlab.repair.workspace import Workspace


@dataclass(frozen=True)
class Proposal:
    edits: tuple[Edit, ...]
    reason: str
    seconds: float = math.inf  # How long its tests are worth waiting for.


@dataclass(frozen=True)
class Rejection:
    reason: str
    output: str


@dataclass(frozen=True)
class RepairTask:
    issue: str
    guidance: str  # A profile's text, the plan and the user's feedback.
    workspace: Workspace
    command: Command
    before: Run
    query: Query
    context: list[Excerpt]
    instructions: dict[str, str]
    budget: Budget
    evidence: Evidence
    rejections: list[Rejection] = field(default_factory=list)

    @property
    def job(self) -> Job:
        return self.budget.job


Proposals = Generator[Proposal, None, None]
# The next proposal is requested only after the last has failed and been added to `rejections`.
Runtime = Callable[[RepairTask], Proposals]

_MODULES: dict[RuntimeName, str] = {"search": "search.runtime", "agentless": "agentless", "deepagents": "deep"}


def runtime_named(name: RuntimeName) -> Runtime:
    """Loaded late, since the models' libraries take seconds to import."""
    runtime: Runtime = importlib.import_module(f"patchlab.repair.runtimes.{_MODULES[name]}").propose
    return runtime
