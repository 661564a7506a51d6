"""An agent's time in its sandbox, which holds the task's base, its prompt and nothing else of it."""

import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from patchlab.bench import artifacts
from patchlab.bench.agents import Brief
from patchlab.bench.task import Task
from patchlab.bench.workshop import Desk, Workshop, at, variables_of
from patchlab.detection.folder import Folder
from patchlab.engine import containers
from patchlab.errors import PatchlabError
from patchlab.gateway import lifecycle as gateways
from patchlab.labs.launch import prepare_sandbox
from patchlab.labs.passing import hand_back, passing_lab
from patchlab.labs.plan import PROMPT_BYTES, Order, Plan
from patchlab.sandbox import lifecycle
from patchlab.sandbox.login import login_volume
from patchlab.settings.project import FILE_NAME, NetworkWishes, parse_project
from patchlab.tools.credentials import login_doubts

_GRACE_SECONDS = 120  # The sandbox keeps the time. This is for an agent that has killed the timekeeper.
_LOG_BYTES = 2**20
_KILLED = 137


@dataclass(frozen=True)
class Shift:
    tree: str | None  # None if its changes are past the return limits.
    exit_code: int
    ending: str  # timeout, out_of_memory, cut_off (its gateway stopped), or empty.
    seconds: float
    output: str  # Its end.
    cost: float | None
    artifacts: dict[str, bytes]
    lacking: str  # The keys and variables that it was to have, and that this machine could not give it.


def work(workshop: Workshop, desk: Desk, task: Task, prompt: str, brief: Brief, attempt: int) -> Shift:
    plan = _plan(workshop, desk, task, prompt, brief, attempt)
    prepared = workshop.prepare(desk, task, workshop.plan(task, plan.tool, order=Order(variables=brief.variables)))
    if prepared.problem and task.installed:
        raise PatchlabError("environment", prepared.problem, "")
    with passing_lab(desk.store, plan) as lab, workshop.owning(lab.id):
        prepare_sandbox(lab, plan, at(task.base), prepared.environment)
        sandbox = lab.sandbox
        assert sandbox
        with lifecycle.starting(sandbox):
            containers.start(sandbox.container)
            started, timeout = time.monotonic(), plan.options.timeout
            if overdue := not containers.wait(sandbox.container, timeout and timeout + _GRACE_SECONDS):
                containers.halt(sandbox.container)
        seconds, state = time.monotonic() - started, containers.state(sandbox.container)
        if state is None:
            raise _lost("was removed from outside")
        output = _output(sandbox.container)
        ending = "timeout" if overdue else "out_of_memory" if state.out_of_memory else ""
        cost, saved = _cost(plan.tool.manifest.cost_pattern, output), artifacts.collect(sandbox, desk.folder)
        shift = Shift(None, state.exit_code, ending, seconds, output, cost, saved, _lacking(plan, brief))
        try:
            result = hand_back(lab, plan, desk.store)
        except PatchlabError as error:
            if error.code != "return_limit":
                raise
            return shift
        if result is None:
            raise _lost(f"stopped before the agent could start: {output[-300:].strip()}")
        if not (result.orderly or ending) and state.exit_code == _KILLED:
            raise _lost("was killed from outside")
        if sandbox.gateway and not gateways.is_running(sandbox.gateway):
            ending = "cut_off"
        return replace(shift, tree=result.tree, ending=ending or result.word("ending"))


def _plan(workshop: Workshop, desk: Desk, task: Task, prompt: str, brief: Brief, attempt: int) -> Plan:
    folder, agent = desk.folder / "context", brief.agent
    for path, (content, mode) in {**brief.context, "task.md": (prompt.encode(errors="replace"), 0o644)}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
        (folder / path).chmod(mode)
    if len(prompt.encode(errors="replace")) > PROMPT_BYTES or "\0" in prompt:
        prompt = "Do the task that ~/context/task.md describes."
    variables = {**brief.variables, "PATCHLAB_ATTEMPT": str(attempt)}
    variables |= {"PATCHLAB_PROMPT": prompt} if agent.command else {}
    order = Order(
        prompt=agent.command or prompt, limits=agent.limits, context=list(folder.iterdir()), variables=variables
    )
    wishes = brief.wishes_for(task)
    network = NetworkWishes(
        deny_hosts=(*_denied_at_base(desk, task), *(host for one in wishes for host in one.deny_hosts)),
        allow_hosts=tuple(host for one in wishes for host in one.allow_hosts),
        host_ports=tuple(port for one in wishes for port in one.host_ports),
    )
    return workshop.plan(task, brief.tool, agent.options, order, network)


def _denied_at_base(desk: Desk, task: Task) -> tuple[str, ...]:
    """The task's own files deny hosts even where its repository is not at hand."""
    if text := Folder(desk.store, "", desk.store.entries(task.base)).text(FILE_NAME):
        with suppress(PatchlabError):
            return parse_project(Path(task.repository), text.encode()).project.network.deny_hosts
    return ()


def _lacking(plan: Plan, brief: Brief) -> str:
    given = variables_of(plan)
    doubts = login_doubts(plan.tool, logged_in=bool(login_volume(plan.tool.manifest)), given=given)
    return " ".join([*doubts, *(f"{name}, for -e, is not set." for name in brief.variables if name not in given)])


def _output(container: str) -> str:
    kept = bytearray()
    for piece in containers.output(container):
        kept += piece
        del kept[:-_LOG_BYTES]
    return kept.decode(errors="replace")


def _cost(pattern: str | None, output: str) -> float | None:
    with suppress(IndexError, ValueError):
        if pattern and 0 <= (cost := float(re.findall(pattern, output)[-1])) < math.inf:
            return cost
    return None


def _lost(how: str) -> PatchlabError:
    return PatchlabError("sandbox_lost", f"The agent's sandbox {how}.", "")
