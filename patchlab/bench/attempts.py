"""One attempt at one task, from the agent's start to its grade. This is what a machine is asked to do."""

import logging
import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass

from msgspec import structs

from patchlab.bench import artifacts, trees
from patchlab.bench.agents import Brief
from patchlab.bench.grading import Grade, grade
from patchlab.bench.results import AGENT_LOG, ARTIFACTS, FAULTS, PATCH, TEST_LOG, FailureClass, Outcome, Result, event
from patchlab.bench.shift import Shift, work
from patchlab.bench.task import Bundle, Unfit
from patchlab.bench.workshop import Desk, Workshop, variables_of
from patchlab.errors import PatchlabError
from patchlab.evidence.redaction import redactor

log = logging.getLogger(__name__)

_MOST_FILES = 200


@dataclass(frozen=True)
class Errand:
    bundle: Bundle
    attempt: int
    brief: Brief
    patch: bytes = b""  # For an agent that is patches.
    from_root: bool = False  # Whether that patch's paths start at the repository's root, and not the task's folder.


def attempt(workshop: Workshop, errand: Errand) -> Outcome:
    """Whatever goes wrong ends up in the result."""
    task, started = errand.bundle.task, time.monotonic()
    result = Result(task=task.id, attempt=errand.attempt, machine=platform.node())
    outcome = Outcome(result, events=[event("attempt_started", machine=result.machine, process=os.getpid())])
    try:
        with workshop.desk() as desk:
            _attempt(workshop, desk, errand, outcome)
    except Exception as error:
        log.debug("The failure in full:", exc_info=error)
        result.failure_class, result.detail = classed(error)
    result.solved, result.seconds = result.failure_class is None, round(time.monotonic() - started, 2)
    outcome.events.append(event("graded", solved=result.solved, failure_class=result.failure_class))
    _redact(outcome, _redactor(workshop, errand))
    return outcome


def classed(error: BaseException) -> tuple[FailureClass, str]:
    if not isinstance(error, PatchlabError):
        return "harness", f"{type(error).__name__}: {error}"
    kind: FailureClass = "environment" if error.code == "environment" else "harness"
    return (
        ("invalid_task", error.message) if isinstance(error, Unfit) else (kind, f"{error.message} {error.hint}".strip())
    )


def _attempt(workshop: Workshop, desk: Desk, errand: Errand, outcome: Outcome) -> None:
    bundle, store, result, shift = errand.bundle, desk.store, outcome.result, None
    task, kind = bundle.task, errand.brief.agent.kind
    # Before the agent spends anything, see that its work could be graded.
    trees.require_files(store, task)
    prepared = workshop.prepare(desk, task, workshop.plan(task))
    if prepared.problem and task.installed:
        raise PatchlabError("environment", prepared.problem, "")
    result.image = prepared.environment.image
    outcome.events.append(event("environment_ready", image=result.image))

    tree: str | None = trees.with_oracle(store, bundle) if kind == "oracle" else task.base
    if errand.brief.tool:
        shift = work(workshop, desk, task, bundle.prompt, errand.brief, errand.attempt)
        result.exit_code, result.agent_seconds, result.cost = shift.exit_code, round(shift.seconds, 2), shift.cost
        tree, outcome.files[AGENT_LOG] = shift.tree, shift.output.encode()
        if shift.artifacts:
            outcome.files[ARTIFACTS] = artifacts.pack(shift.artifacts, _redactor(workshop, errand))
        outcome.events.append(event("agent_ended", exit_code=shift.exit_code, seconds=result.agent_seconds))
    try:
        if kind == "patches":
            outcome.files[PATCH] = errand.patch
            tree = trees.apply(store, task.base, errand.patch, "The patch", task.folder if errand.from_root else "")
        if tree is None:
            raise Unfit("Its changes are past return_limits in configuration.yaml.")
        outcome.files[PATCH] = trees.difference(store, task.base, tree)
    except Unfit as unfit:
        result.failure_class, result.detail = "bad_patch", unfit.message
        return
    result.files = [change.path for change in store.changes(task.base, tree)][:_MOST_FILES]
    outcome.events.append(event("patch_taken", files=result.files))

    found = grade(workshop, desk, bundle, tree)
    result.failed, result.flaky, result.set_aside = found.failed, found.flaky, found.set_aside[:_MOST_FILES]
    result.test_seconds, outcome.files[TEST_LOG] = round(found.seconds, 2), found.output.encode()
    result.failure_class, result.detail = _cause(found, shift, changed=tree != task.base)
    outcome.events.append(event("tests_ran", seconds=result.test_seconds))


def _cause(found: Grade, shift: Shift | None, *, changed: bool) -> tuple[FailureClass | None, str]:
    """Work that passes counts however its agent ended. Otherwise that ending may say more than the tests do."""
    if found.failure_class is None or found.failure_class in FAULTS:
        return found.failure_class, found.detail
    if shift and shift.ending == "cut_off":
        return "harness", "The agent's gateway stopped, so that it could not reach its model."
    if shift and shift.ending == "timeout":
        return "agent_timeout", f"The agent was ended at its timeout. {found.detail}"
    if shift and shift.ending == "out_of_memory":
        return "out_of_memory", f"The agent ran out of memory. {found.detail}"
    if shift and shift.exit_code and not changed:
        last = shift.output.strip().rpartition("\n")[2][:200]
        detail = f"The agent changed nothing, and ended with exit code {shift.exit_code}. {last}".strip()
        if shift.lacking:
            return "environment", f"On {platform.node()}: {shift.lacking} {detail}"
        return "agent_error", detail
    return (found.failure_class, found.detail) if changed else ("no_patch", "Nothing was changed.")


def _redactor(workshop: Workshop, errand: Errand) -> Callable[[str], str]:
    """Only this machine knows its keys."""
    given = [(name, value) for name, value in errand.brief.variables.items() if value]
    return redactor([*os.environ.items(), *variables_of(workshop.plan(errand.bundle.task)).items(), *given])


def _redact(outcome: Outcome, hide: Callable[[str], str]) -> None:
    """The patch must stay exact, and the artifacts were redacted as they were packed."""
    result = outcome.result
    result.detail = hide(result.detail)
    result.failed = [structs.replace(one, message=hide(one.message)) for one in result.failed]
    for name in outcome.files.keys() - {PATCH, ARTIFACTS}:
        outcome.files[name] = hide(outcome.files[name].decode()).encode()
