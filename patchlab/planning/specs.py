"""The specs of all sandboxes. These functions only compute: they run no git, and make nothing."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from patchlab.engine import capacity, sandbox_socket
from patchlab.engine.container_request import BindMount, proxy_variables
from patchlab.gateway.policy import Policy
from patchlab.planning.access import ToolAccess
from patchlab.planning.plan import Plan
from patchlab.planning.project_setup import ProjectSetup
from patchlab.planning.settings_files import settings_artifacts, settings_files
from patchlab.planning.time_zone import time_zone
from patchlab.records.lab import Artifact
from patchlab.sandbox import not_work
from patchlab.sandbox.payload import STATE, stand_in_files
from patchlab.sandbox.spec import SandboxSpec
from patchlab.tools.manifest import Manifest, container_path
from patchlab.workspace.ignores import literal
from patchlab.workspace.paths import below
from patchlab.workspace.workspace_input import WorkspaceInput

SOCKET_FOLDER = "/run/podman"


def base_spec(plan: Plan, workspace: WorkspaceInput, setup: ProjectSetup, name: str, owner: str) -> SandboxSpec:
    """What every sandbox of a project has. It has no command, network, mounts or variables yet."""
    manifest = plan.tool.manifest
    mounted = [path for bind in plan.binds if (path := below(bind.destination, f"{manifest.home}/workspace"))]
    external = [*(copy.destination for copy in plan.options.copies), *mounted]
    return SandboxSpec(
        name=name,
        owner=owner,
        image=setup.image,
        user=manifest.image_user,
        home=manifest.home,
        limits=capacity.enforceable(plan.context, plan.limits),
        services=setup.services.services,
        workspace=workspace,
        copies=plan.options.copies,
        volumes=setup.tool.volumes if setup.tool else (),
        ignored=[*setup.ignored, *manifest.litter, *map(literal, external)],
        external=external,
    )


def spec_for_tests(base: SandboxSpec, plan: Plan, variables: Mapping[str, str]) -> SandboxSpec:
    """It waits for commands. It gets no credentials, and no gateway."""
    network = plan.options.network
    variables = {**proxy_variables(plan.context.environment, network), **variables}
    return replace(base, mode="idle", network=network, variables=variables, binds=plan.binds)


def spec_for_tool(
    base: SandboxSpec,
    plan: Plan,
    access: ToolAccess,
    conversation: Mapping[str, Path],
    socket: str | None,
) -> SandboxSpec:
    """`conversation` has files of the host's, by their paths in the container."""
    request, options, manifest, streams = plan.request, plan.options, plan.tool.manifest, plan.context.streams
    interactive = request.mode != "idle" and request.prompt is None
    terminal = interactive and (request.mode == "detached" or bool(streams and streams.terminal))
    private = {**access.user_setup.personal, **access.credentials.files}
    logins = manifest.login_files if access.login else []
    files: dict[str, str | Path] = {f"{base.home}/{path}": text for path, text in access.indexes.files.items()}
    files |= {f"{base.home}/{name}": path for name, path in access.user_setup.files.items()}
    files |= settings_files(manifest, access.user_setup.documents)
    files |= {path: source for path, source in {**conversation, **private}.items() if path not in logins}
    files |= stand_in_files(_why_no_packages(base, plan))
    variables = _host_variables(plan, access.policy, terminal=terminal) | access.variables
    if request.conversation and manifest.activity:
        variables = manifest.activity.scrollback_variables | variables
    # A benchmark's agent and a verifier keep to UTC, as the tests that judge their work do.
    if zone := time_zone(plan.context.environment if base.workspace.repositories else None, variables.get("TZ")):
        variables |= dict.fromkeys(("PATCHLAB_TZ", *variables.keys() & {"TZ"}), zone.name)
        files |= {f"{STATE}/zone": zone.file} if zone.file else {}
    spec = replace(
        base,
        mode="idle" if request.mode == "idle" else "launch",
        command=_tool_command(plan, continuing=bool(conversation)),
        terminal=terminal,
        stdin=interactive,
        timeout=options.timeout,
        variables=variables,
        files=files,
        binds=[*plan.binds, *([BindMount(socket, SOCKET_FOLDER)] if socket else [])],
        volumes=[*base.volumes, *([access.login] if access.login else [])],
        network=options.network,
        ports=options.ports if options.network == "open" else (),
        socket=socket,
        artifacts=[
            *_artifacts(manifest, [*private, *manifest.login_files]),
            *(settings_artifacts(manifest) if base.workspace.repositories else ()),
        ],
        logins=logins,
    )
    return _with_leftover_rules(spec, plan, [*access.credentials.files, *manifest.login_files])


def _why_no_packages(spec: SandboxSpec, plan: Plan) -> str:
    if not spec.workspace.repositories:
        return "System packages cannot be installed in this sandbox, since the tests will run without them."
    if plan.options.network == "none":
        return (
            "System packages cannot be installed, since this sandbox has no network (--network none). "
            "The user can name them under requirements.system_packages in .patchlab.json."
        )
    return ""


def _with_leftover_rules(spec: SandboxSpec, plan: Plan, credentials: Collection[str]) -> SandboxSpec:
    """Add the patterns for paths that are not the tool's work."""
    manifest = plan.tool.manifest
    own = [
        manifest.configuration_directory,
        *(one.path for one in (*manifest.first_run_files, *manifest.briefing.files, *manifest.activity_files)),
    ]
    own += [*credentials, *(one.container_path for one in spec.artifacts), *(b.destination for b in plan.binds)]

    def from_home(paths: Sequence[str]) -> list[str]:
        return [rest for path in paths if (rest := below(container_path(path, manifest.home), manifest.home))]

    mounts = [path for path in spec.external if all(path != copy.destination for copy in spec.copies)]
    return replace(
        spec,
        has_result_volume=True,
        unsaved=not_work.in_workspace(mounts, manifest.litter),
        not_work=not_work.own_state(manifest.name, from_home(own)),
        personal=from_home(
            [*(one.container for one in manifest.personal_files), *manifest.work_paths, *manifest.user_setup.scripts]
        ),
    )


def _host_variables(plan: Plan, policy: Policy | None, *, terminal: bool) -> dict[str, str]:
    environment = plan.context.environment
    variables = {name: environment[name] for name in ("TERM", "COLORTERM") if terminal and name in environment}
    if plan.socket:
        variables |= dict.fromkeys(("DOCKER_HOST", "CONTAINER_HOST"), f"unix://{SOCKET_FOLDER}/{sandbox_socket.NAME}")
    return variables if policy and policy.filtering else variables | proxy_variables(environment, plan.options.network)


def _tool_command(plan: Plan, *, continuing: bool) -> list[str]:
    manifest, prompt = plan.tool.manifest, plan.request.prompt
    if prompt is None or manifest.prompt_command is None:
        return [*((continuing and manifest.continue_command) or manifest.launch_command), *plan.options.tool_arguments]
    template = (continuing and manifest.continue_prompt_command) or manifest.prompt_command
    command = [word.replace("{prompt}", prompt) for word in template]
    # After a `--`, the tool would take the user's flags for more of the prompt.
    place = template.index("--") if "--" in template else len(command)
    return [*command[:place], *plan.options.tool_arguments, *command[place:]]


def _artifacts(manifest: Manifest, credentials: Collection[str]) -> list[Artifact]:
    places = {one: container_path(one.container_path, manifest.home) for one in manifest.extractable_artifacts}
    return [
        Artifact(
            one.name,
            place,
            one.archive_subpath.rstrip("/"),
            tuple(path for path in credentials if below(path, place) is not None or below(place, path)),
        )
        for one, place in places.items()
    ]
