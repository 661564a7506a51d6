"""Making the containers for a new session."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from patchlab.engine import containers, lent_socket
from patchlab.engine.connection import connect
from patchlab.errors import PatchlabError, name_some
from patchlab.gateway import lifecycle as gateway
from patchlab.gateway.door import behind_gateway
from patchlab.gateway.policy import Policy
from patchlab.labs.access import check_access, open_access
from patchlab.labs.checkouts import Job
from patchlab.labs.context import add_context, keep_context
from patchlab.labs.conversation import artifacts_of, saved_conversation
from patchlab.labs.environment import Environment, prepare_environment
from patchlab.labs.extract import empty_sandbox
from patchlab.labs.given_secrets import note_given_secrets
from patchlab.labs.kept import put_back, watch_home
from patchlab.labs.outfit import (
    add_workspace,
    bare_request,
    describe_sandbox,
    use_cache,
    with_added_dependencies,
    with_dependencies,
)
from patchlab.labs.plan import Plan
from patchlab.labs.refresh import Refresh, store_of
from patchlab.records.lab import Gateway, Lab, Sandbox, Session
from patchlab.sandbox import overlay
from patchlab.sandbox.lifecycle import STOP_SIGNAL, entry_command, remove_container, result_mount
from patchlab.sandbox.login import login_volume
from patchlab.sandbox.payload import sending
from patchlab.sandbox.services import create_service
from patchlab.tools.credentials import gather_credentials, personal_files

log = logging.getLogger(__name__)

_SOCKET_FOLDER = "/run/podman"


def prepare_sandbox(lab: Lab, plan: Plan, fresh: Refresh, environment: Environment | None = None) -> Job | None:
    """Leave a container that is ready to start, and the lab, not yet saved, with its new session.

    Returns the job of filling a cached checkout, if the next sandbox would gain by one.
    """
    manifest, store, number = plan.tool.manifest, store_of(lab), len(lab.sessions) + 1
    session = Session(
        number=number, tool=manifest.name, limits=plan.limits, prompt=plan.order.prompt, role=plan.order.role
    )
    empty_sandbox(lab)
    keep_context(lab, plan.order.context)
    login = login_volume(manifest)
    credentials = gather_credentials(plan.tool, logged_in=bool(login), given=plan.options.variables)
    given = given_variables(lab, plan)
    access = check_access(lab, plan, credentials, given, logged_in=bool(login))
    environment = environment or prepare_environment(store, plan, fresh)
    conversation = {} if session.only_looks else saved_conversation(lab, manifest)
    private = personal_files(plan.tool) | credentials.files

    sandbox = describe_sandbox(store, plan, fresh, environment, f"patchlab-{lab.id}-{session.number}")
    sandbox.socket = _socket_folder(lab) if plan.socket else None
    sandbox.artifacts = artifacts_of(manifest, [*private, *manifest.login_files])
    sandbox.logins = manifest.login_files if login else []
    watch_home(sandbox, plan, [*credentials.files, *manifest.login_files])
    request = bare_request(plan, sandbox, environment, lab.id)
    log_file = lab.session_folder(session.number) / "install.log"
    variables = environment.variables | access.keyless
    sandbox.image, _ = with_dependencies(store, plan, sandbox, request, environment, variables, log_file)
    access = open_access(access, plan, environment, request)
    # A run's briefs come as context too, and hold the tool's own work.
    copied = [*(Path(copy.host) for copy in plan.options.copies), *(() if plan.order.role else plan.order.context)]
    note_given_secrets(store, copied, access, credentials)
    if environment.added.steps:
        sandbox.image = with_added_dependencies(store, plan, sandbox, request, environment.added, access, log_file)

    delta, job = use_cache(store, plan, fresh, sandbox, [*conversation, *private])
    if lab.ready:
        remove_container(sandbox.container)  # Left by a command that was killed before it started anything.
    request = replace(
        request,
        image=sandbox.image,
        command=entry_command(_tool_command(plan, continuing=bool(conversation))),
        network=plan.options.network,
        terminal=sandbox.terminal,
        stdin=sandbox.launched and plan.order.prompt is None,
        environment=_host_variables(plan, sandbox, access.policy) | access.variables,
        stop_signal=STOP_SIGNAL,
        volumes=[*overlay.mounts(sandbox, lab.id), result_mount(sandbox, lab.id), *([login] if login else [])],
        binds=[*plan.binds, *([containers.Bind(sandbox.socket, _SOCKET_FOLDER)] if sandbox.socket else [])],
        ports=plan.options.ports if plan.options.network == "open" else (),
    )
    try:
        if policy := access.policy:
            image = gateway.ensure_gateway_image(plan.configuration, rebuild=plan.order.rebuild)
            names = gateway.create(sandbox.container, lab.id, image, policy)
            sandbox.gateway, request = Gateway(names, session.number, [*policy.denied]), behind_gateway(request, policy)
        containers.create(request)
        for service, image in environment.services:
            create_service(service, image, request)
        with gateway.starting(sandbox.gateway), sending(store, sandbox) as payload:
            add_workspace(payload, store, plan, fresh, sandbox, delta)
            add_context(payload, lab, sandbox.home, store, fresh.snapshots)
            for path, text in access.indexes.files.items():
                payload.write(f"{sandbox.home}/{path}", text)
            for destination, source in (conversation | private).items():
                if destination not in sandbox.logins:
                    payload.copy(source, destination)
            if not session.only_looks:
                put_back(payload, lab, plan, fresh, sandbox, private)
    except BaseException:
        remove_container(sandbox.container)
        raise
    lab.options, lab.repositories, lab.sandbox = plan.options, fresh.repositories, sandbox
    lab.sessions.append(session)
    return job


def _tool_command(plan: Plan, *, continuing: bool) -> list[str]:
    manifest, prompt = plan.tool.manifest, plan.order.prompt
    if prompt is None or manifest.prompt_command is None:
        return [*((continuing and manifest.continue_command) or manifest.launch_command), *plan.options.tool_arguments]
    template = (continuing and manifest.continue_prompt_command) or manifest.prompt_command
    command = [word.replace("{prompt}", prompt) for word in template]
    # After a `--`, the tool would take the user's flags for more of the prompt.
    place = template.index("--") if "--" in template else len(command)
    return [*command[:place], *plan.options.tool_arguments, *command[place:]]


def _host_variables(plan: Plan, sandbox: Sandbox, policy: Policy | None) -> dict[str, str]:
    variables = {name: os.environ[name] for name in ("TERM", "COLORTERM") if sandbox.terminal and name in os.environ}
    if sandbox.socket:
        variables |= dict.fromkeys(("DOCKER_HOST", "CONTAINER_HOST"), f"unix://{_SOCKET_FOLDER}/{lent_socket.NAME}")
    return variables if policy and policy.filtering else variables | containers.proxy_variables(plan.options.network)


def given_variables(lab: Lab | None, plan: Plan) -> dict[str, str]:
    """The values for -e. No record holds them, so an inherited one comes from the lab's last container."""
    given, names = plan.order.variables, plan.options.variables
    inherited = set(names) - given.keys()
    previous = containers.state(lab.sandbox.container) if inherited and lab and lab.sandbox else None
    values = {name: previous.environment.get(name) for name in inherited} if previous else {}
    if previous and lab and lab.sandbox and lab.sandbox.gateway:
        stand_ins = {key.stand_in for key in plan.tool.manifest.keys}
        values = {name: v for name, v in values.items() if v not in stand_ins} | gateway.held_keys(lab.sandbox.gateway)
    values |= given
    found = {name: os.environ.get(name) if values.get(name) is None else values[name] for name in names}
    if unset := [name for name, value in found.items() if value is None]:
        log.warning("Not set, so not passed to the sandbox (-e NAME=VALUE sets one): %s", name_some(unset))
    return {name: value for name, value in found.items() if value is not None}


def _socket_folder(lab: Lab) -> str:
    if connect().socket is None:
        raise PatchlabError(
            "no_socket", "Podman is remote, so its socket cannot be mounted.", "Pass --deny-socket-mount."
        )
    log.warning("The sandbox gets Podman's socket, and with it control of your account on this machine.")
    (lab.folder / "socket").mkdir(exist_ok=True)
    (lab.folder / "socket").chmod(0o755)
    return str(lab.folder / "socket")
