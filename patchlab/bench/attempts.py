"""One attempt at one task, from starting the agent to grading its work."""

import logging
import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import structs

from patchlab.bench import artifacts, trees
from patchlab.bench.agent_session import AgentResult, run_agent_session
from patchlab.bench.agents import AgentSetup
from patchlab.bench.environments import ScratchStore, TaskEnvironments, variables_of
from patchlab.bench.grading import Grade, grade, require_reproduced
from patchlab.bench.results import AGENT_LOG, ARTIFACTS, FAULTS, PATCH, TEST_LOG, FailureClass, Outcome, Result, event
from patchlab.bench.task import Bundle, InvalidTask
from patchlab.errors import PatchlabError
from patchlab.evidence.redaction import redactor

log = logging.getLogger(__name__)

_MAX_FILES = 200


@dataclass(frozen=True)
class AttemptRequest:
    bundle: Bundle
    attempt: int
    agent_setup: AgentSetup
    patch: bytes = b""  # Only for the agent kind "patches".
    from_root: bool = False  # Whether that patch's paths start at the repository's root, and not the task's folder.


def attempt(environments: TaskEnvironments, request: AttemptRequest) -> Outcome:
    """Whatever goes wrong ends up in the result."""
    task, started = request.bundle.task, time.monotonic()
    result = Result(task=task.id, attempt=request.attempt, machine=platform.node())
    outcome = Outcome(result, events=[event("attempt_started", machine=result.machine, process=os.getpid())])
    try:
        with environments.scratch() as scratch:
            _attempt(scratch, request, outcome)
    except Exception as error:
        log.debug("The failure in full:", exc_info=error)
        result.failure_class, result.detail = failure_of(error)
    result.solved, result.seconds = result.failure_class is None, round(time.monotonic() - started, 2)
    outcome.events.append(event("graded", solved=result.solved, failure_class=result.failure_class))
    _redact(outcome, _redactor(environments, request))
    return outcome


def failure_of(error: BaseException) -> tuple[FailureClass, str]:
    if not isinstance(error, PatchlabError):
        return "harness", f"{type(error).__name__}: {error}"
    if isinstance(error, InvalidTask):
        return "invalid_task", error.message
    return "environment" if error.code == "environment" else "harness", f"{error.message} {error.hint}".strip()


def _attempt(scratch: ScratchStore, request: AttemptRequest, outcome: Outcome) -> None:
    bundle, store, result, agent = request.bundle, scratch.store, outcome.result, None
    task, kind = bundle.task, request.agent_setup.agent.kind
    # Before the agent spends anything, see that its work could be graded.
    trees.require_files(store, task)
    image = scratch.require_setup(task).image
    if task.issue:
        require_reproduced(scratch, bundle, image)
    result.image = image
    outcome.events.append(event("environment_ready", image=result.image))

    tree: str | None = trees.with_oracle(store, bundle) if kind == "oracle" else task.base
    if request.agent_setup.tool:
        agent = run_agent_session(scratch, task, bundle.prompt, request.agent_setup, request.attempt)
        result.exit_code, result.agent_seconds, result.cost = agent.exit_code, round(agent.seconds, 2), agent.cost
        result.tokens = agent.tokens
        tree, outcome.files[AGENT_LOG] = agent.tree, agent.output.encode()
        if agent.artifacts:
            outcome.files[ARTIFACTS] = artifacts.pack(agent.artifacts, _redactor(scratch.environments, request))
        outcome.events.append(event("agent_ended", exit_code=agent.exit_code, seconds=result.agent_seconds))
    try:
        if kind == "patches":
            outcome.files[PATCH] = request.patch
            tree = trees.apply(store, task.base, request.patch, "The patch", task.folder if request.from_root else "")
        if tree is None:
            raise InvalidTask("Its changes are past return_limits in configuration.yaml.")
        outcome.files[PATCH] = trees.difference(store, task.base, tree)
    except InvalidTask as invalid:
        result.failure_class, result.detail = "bad_patch", invalid.message
        return
    result.files = [change.path for change in store.changes(task.base, tree)][:_MAX_FILES]
    outcome.events.append(event("patch_taken", files=result.files))

    graded = grade(scratch, bundle, tree)
    result.failed, result.flaky, result.set_aside = graded.failed, graded.flaky, graded.set_aside[:_MAX_FILES]
    result.test_seconds, outcome.files[TEST_LOG] = round(graded.seconds, 2), graded.output.encode()
    result.failure_class, result.detail = _failure_of_grade(graded, agent, changed=tree != task.base)
    outcome.events.append(event("tests_ran", seconds=result.test_seconds))


def _failure_of_grade(graded: Grade, agent: AgentResult | None, *, changed: bool) -> tuple[FailureClass | None, str]:
    """Passing work counts however the agent ended. For failing work, that ending may be the better explanation."""
    if graded.failure_class is None or graded.failure_class in FAULTS:
        return graded.failure_class, graded.detail
    if agent and agent.ending == "cut_off":
        return "harness", "The agent's gateway stopped, so that it could not reach its model."
    if agent and agent.ending == "timeout":
        return "agent_timeout", f"The agent was ended at its timeout. {graded.detail}"
    if agent and agent.ending == "out_of_memory":
        return "out_of_memory", f"The agent ran out of memory. {graded.detail}"
    if agent and agent.exit_code and not changed:
        last = agent.output.strip().rpartition("\n")[2][:200]
        detail = f"The agent changed nothing, and ended with exit code {agent.exit_code}. {last}".strip()
        if agent.missing_keys:
            return "environment", f"On {platform.node()}: {agent.missing_keys} {detail}"
        return "agent_error", detail
    return (graded.failure_class, graded.detail) if changed else ("no_patch", "Nothing was changed.")


def _redactor(environments: TaskEnvironments, request: AttemptRequest) -> Callable[[str], str]:
    """Redaction happens on the worker, because only it knows its keys."""
    variables, given = variables_of(environments.plan(request.bundle.task)), request.agent_setup.given_variables
    return redactor([*environments.context.environment.items(), *variables.items(), *given])


def _redact(outcome: Outcome, redact: Callable[[str], str]) -> None:
    """The patch must stay exact, and the artifacts were redacted as they were packed."""
    result = outcome.result
    result.detail = redact(result.detail)
    result.failed = [structs.replace(one, message=redact(one.message)) for one in result.failed]
    for name in outcome.files.keys() - {PATCH, ARTIFACTS}:
        outcome.files[name] = redact(outcome.files[name].decode()).encode()
