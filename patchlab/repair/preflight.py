"""Everything that can be checked without running a test or calling a model."""

import shutil
from collections.abc import Callable

from msgspec import Struct

from patchlab.errors import PatchlabError, UsageError, counted
from patchlab.repair.budget import Budget, price_of
from patchlab.repair.context import pinned
from patchlab.repair.endpoints import endpoint_of, has_key, model_jobs, with_model
from patchlab.repair.hooks import read_hooks
from patchlab.repair.instructions import read_instructions
from patchlab.repair.job import NO_CAP, Job
from patchlab.repair.policy import Command, default_command, permit
from patchlab.repair.retrieval.embeddings import model_folder
from patchlab.repair.workspace import Workspace

ISSUE_CHARACTERS = 100_000
_SCAFFOLD_TOKENS = {"agentless": 300, "deepagents": 3000}  # About what a runtime's own prompt and tools take.


class Check(Struct):
    name: str
    passed: bool
    detail: str


def command_of(workspace: Workspace, job: Job) -> Command:
    text = default_command(workspace) if job.test_command is None else job.test_command
    return permit(text, workspace, job.allowed_commands)


def preflight(workspace: Workspace, job: Job, issue: str | None) -> list[Check]:
    checks: dict[str, Callable[[], str]] = {}
    if issue is not None:
        checks["issue"] = lambda: counted(len(checked_issue(issue).split()), "word")
    checks |= {
        "repository": lambda: workspace.git("rev-parse", "--show-toplevel").strip(),
        "command": lambda: _command(workspace, job),
        "runtime": lambda: _runtime(workspace, job),
        "context": lambda: _context(workspace, job),
        "instructions": lambda: ", ".join(read_instructions(workspace, job)) or "none",
        "hooks": lambda: ", ".join(read_hooks(workspace)) or "none",
        "budget": lambda: _budget(job, issue or ""),
    }
    return [_run_check(name, check) for name, check in checks.items()]


def _run_check(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, True, check())
    except PatchlabError as error:
        return Check(name, False, f"{error.message} {error.hint}".strip())


def checked_issue(issue: str) -> str:
    if not issue.strip() or len(issue) > ISSUE_CHARACTERS:
        raise UsageError(f"The issue is empty, or over {ISSUE_CHARACTERS:,} characters.", "Say what is wrong.")
    return issue


def _command(workspace: Workspace, job: Job) -> str:
    command = command_of(workspace, job)
    program = command.words[0]
    if not shutil.which(workspace.root / program if "/" in program else program, path=command.variables.get("PATH")):
        raise UsageError(f"There is no program '{program}'.", "Correct --test-command.")
    return command.text


def _runtime(workspace: Workspace, job: Job) -> str:
    if job.chosen_runtime != "search":
        if not any(map(has_key, jobs := model_jobs(job))):
            endpoint_of(job)
        return f"{job.chosen_runtime}, with {', or else '.join(map(_model, jobs))}"
    if not any(path.endswith(".py") for path in workspace.files()):
        raise UsageError("The runtime search repairs only Python, and there is none.", "Use a model's runtime.")
    return "search, with no model"


def _model(job: Job) -> str:
    if not has_key(job):
        return f"{job.model or 'the default model'} (no key)"
    endpoint = endpoint_of(job)
    return f"{endpoint.model} at {endpoint.url or endpoint.kind}"


def _context(workspace: Workspace, job: Job) -> str:
    embeddings = "with" if job.provider != "keyword" and model_folder() else "without"
    return f"{job.provider}, {embeddings} embeddings, and {len(pinned(workspace, job.context_paths))} pinned"


def _budget(job: Job, issue: str) -> str:
    if scaffold := _SCAFFOLD_TOKENS.get(job.chosen_runtime):
        if job.max_cost != NO_CAP:
            for one in model_jobs(job := with_model(job)):
                if one.model and price_of(one, 1, 1) is None:
                    raise UsageError(f"The price of {one.model} is not known.", "Pass --price, for --max-cost to work.")
        Budget(job).allow(scaffold + len(issue) // 4, job.max_answer_tokens)
    return caps_of(job)


def caps_of(job: Job) -> str:
    caps = {"responses": job.max_responses, "tokens": job.max_tokens, "cost": job.max_cost, "seconds": job.max_seconds}
    return ", ".join(f"{name} {'unlimited' if cap == NO_CAP else f'{cap:,g}'}" for name, cap in caps.items())
