"""Running a task's tests on a tree, in a fresh sandbox with no network."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from patchlab.bench.task import Task
from patchlab.bench.workshop import Desk, Workshop, at, variables_of
from patchlab.evidence.classes import Attempt
from patchlab.evidence.report import Diagnosis
from patchlab.labs.outfit import describe_sandbox
from patchlab.verify.cases import Case
from patchlab.verify.diagnoses import of_reply
from patchlab.verify.rigs import Rig
from patchlab.verify.terms import Patch, Terms

RERUNS = 2


@dataclass
class Round:
    """One run of each of the commands."""

    attempts: list[Attempt] = field(default_factory=list)
    faults: list[Diagnosis | None] = field(default_factory=list)
    seconds: float = 0
    output: str = ""


@dataclass
class Checker:
    task: Task
    rig: Rig
    timeout: float
    rounds: list[Round] = field(default_factory=list)

    def run(self) -> Round:
        done = Round()
        for number, command in enumerate(self.task.commands):
            reply = self.rig.run(number, afresh=bool(self.rounds) and not number)
            fault = of_reply(reply, command, "after", self.timeout)
            done.attempts.append(Attempt(None if fault else reply.exit_code, reply.results))
            done.faults.append(fault)
            done.seconds += reply.seconds
            done.output += f"$ {command.text}\n{reply.output}\n"
        self.rounds.append(done)
        return done


@contextmanager
def checking(workshop: Workshop, desk: Desk, task: Task, name: str, tree: str, timeout: float) -> Iterator[Checker]:
    plan = workshop.plan(task)
    environment = workshop.prepare(desk, task, plan).environment
    variables = variables_of(plan)
    terms, patch = Terms(timeout=timeout, reruns=RERUNS), Patch(task.title, task.base, tree)
    pattern = describe_sandbox(desk.store, plan, at(tree), environment, f"patchlab-bench-{desk.id}")
    rig = Rig(Case(desk.id, terms, patch, desk.store, plan, [], variables), environment, pattern, name, tree)
    try:
        rig.open(task.commands)
        yield Checker(task, rig, timeout)
    finally:
        rig.close()


def test_name(task: Task, command: int, name: str) -> str:
    return name if len(task.commands) == 1 else f"[{command + 1}] {name}"
