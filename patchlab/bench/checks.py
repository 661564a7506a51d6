"""Running a task's tests on a tree, in a fresh sandbox with no network."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from patchlab.bench.environments import ScratchStore, variables_of
from patchlab.bench.task import Task
from patchlab.evidence.classes import Attempt
from patchlab.evidence.replies import Reply
from patchlab.evidence.report import Diagnosis
from patchlab.planning.specs import base_spec, spec_for_tests
from patchlab.verify.diagnoses import of_reply
from patchlab.verify.sandboxes import TestSandbox
from patchlab.workspace.workspace_input import WorkspaceInput

RERUNS = 2


@dataclass
class Round:
    """One run of each of the commands."""

    attempts: list[Attempt] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    faults: list[Diagnosis | None] = field(default_factory=list)
    seconds: float = 0
    output: str = ""


@dataclass
class Checker:
    task: Task
    sandbox: TestSandbox
    timeout: float
    rounds: list[Round] = field(default_factory=list)

    def run(self, watch: Collection[str] = (), leave_out: Mapping[int, Collection[str]] = {}) -> Round:
        """`watch` names functions, and `leave_out` the tests of each command."""
        done = Round()
        for number, command in enumerate(self.task.commands):
            afresh = bool(self.rounds) and not number
            reply = self.sandbox.run(number, afresh=afresh, watch=watch, leave_out=leave_out.get(number, ()))
            fault = of_reply(reply, command, "after", self.timeout)
            done.attempts.append(Attempt(None if fault else reply.exit_code, reply.results))
            done.replies.append(reply)
            done.faults.append(fault)
            done.seconds += reply.seconds
            done.output += f"$ {command.text}\n{reply.output}\n"
        self.rounds.append(done)
        return done


@contextmanager
def open_checker(scratch: ScratchStore, task: Task, name: str, tree: str, timeout: float) -> Iterator[Checker]:
    plan = scratch.environments.plan(task)
    setup = scratch.environments.prepare(scratch, task, plan).setup
    spec = base_spec(plan, WorkspaceInput(tree), setup, f"patchlab-bench-{scratch.id}-{name}", scratch.owner)
    spec = spec_for_tests(spec, plan, setup.variables | variables_of(plan))
    sandbox = TestSandbox(scratch.store, spec, task.commands, timeout, RERUNS)
    try:
        sandbox.open()
        yield Checker(task, sandbox, timeout)
    finally:
        sandbox.close()


def test_name(task: Task, command: int, name: str) -> str:
    return name if len(task.commands) == 1 else f"[{command + 1}] {name}"
