"""Making the sandbox for a lab's next session."""

from dataclasses import replace
from pathlib import Path

from patchlab.errors import PatchlabError, name_some
from patchlab.labs.briefing import add_briefing, with_briefing_arguments
from patchlab.labs.context_folder import add_context, keep_context
from patchlab.labs.conversation import saved_conversation
from patchlab.labs.extract import fetch_large_leftovers
from patchlab.labs.git_hooks import add_git_hooks
from patchlab.labs.given_secrets import note_given_secrets
from patchlab.labs.lab import Lab
from patchlab.labs.restore import restore_leftovers
from patchlab.labs.tool_hooks import add_activity_hooks, note_signals
from patchlab.labs.tool_settings import with_changed_settings
from patchlab.planning.plan import Plan
from patchlab.planning.sandbox_setup import prepare_tool_spec
from patchlab.records.lab import SandboxRecord, Session
from patchlab.sandbox.payload import Payload
from patchlab.sandbox.sandbox import Sandbox, remove_sandbox
from patchlab.sandbox.service_data import data_of, lab_keeper
from patchlab.sandbox.spec import CacheRequest, SandboxSpec
from patchlab.workspace.workspace_input import WorkspaceInput


def begin_session(lab: Lab, plan: Plan, workspace: WorkspaceInput) -> CacheRequest | None:
    """Give the lab a sandbox that is ready to start. Returns the checkout to cache once the session is over."""
    session, sandbox, cache_request = prepare_session(lab, plan, workspace)
    lab.begin_session(session, sandbox, plan.options, workspace.repositories)
    return cache_request


def prepare_session(
    lab: Lab, plan: Plan, workspace: WorkspaceInput
) -> tuple[Session, SandboxRecord, CacheRequest | None]:
    """Create the sandbox, without saving it in the lab's record."""
    request, store, number = plan.request, lab.store, len(lab.sessions) + 1
    session = Session(
        number=number, tool=plan.options.tool, limits=plan.limits, prompt=request.prompt, role=request.role
    )
    fetch_large_leftovers(lab)
    keep_context(lab, request.context_files)
    spec, access = prepare_tool_spec(
        store,
        with_briefing_arguments(plan),
        workspace,
        name=f"patchlab-{lab.id}-{number}",
        owner=lab.id,
        folder=lab.session_folder(number),
        previous=lab.sandbox,
        conversation={} if session.is_read_only else saved_conversation(lab, plan.tool.manifest),
        socket=_socket_folder(lab) if plan.socket else None,
    )
    spec = with_changed_settings(lab, spec, plan.tool.manifest, access.user_setup.documents, session)
    if spec.services and not session.is_read_only:
        spec = _with_lab_data(lab, spec)
    # A run's instructions come as context too, and hold the tool's own work.
    copied = [*(Path(copy.host) for copy in plan.options.copies), *(() if request.role else request.context_files)]
    note_given_secrets(store, copied, access)

    def add_files(payload: Payload) -> None:
        add_context(payload, store, lab.folder / "context", workspace.snapshots)
        add_briefing(payload, plan, spec, lab.folder / "context", read_only=session.is_read_only)
        add_git_hooks(payload, store, workspace)
        if spec.stdin:
            add_activity_hooks(payload, plan.tool.manifest)
        if not session.is_read_only:
            personal = {**access.user_setup.personal, **access.credentials.files}
            personal |= {f"{spec.home}/{name}": path for name, path in access.user_setup.files.items()}
            restore_leftovers(payload, lab, plan, workspace, personal)

    lab.context.cancellation.check()
    if lab.record.ready:
        remove_sandbox(lab.context.engine, spec.name)  # A killed command may have left it, never started.
    sandbox = Sandbox.create(store, spec, add_files).record
    if spec.stdin:
        note_signals(sandbox, plan.tool.manifest)
    if sandbox.gateway:
        sandbox.gateway.session = number
    return session, sandbox, spec.cache_request


def _with_lab_data(lab: Lab, spec: SandboxSpec) -> SandboxSpec:
    keeper = lab_keeper(lab.id)
    kept = data_of(lab.context.engine, keeper).keys() if lab.sessions else set[str]()
    new = [one.title for one in spec.services if one.volumes and not kept & set(one.volumes.values())]
    if new and kept - {data for one in spec.services for data in one.volumes.values()}:
        message = (
            f"Starting with no data, since the lab's is from other images: {name_some(new)}. The old data is kept."
        )
        lab.context.warn("service_data_unused", message)
    return replace(spec, data_keeper=keeper)


def _socket_folder(lab: Lab) -> str:
    if lab.context.engine.connection.socket is None:
        raise PatchlabError(
            "no_socket", "Podman is remote, so its socket cannot be mounted.", "Pass --deny-socket-mount."
        )
    lab.context.warn(
        "socket_mounted", "The sandbox gets Podman's socket, and with it control of your account on this machine."
    )
    (lab.folder / "socket").mkdir(exist_ok=True)
    (lab.folder / "socket").chmod(0o755)
    return str(lab.folder / "socket")
