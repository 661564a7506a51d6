"""Queueing a task. Anything that could need the user's answer is checked here first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from patchlab.context import Context
from patchlab.errors import PatchlabError, UsageError
from patchlab.labs.cleanup.destroy import discard
from patchlab.labs.create import create_without_sandbox
from patchlab.labs.lab import Lab
from patchlab.pipeline import queue
from patchlab.pipeline.queued_settings import keep_settings
from patchlab.pipeline.state_machine import most_at_once
from patchlab.pipeline.variable_hashes import variable_hashes
from patchlab.planning.fallbacks import added_hosts
from patchlab.planning.plan import Plan, find_sources, make_plan
from patchlab.planning.policy import make_policy
from patchlab.planning.request import SessionRequest
from patchlab.planning.variables import given_variables
from patchlab.records import runs
from patchlab.records.lab import Role
from patchlab.records.runs import RoleOptions, RoleTool, Run
from patchlab.sandbox.login import login_volume
from patchlab.settings.project import ProjectFile, RoleSettings, RunSettings, load_project
from patchlab.tools.credentials import gather_credentials
from patchlab.tools.versions import tool_name


@dataclass(frozen=True)
class RunOptions:
    """The flags that overrule .patchlab.json."""

    executors: Sequence[str] = ()  # More than one makes a race.
    tools: Mapping[Role, str | None] = field(default_factory=dict)  # For the other roles.
    retries: int | None = None
    timeout: float | None = None
    token_budget: int | None = None
    tests: tuple[str, ...] = ()
    fallbacks: tuple[str, ...] = ()


def submit(context: Context, request: SessionRequest, flags: RunOptions) -> list[Run]:
    """The request's prompt is the task. Each executor gets a lab, or none does."""
    if len(runs.tickets(context)) + max(1, len(flags.executors)) > queue.MAX_QUEUED:
        raise PatchlabError(
            "queue_full", f"The queue holds at most {queue.MAX_QUEUED} runs.", "Wait for some, or cancel them."
        )
    executors: Sequence[str | None] = flags.executors or [_settings_near(context, request).executor.tool]
    racing = len(executors) > 1
    names = [f"{request.name}-{n}" if request.name and racing else request.name for n in range(1, len(executors) + 1)]
    planned = [
        _plan_roles(context, replace(request, name=name), flags, one)
        for one, name in zip(executors, names, strict=True)
    ]
    if flags.fallbacks and not any(part.fallbacks for roles, _ in planned for part in roles.values()):
        raise UsageError("Every role has that tool already, so it cannot be the --fallback.", "Name another tool.")
    most_at_once(context)  # It asks Podman, and so fails now if that would later.
    labs: list[Lab] = []
    try:
        for _, plans in planned:
            labs.append(create_without_sandbox(plans[0]))
            keep_settings(labs[-1], request.projects)
    except BaseException:
        for lab in labs:
            discard(lab)
        raise
    queued = []
    for lab, (roles, plans) in zip(labs, planned, strict=True):
        plan = plans[0]
        settings, given = _settings_in(plan.project_files.present), given_variables(plan)
        hashes = [variable_hashes(context, lab.id, one.tool.manifest, given) for one in plans]
        run = Run(
            id=lab.id,
            task=request.prompt or "",
            parts=roles,
            retries=settings.retries if flags.retries is None else flags.retries,
            tests=flags.tests or settings.tests,
            limits=request.limits,
            projects=[(str(at), file.content if file else None) for at, file in plan.project_files.projects.items()],
            consents=[*plan.consents],
            marks={name: value for one in hashes for name, value in one.items()},
            race=[one.id for one in labs] if racing else [],
        )
        queue.add(context, run, plan.request.variables)
        queued.append(run)
    return queued


def _plan_roles(
    context: Context, request: SessionRequest, flags: RunOptions, executor: str | None
) -> tuple[dict[Role, RoleOptions], list[Plan]]:
    """Returns a plan for each tool, the executor's first."""
    main = _checked_plan(context, request, executor)
    settings, known = _settings_in(main.project_files.present), {main.options.tool: main}

    def planned(tool: str, *, is_fallback: bool = False) -> Plan:
        if tool not in known:  # Nobody is asked to lend a token to a fallback, which would not get it.
            known[tool] = _checked_plan(
                context, replace(request, from_user=request.from_user and not is_fallback), tool
            )
        return known[tool]

    def arguments(plan: Plan, own: RoleSettings) -> tuple[str, ...]:
        name = plan.tool.manifest.name
        flagged = main.options.tool_arguments if name == main.tool.manifest.name else ()
        return flagged or (own.arguments if tool_name(own.tool or name) == name else ())

    plans = {
        role: main if role == "executor" else planned(flags.tools.get(role) or own.tool or main.options.tool)
        for role, own in settings.roles.items()
    }
    roles: dict[Role, RoleOptions] = {}
    for role, plan in plans.items():
        own = settings.roles[role]
        names = flags.fallbacks or (settings.fallbacks if own.fallbacks is None else own.fallbacks)
        others = {one.options.tool: one for one in (planned(name, is_fallback=True) for name in names)}
        # A role's `arguments` are for the tool that it names, or else for its first.
        for_others = structs.replace(own, tool=own.tool or plan.options.tool)
        roles[role] = RoleOptions(
            plan.options.tool,
            arguments(plan, own),
            own.prompt,
            (own.timeout or settings.timeout).value if flags.timeout is None else flags.timeout,
            flags.token_budget or own.token_budget or settings.token_budget,
            tuple(
                RoleTool(tool, arguments(one, for_others), tuple(added_hosts(plan, one)))
                for tool, one in others.items()
                if tool != plan.options.tool
            ),
        )
    return roles, [*known.values()]


def _checked_plan(context: Context, request: SessionRequest, tool: str | None) -> Plan:
    plan = make_plan(context, replace(request, options={**request.options, "tool": tool}) if tool else request)
    if (plan.options.tool, plan.tool.scope) == ("shell", "bundled"):
        raise UsageError("A shell cannot be given a task as its prompt.", "Choose an AI tool, or write a manifest.")
    found = gather_credentials(
        context, plan.tool, logged_in=bool(login_volume(context, plan.tool.manifest)), given=plan.options.variables
    )
    make_policy(plan, found.variables | given_variables(plan))
    return plan


def _settings_near(context: Context, request: SessionRequest) -> RunSettings:
    """Used only to choose the tool, since these files are not trusted yet."""
    sources, project = find_sources(context, request)
    folders = [*(one.host.root for one in sources), *(one.path for one in sources)]
    kept = request.projects.files if request.projects else {}
    files = [kept[folder] if folder in kept else load_project(folder) for folder in folders]
    return _settings_in([file for file in (project, *files) if file])


def _settings_in(files: Sequence[ProjectFile]) -> RunSettings:
    """The first run settings that are not empty."""
    return next((file.project.run for file in files if any(file.project.run.describe())), RunSettings())
