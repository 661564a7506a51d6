"""What every sandbox of a project gets, whether a tool or the tests are to run in it."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from patchlab.engine import capacity, containers, streams
from patchlab.errors import PatchlabError, name_some
from patchlab.gateway import lifecycle as gateway
from patchlab.gateway.index_settings import find_indexes
from patchlab.gateway.indexes import Indexes
from patchlab.gateway.policy import Policy
from patchlab.labs.access import Access
from patchlab.labs.checkouts import Job
from patchlab.labs.environment import Environment
from patchlab.labs.indexes import brokering_policy
from patchlab.labs.plan import Plan
from patchlab.labs.refresh import Refresh, write_rules
from patchlab.labs.variables import for_install
from patchlab.records import checkouts
from patchlab.records.lab import Options, Sandbox
from patchlab.sandbox import dependencies, overlay
from patchlab.sandbox.dependencies import Installation, Route
from patchlab.sandbox.lifecycle import entry_command
from patchlab.sandbox.payload import Payload
from patchlab.workspace.history import History, pack_history
from patchlab.workspace.ignores import literal
from patchlab.workspace.paths import ancestors, below
from patchlab.workspace.store import FOLDER, Store

log = logging.getLogger(__name__)


def describe_sandbox(store: Store, plan: Plan, fresh: Refresh, environment: Environment, name: str) -> Sandbox:
    order, manifest = plan.order, plan.tool.manifest
    mounted = [path for bind in plan.binds if (path := below(bind.destination, f"{manifest.home}/workspace"))]
    guests = [*(copy.destination for copy in plan.options.copies), *mounted]
    _check_guests(store, fresh.tree, guests)
    ignored = [*environment.ignored, *manifest.litter, *map(literal, guests)]
    launched = order.mode != "idle"
    return Sandbox(
        container=name,
        image=environment.image,
        home=manifest.home,
        state="attached",
        launched=launched,
        terminal=launched and order.prompt is None and (order.mode == "detached" or streams.at_terminal()),
        baseline=fresh.tree,
        fetched=fresh.tree,
        recorded=fresh.tree,
        rules=write_rules(store, fresh, ignored),
        ignored=ignored,
        guests=guests,
        services=[service.kind for service, _ in environment.services],
    )


def bare_request(plan: Plan, sandbox: Sandbox, environment: Environment, owner: str) -> containers.Request:
    """With no network, mounts or variables."""
    return containers.Request(
        name=sandbox.container,
        lab=owner,
        image=sandbox.image,
        command=entry_command([]),
        user=plan.tool.manifest.image_user,
        limits=capacity.enforceable(plan.limits),
        hosts={host: "127.0.0.1" for service, _ in environment.services for host in service.hosts},
    )


def with_dependencies(
    store: Store,
    plan: Plan,
    sandbox: Sandbox,
    request: containers.Request,
    environment: Environment,
    variables: Mapping[str, str],
    log_file: Path,
) -> tuple[str, bool]:
    """The image to run, and whether everything was installed in it."""
    if not environment.installation.steps:
        return sandbox.image, True
    given = {name: value for name, value in variables.items() if name in plan.options.variables}
    indexes, safe = find_indexes(given), for_install(given, secrets=plan.options.network == "open")
    request = replace(request, network="open", environment={**indexes.variables, **variables, **safe})

    def policy() -> Policy | None:
        if withheld := [name for name, value in for_install(given, secrets=True).items() if value != safe[name]]:
            log.info("Install scripts have the open network, so they do not get the secrets in %s", name_some(withheld))
        return brokering_policy(plan, indexes)

    return _install(store, plan, sandbox, request, environment.installation, indexes, policy, log_file)


def with_added_dependencies(
    store: Store,
    plan: Plan,
    sandbox: Sandbox,
    request: containers.Request,
    job: Installation,
    access: Access,
    log_file: Path,
) -> str:
    """The tool wrote what this runs. So it reaches no more than the tool does, and its image is for this lab alone."""
    assert access.policy
    job, closed = replace(job, origin=job.origin + request.lab), replace(access.policy, keys=(), published=(), held={})
    request = replace(request, image=sandbox.image, environment=access.variables)
    log_file = log_file.with_stem(f"{log_file.stem}-added")
    return _install(store, plan, sandbox, request, job, access.indexes, lambda: closed, log_file)[0]


def _install(
    store: Store,
    plan: Plan,
    sandbox: Sandbox,
    request: containers.Request,
    job: Installation,
    indexes: Indexes,
    policy: Callable[[], Policy | None],
    log_file: Path,
) -> tuple[str, bool]:
    request = replace(request, name=f"{sandbox.container}-install")

    @contextmanager
    def connect() -> Iterator[containers.Request]:
        if chosen := policy():
            with gateway.serving(request, chosen, plan.configuration) as (behind, _):
                yield behind
        else:
            yield replace(request, environment={**containers.proxy_variables("open"), **request.environment})

    installing = structs.replace(sandbox, container=request.name, baseline=job.tree, logins=[])
    return dependencies.install(store, installing, Route(indexes, connect), job, log_file, rebuild=plan.order.rebuild)


def use_cache(
    store: Store, plan: Plan, fresh: Refresh, sandbox: Sandbox, sent: Sequence[str]
) -> tuple[overlay.Delta | None, Job | None]:
    files = sum(snapshot.files for snapshot in fresh.snapshots)
    # Podman reads and writes a stopped container's workspace in the shared volume itself.
    archived = [*sent, *(artifact.container_path for artifact in sandbox.artifacts)]
    inside = any(below(path, sandbox.workspace) is not None or below(sandbox.workspace, path) for path in archived)
    settings = plan.configuration.checkout_cache
    if inside or files < settings.least_files or not settings.bytes.value:
        return None, None
    key = checkouts.key_of(sandbox.image, [(str(source.path), source.mount.at) for source in plan.sources])
    delta = overlay.find_delta(store, key, fresh.tree)
    sandbox.checkout = delta.checkout.name if delta else None
    unusable = (known := checkouts.load(key)) and known.name is None
    if unusable or plan.options.lets_secrets_in or (delta and len(delta.new) < max(200, files // 20)):
        return delta, None
    sources = [(str(source.host.root), source.mount) for source in plan.sources]
    selection = Options(include=plan.options.include, exclude=plan.options.exclude)
    return delta, Job(key, sources, selection, sandbox.image, plan.tool.manifest.image_user, sandbox.home)


def add_workspace(
    payload: Payload, store: Store, plan: Plan, fresh: Refresh, sandbox: Sandbox, delta: overlay.Delta | None
) -> None:
    options, history = plan.options, History([], [])
    if options.history:
        log.warning("The history from --history may hold files that are withheld or excluded.")
        history = pack_history(store, fresh.snapshots, options.history, payload.packs)
    payload.add_baseline(history.shallow, delta)
    payload.instruct(
        "launch" if sandbox.launched else "idle",
        plan.configuration.return_limits,
        known=fresh.tree,
        timeout=options.timeout,
        parents=history.heads,
    )
    for copy in options.copies:
        payload.copy_to_workspace(Path(copy.host), copy.destination)


def _check_guests(store: Store, tree: str, guests: Sequence[str]) -> None:
    """A copy or a mount never returns, so it must not pass for a change to one of the repository's files."""
    for guest in guests:
        found = store.lookup(tree, [guest, *ancestors(guest)])
        if clash := [path for path, entry in found.items() if path == guest or entry.mode != FOLDER]:
            raise PatchlabError(
                "invalid_copy",
                f"A copy or a volume mount would replace {clash[0]}, which is in the sandbox already.",
                "They are for ignored files. Name another destination, as in --copy SRC:DEST.",
            )
