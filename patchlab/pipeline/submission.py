"""Queueing a task. All that could need the user is settled here, before they walk away."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

from patchlab.errors import PatchlabError, UsageError
from patchlab.labs.create import create_without_sandbox
from patchlab.labs.destroy import discard
from patchlab.labs.launch import given_variables
from patchlab.labs.plan import Confirm, Order, Plan, find_sources_file, make_plan
from patchlab.labs.policy import make_policy
from patchlab.pipeline import queue
from patchlab.pipeline.course import most_at_once
from patchlab.pipeline.marks import marks_of
from patchlab.records import runs
from patchlab.records.lab import Lab, Role
from patchlab.records.runs import Part, Run
from patchlab.sandbox.login import login_volume
from patchlab.settings.project import ProjectFile, RunSettings, load_project
from patchlab.tools.credentials import gather_credentials
from patchlab.tools.trust import Request
from patchlab.workspace.sources import resolve_sources

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Wishes:
    """The flags that overrule .patchlab.json."""

    executors: Sequence[str] = ()  # More than one makes a race.
    tools: Mapping[Role, str | None] = field(default_factory=dict)  # For the other roles.
    retries: int | None = None
    timeout: float | None = None
    token_budget: int | None = None
    tests: tuple[str, ...] = ()


def submit(order: Order, wishes: Wishes, confirm: Confirm) -> list[Run]:
    """The order's prompt is the task. Each executor gets a lab, or none does."""
    if len(runs.tickets()) + max(1, len(wishes.executors)) > queue.MOST_QUEUED:
        raise PatchlabError(
            "queue_full", f"The queue holds at most {queue.MOST_QUEUED} runs.", "Wait for some, or cancel them."
        )
    answers: dict[str, bool] = {}

    def confirm_once(request: Request) -> bool:
        if request.digest not in answers:
            answers[request.digest] = confirm(request)
        return answers[request.digest]

    executors: Sequence[str | None] = wishes.executors or [_settings_near(order).executor.tool]
    racing = len(executors) > 1
    names = [f"{order.name}-{n}" if order.name and racing else order.name for n in range(1, len(executors) + 1)]
    casts = [
        _cast(replace(order, name=name), wishes, one, confirm_once) for one, name in zip(executors, names, strict=True)
    ]
    most_at_once()  # It asks Podman, and so fails now if that would later.
    labs: list[Lab] = []
    try:
        labs.extend(create_without_sandbox(plans["executor"]) for _, plans in casts)
    except BaseException:
        for lab in labs:
            discard(lab)
        raise
    queued = []
    for lab, (parts, plans) in zip(labs, casts, strict=True):
        plan = plans["executor"]
        settings, given = _settings_in(plan.requirements.files), given_variables(None, plan)
        run = Run(
            id=lab.id,
            task=order.prompt or "",
            parts=parts,
            retries=settings.retries if wishes.retries is None else wishes.retries,
            tests=wishes.tests or settings.tests,
            limits=order.limits,
            projects=[(str(at), file.content if file else None) for at, file in plan.requirements.projects.items()],
            consents=[*plan.consents],
            marks={n: m for one in plans.values() for n, m in marks_of(lab.id, one.tool.manifest, given).items()},
            race=[one.id for one in labs] if racing else [],
        )
        queue.add(run, plan.order.variables)
        queued.append(run)
    return queued


def _cast(
    order: Order, wishes: Wishes, executor: str | None, confirm: Confirm
) -> tuple[dict[Role, Part], dict[Role, Plan]]:
    main = _checked(order, executor, confirm)
    settings, known = _settings_in(main.requirements.files), {main.options.tool: main}
    parts: dict[Role, Part] = {}
    for role in get_args(Role):
        own = settings.roles[role]
        tool = main.options.tool if role == "executor" else wishes.tools.get(role) or own.tool or main.options.tool
        if tool not in known:
            known[tool] = _checked(order, tool, confirm)
        flagged = main.options.tool_arguments if tool == main.options.tool else ()
        parts[role] = Part(
            tool,
            flagged or (own.arguments if own.tool in (None, tool) else ()),
            own.prompt,
            (own.timeout or settings.timeout).value if wishes.timeout is None else wishes.timeout,
            wishes.token_budget or own.token_budget or settings.token_budget,
        )
    return parts, {role: known[part.tool] for role, part in parts.items()}


def _checked(order: Order, tool: str | None, confirm: Confirm) -> Plan:
    plan = make_plan(replace(order, options={**order.options, **({"tool": tool} if tool else {})}), confirm)
    if (plan.options.tool, plan.tool.scope) == ("shell", "bundled"):
        raise UsageError("A shell cannot be given a task as its prompt.", "Choose an AI tool, or write a manifest.")
    found = gather_credentials(
        plan.tool, logged_in=bool(login_volume(plan.tool.manifest)), given=plan.options.variables
    )
    make_policy(plan, found.variables | given_variables(None, plan))
    return plan


def _settings_near(order: Order) -> RunSettings:
    """Only to learn which tool to plan for. The plan then has the files that were trusted."""
    project = None if order.sources else find_sources_file()
    sources = resolve_sources(order.sources or (project.sources if project else [(Path(), None)]))
    folders = [*(one.host.root for one in sources), *(one.path for one in sources)]
    return _settings_in([file for file in (project, *map(load_project, folders)) if file])


def _settings_in(files: Sequence[ProjectFile]) -> RunSettings:
    """Of several repositories', the first that says anything."""
    return next((file.project.run for file in files if any(file.project.run.describe())), RunSettings())
