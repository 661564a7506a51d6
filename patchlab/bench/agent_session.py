"""Running an agent in a sandbox that holds the task's base and its prompt, and nothing else of the task."""

import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from patchlab.bench import artifacts
from patchlab.bench.agents import AgentSetup
from patchlab.bench.environments import ScratchStore, variables_of
from patchlab.bench.task import Task
from patchlab.detection.folder import Folder
from patchlab.errors import PatchlabError
from patchlab.labs.context_folder import add_context
from patchlab.planning.plan import Plan
from patchlab.planning.request import PROMPT_BYTES, SessionRequest
from patchlab.planning.sandbox_setup import prepare_tool_spec
from patchlab.sandbox.login import login_volume
from patchlab.sandbox.sandbox import GRACE_SECONDS, Sandbox
from patchlab.settings.project import FILE_NAME, NetworkSettings, parse_project
from patchlab.tools.credentials import missing_credentials
from patchlab.workspace.workspace_input import WorkspaceInput

_LOG_BYTES = 2**20
_KILLED = 137


@dataclass(frozen=True)
class AgentResult:
    tree: str | None  # None if its changes are past the return limits.
    exit_code: int
    ending: str  # timeout, out_of_memory, cut_off (its gateway stopped), or empty.
    seconds: float
    output: str  # The last 1 MiB.
    cost: float | None
    tokens: int | None
    artifacts: dict[str, bytes]
    missing_keys: str  # A message about unset keys and variables, or empty.


def run_agent_session(
    scratch: ScratchStore, task: Task, prompt: str, agent_setup: AgentSetup, attempt: int
) -> AgentResult:
    plan = _plan(scratch, task, prompt, agent_setup, attempt)
    shared = scratch.environments.plan(task, plan.tool, request=SessionRequest(variables=agent_setup.variables))
    setup = scratch.require_setup(task, shared)
    store, workspace, name = scratch.store, WorkspaceInput(task.base), f"patchlab-bench-{scratch.id}-agent"
    spec, _ = prepare_tool_spec(store, plan, workspace, name, scratch.owner, scratch.folder, setup=setup)
    sandbox = Sandbox.create(store, spec, lambda payload: add_context(payload, store, scratch.folder / "context", ()))
    try:
        return _run(sandbox, plan, scratch, _missing_keys(plan, agent_setup))
    finally:
        sandbox.remove()


def _run(sandbox: Sandbox, plan: Plan, scratch: ScratchStore, missing_keys: str) -> AgentResult:
    sandbox.start()
    started, timeout = time.monotonic(), plan.options.timeout
    if overdue := not sandbox.wait(timeout and timeout + GRACE_SECONDS, cancellable=True):
        sandbox.kill()
    seconds, state = time.monotonic() - started, sandbox.state()
    if state is None:
        raise _lost("was removed from outside")
    output, saved = sandbox.last_output(_LOG_BYTES), artifacts.collect(sandbox, scratch.folder)
    ending = "timeout" if overdue else "out_of_memory" if state.out_of_memory else ""
    cost = _cost(plan.tool.manifest.cost_pattern, output)
    tokens = count_tokens(plan.tool.manifest.tokens_pattern, output)
    agent = AgentResult(None, state.exit_code, ending, seconds, output, cost, tokens, saved, missing_keys)
    try:
        result = sandbox.collect()
    except PatchlabError as error:
        if error.code != "return_limit":
            raise
        return agent
    if result is None:
        raise _lost(f"stopped before the agent could start: {output[-300:].strip()}")
    if not (result.clean_exit or ending) and state.exit_code == _KILLED:
        raise _lost("was killed from outside")
    if sandbox.gateway and not sandbox.gateway.is_running:
        ending = "cut_off"
    return replace(agent, tree=result.tree, ending=ending or result.word("ending"))


def _plan(scratch: ScratchStore, task: Task, prompt: str, agent_setup: AgentSetup, attempt: int) -> Plan:
    folder, agent = scratch.folder / "context", agent_setup.agent
    for path, (content, mode) in {**agent_setup.context, "task.md": (prompt.encode(errors="replace"), 0o644)}.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
        (folder / path).chmod(mode)
    if len(prompt.encode(errors="replace")) > PROMPT_BYTES or "\0" in prompt:
        prompt = "Do the task that ~/context/task.md describes."
    variables = {**agent_setup.variables, "PATCHLAB_ATTEMPT": str(attempt)}
    variables |= {"PATCHLAB_PROMPT": prompt} if agent.command else {}
    request = SessionRequest(prompt=agent.command or prompt, limits=agent.limits, variables=variables)
    networks = agent_setup.network_for(task)
    network = NetworkSettings(
        deny_hosts=(*_denied_at_base(scratch, task), *(host for one in networks for host in one.deny_hosts)),
        allow_hosts=tuple(host for one in networks for host in one.allow_hosts),
        host_ports=tuple(port for one in networks for port in one.host_ports),
    )
    return scratch.environments.plan(task, agent_setup.tool, agent.options, request, network)


def _denied_at_base(scratch: ScratchStore, task: Task) -> tuple[str, ...]:
    """Read from the base tree, since the task's repository may not be on this machine."""
    if text := Folder(scratch.store, "", scratch.store.entries(task.base)).text(FILE_NAME):
        with suppress(PatchlabError):
            return parse_project(Path(task.repository), text.encode()).project.network.deny_hosts
    return ()


def _missing_keys(plan: Plan, agent_setup: AgentSetup) -> str:
    given = variables_of(plan)
    missing = missing_credentials(
        plan.context, plan.tool, logged_in=bool(login_volume(plan.context, plan.tool.manifest)), given=given
    )
    return " ".join(
        [*missing, *(f"{name}, for -e, is not set." for name in agent_setup.variables if name not in given)]
    )


def _cost(pattern: str | None, output: str) -> float | None:
    with suppress(IndexError, ValueError):
        if pattern and 0 <= (cost := float(re.findall(pattern, output)[-1])) < math.inf:
            return cost
    return None


def count_tokens(pattern: str | None, output: str) -> int | None:
    """The sum of the groups in the pattern's last match."""
    with suppress(IndexError, ValueError):
        if pattern:
            counts = [int(text.replace(",", "")) for text in [*re.finditer(pattern, output)][-1].groups() if text]
            return sum(counts) if counts and all(0 <= count < 10**15 for count in counts) else None
    return None


def _lost(how: str) -> PatchlabError:
    return PatchlabError("sandbox_lost", f"The agent's sandbox {how}.", "")
