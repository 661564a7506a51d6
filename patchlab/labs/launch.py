"""Making the container for a new session."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from patchlab.engine import capacity, containers, streams
from patchlab.errors import PatchlabError, name_some
from patchlab.labs.context import add_context, keep_context
from patchlab.labs.conversation import artifacts_of, saved_conversation
from patchlab.labs.leftovers import unsaved_patterns
from patchlab.labs.plan import Plan
from patchlab.labs.refresh import Refresh, store_of
from patchlab.records.lab import Copy, Lab, Sandbox, Session
from patchlab.sandbox.lifecycle import entry_command
from patchlab.sandbox.payload import sending
from patchlab.tools.credentials import gather_credentials, personal_files
from patchlab.workspace.history import History, pack_history
from patchlab.workspace.paths import ancestors
from patchlab.workspace.store import FOLDER, Store

log = logging.getLogger(__name__)


def prepare_sandbox(lab: Lab, plan: Plan, image: str, fresh: Refresh) -> None:
    """Leave a container that is ready to start, and the lab, not yet saved, with its new session."""
    order, options, manifest = plan.order, plan.options, plan.tool.manifest
    store = store_of(lab)
    _check_copies(store, fresh.tree, options.copies)
    keep_context(lab, order.context)
    credentials = gather_credentials(plan.tool, given=options.variables)
    personal = personal_files(plan.tool)
    conversation = saved_conversation(lab, manifest)
    session = Session(number=len(lab.sessions) + 1, tool=manifest.name, limits=plan.limits, prompt=order.prompt)
    interactive = order.prompt is None and order.mode != "idle"
    sandbox = Sandbox(
        container=f"patchlab-{lab.id}-{session.number}",
        image=image,
        home=manifest.home,
        state="attached",
        launched=order.mode != "idle",
        terminal=interactive and (order.mode == "detached" or streams.at_terminal()),
        baseline=fresh.tree,
        fetched=fresh.tree,
        recorded=fresh.tree,
        rules=fresh.rules,
        ignored=list(manifest.litter),
        unsaved=unsaved_patterns(options.copies, manifest.litter),
        artifacts=artifacts_of(manifest, [*credentials.files, *personal, *manifest.login_files]),
    )
    terminal = {name: os.environ[name] for name in ("TERM", "COLORTERM") if sandbox.terminal and name in os.environ}
    request = containers.Request(
        name=sandbox.container,
        lab=lab.id,
        image=image,
        command=entry_command(_tool_command(plan, continuing=bool(conversation))),
        user=manifest.image_user,
        network=options.network,
        terminal=sandbox.terminal,
        stdin=interactive,
        environment=terminal | credentials.variables | _variables(lab, plan),
        limits=capacity.enforceable(plan.limits),
    )
    if lab.sessions:
        containers.remove(sandbox.container)  # Left by a resume that was killed before it started anything.
    containers.create(request)
    try:
        with sending(store, sandbox) as payload:
            history = History([], [])
            if options.history:
                log.warning("The history from --history may hold files that are withheld or excluded.")
                history = pack_history(store, fresh.snapshots, options.history, payload.packs)
            payload.add_baseline(history.shallow)
            payload.instruct(
                "launch" if sandbox.launched else "idle",
                plan.configuration.return_limits,
                known=fresh.tree,
                timeout=options.timeout,
                parents=history.heads,
            )
            add_context(payload, lab, sandbox.home, store, fresh.snapshots)
            for destination, source in (conversation | personal | credentials.files).items():
                payload.copy(source, destination)
            for copy in options.copies:
                payload.copy_to_workspace(Path(copy.host), copy.destination)
    except BaseException:
        containers.remove(sandbox.container)
        raise
    lab.options, lab.repositories, lab.sandbox = options, fresh.repositories, sandbox
    lab.sessions.append(session)


def _tool_command(plan: Plan, *, continuing: bool) -> list[str]:
    manifest, prompt = plan.tool.manifest, plan.order.prompt
    if prompt is None or manifest.prompt_command is None:
        return [*((continuing and manifest.continue_command) or manifest.launch_command), *plan.options.tool_arguments]
    template = (continuing and manifest.continue_prompt_command) or manifest.prompt_command
    command = [word.replace("{prompt}", prompt) for word in template]
    # After a `--`, the tool would take the user's flags for more of the prompt.
    place = template.index("--") if "--" in template else len(command)
    return [*command[:place], *plan.options.tool_arguments, *command[place:]]


def _variables(lab: Lab, plan: Plan) -> dict[str, str]:
    """The values for -e. No record holds them, so an inherited one comes from the lab's last container."""
    given = plan.order.variables
    inherited = set(plan.options.variables) - given.keys()
    previous = containers.state(lab.sandbox.container) if inherited and lab.sandbox else None
    values = {name: previous.environment.get(name) for name in inherited} if previous else {}
    values |= given
    found = {
        name: os.environ.get(name) if values.get(name) is None else values[name] for name in plan.options.variables
    }
    if unset := [name for name, value in found.items() if value is None]:
        log.warning("Not set, so not passed to the sandbox (-e NAME=VALUE sets one): %s", name_some(unset))
    return {name: value for name, value in found.items() if value is not None}


def _check_copies(store: Store, tree: str, copies: Sequence[Copy]) -> None:
    """A copy never returns, so it must not pass for a change to one of the repository's files."""
    for copy in copies:
        found = store.lookup(tree, [copy.destination, *ancestors(copy.destination)])
        if clash := [path for path, entry in found.items() if path == copy.destination or entry.mode != FOLDER]:
            raise PatchlabError(
                "invalid_copy",
                f"--copy would overwrite {clash[0]}, which is in the sandbox already.",
                "--copy is for ignored files. Name another destination, as in --copy SRC:DEST.",
            )
