"""The steps between a plan and a finished spec that have to ask git or Podman: images, installs and caches."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from patchlab.context import Context
from patchlab.engine.container_request import proxy_variables
from patchlab.errors import PatchlabError, name_some
from patchlab.gateway.gateway import ensure_gateway_image
from patchlab.gateway.index_settings import find_indexes
from patchlab.gateway.policy import Policy
from patchlab.planning.access import ToolAccess, check_access, with_package_indexes
from patchlab.planning.indexes import brokering_policy
from patchlab.planning.plan import Plan
from patchlab.planning.project_setup import ProjectSetup, set_up_project
from patchlab.planning.specs import base_spec, spec_for_tool
from patchlab.planning.system_packages import with_system_packages
from patchlab.planning.variables import install_variables
from patchlab.records import checkouts
from patchlab.records.lab import Options, SandboxRecord
from patchlab.sandbox.dependencies import Installation, InstallStep, install
from patchlab.sandbox.spec import CacheRequest, SandboxSpec
from patchlab.workspace.ignores import literal
from patchlab.workspace.paths import ancestors, below
from patchlab.workspace.store import FOLDER, Store
from patchlab.workspace.workspace_input import WorkspaceInput


def prepare_tool_spec(
    store: Store,
    plan: Plan,
    workspace: WorkspaceInput,
    name: str,
    owner: str,
    folder: Path,
    *,
    setup: ProjectSetup | None = None,
    previous: SandboxRecord | None = None,
    conversation: Mapping[str, Path] = {},
    socket: str | None = None,
) -> tuple[SandboxSpec, ToolAccess]:
    """For a lab's tool, a verifier or a benchmark's agent. The logs of installs go in `folder`."""
    access = check_access(plan, previous)
    setup = setup or set_up_project(
        store, plan, workspace, access.keyless, resumed=bool(previous), with_gateway=bool(access.policy)
    )
    spec = base_spec(plan, workspace, setup, name, owner)
    with ThreadPoolExecutor(1) as pool:  # The indexes are tried on the image without the dependencies.
        indexed = pool.submit(with_package_indexes, access, plan, setup, spec)
        spec, _ = with_dependencies(store, plan, spec, setup, setup.variables | access.keyless, folder / "install.log")
        access = indexed.result()
    if setup.added.steps:
        spec = _with_added_dependencies(store, plan, spec, setup.added, access, folder / "install-added.log")
    spec = spec_for_tool(spec, plan, access, conversation, socket)
    spec = _with_gateway(plan.context, spec, access.policy, rebuild=plan.request.rebuild)
    return with_cached_checkout(store, plan, spec), access


def with_dependencies(
    store: Store, plan: Plan, spec: SandboxSpec, setup: ProjectSetup, variables: Mapping[str, str], log_file: Path
) -> tuple[SandboxSpec, bool]:
    """The spec on an image with the project's dependencies, and whether all could be installed.

    A standalone tool goes on top, and then the system packages that the lab's tool has installed.
    """
    spec, complete = _with_own_dependencies(store, plan, spec, setup, variables, log_file)
    if setup.tool:
        spec = replace(spec, image=setup.tool.add_to(plan.context, spec.image))
    if plan.installed_packages or setup.added.steps:
        spec = with_system_packages(plan, spec, plan.installed_packages, log_file.parent)
    return spec, complete


def _with_own_dependencies(
    store: Store, plan: Plan, spec: SandboxSpec, setup: ProjectSetup, variables: Mapping[str, str], log_file: Path
) -> tuple[SandboxSpec, bool]:
    _check_external(store, spec.workspace.tree, spec.external)
    if not setup.installation.steps:
        return spec, True
    context, given = plan.context, {name: value for name, value in variables.items() if name in plan.options.variables}
    indexes, safe = (
        find_indexes(context, given),
        install_variables(context, given, secrets=plan.options.network == "open"),
    )

    def with_network(installer: SandboxSpec) -> SandboxSpec:
        if withheld := [
            name for name, value in install_variables(context, given, secrets=True).items() if value != safe[name]
        ]:
            message = f"Install scripts have the open network, so they do not get the secrets in {name_some(withheld)}"
            context.info("secrets_not_installed", message)
        policy = brokering_policy(plan, indexes)
        proxy = {} if policy else proxy_variables(context.environment, "open")
        values = {**proxy, **indexes.variables, **variables, **setup.install_variables, **safe}
        installer = replace(installer, network="open", variables=values)
        return _with_gateway(context, installer, policy)

    # Without the tool's own litter, so that all tools share the image.
    ignored = [*setup.ignored, *map(literal, spec.external)]

    def run(image: str, steps: Sequence[InstallStep], *, has_fallback: bool = False) -> tuple[str, bool]:
        installation = replace(setup.installation, steps=steps, has_fallback=has_fallback)
        return install(
            store, replace(spec, image=image, ignored=ignored), installation, indexes, with_network, log_file
        )

    detected = [one for one in setup.installation.steps if not one.from_recipe]
    image, complete = run(spec.image, detected)
    own = [one for one in setup.installation.steps if one.from_recipe]
    image, succeeded = run(image, own, has_fallback=bool(setup.fallback))
    if not succeeded and not setup.fallback:
        complete = False
    elif not succeeded and setup.fallback and (instead := setup.fallback()).steps != detected:
        image, complete = run(instead.image, instead.steps)
        complete = complete and instead.complete
    return replace(spec, image=image), complete


def with_cached_checkout(store: Store, plan: Plan, spec: SandboxSpec) -> SandboxSpec:
    """Let it take a spare checkout, and ask for more. Those are made with no secret, whatever this sandbox gets."""
    context, files, workspace = plan.context, spec.workspace.files, f"{spec.home}/workspace"
    settings = context.configuration.checkout_cache
    # Podman reads and writes a stopped container's workspace under the volume that is mounted there.
    archived = [*spec.files, *(artifact.container_path for artifact in spec.artifacts)]
    inside = any(below(path, workspace) is not None or below(workspace, path) for path in archived)
    if plan.options.pull_request:  # The cached checkout is of the user's working tree, uncommitted work and all.
        return spec
    if any(bind.writable for bind in spec.binds):  # Its files would have other ids than the sandbox's user.
        return spec
    if inside or files < settings.least_files or not (settings.bytes.value and plan.sees_later_code):
        return spec
    key = checkouts.key_of(context, spec.image, [(str(source.path), source.mount.at) for source in plan.sources])
    if (known := checkouts.load(context, key)) and known.size > settings.bytes.value:
        return spec
    sources = [(str(source.host.root), source.mount) for source in plan.sources]
    selection = Options(include=plan.options.include, exclude=plan.options.exclude)
    request = CacheRequest(key, sources, selection, spec.image, spec.user, spec.home)
    return replace(spec, checkout=key, cache_request=request)


def _with_added_dependencies(
    store: Store, plan: Plan, spec: SandboxSpec, added: Installation, access: ToolAccess, log_file: Path
) -> SandboxSpec:
    """The tool wrote what this runs. So it reaches no more than the tool does, and its image is for this lab alone."""
    assert access.policy
    added = replace(added, origin=added.origin + spec.owner)
    policy = replace(access.policy, keys=(), published=(), held={})

    def with_network(installer: SandboxSpec) -> SandboxSpec:
        return _with_gateway(plan.context, replace(installer, variables=access.variables), policy)

    image, _ = install(store, spec, added, access.indexes, with_network, log_file)
    return replace(spec, image=image)


def _with_gateway(context: Context, spec: SandboxSpec, policy: Policy | None, *, rebuild: bool = False) -> SandboxSpec:
    return (
        replace(spec, policy=policy, gateway_image=ensure_gateway_image(context, rebuild=rebuild)) if policy else spec
    )


def _check_external(store: Store, tree: str, external: Sequence[str]) -> None:
    """Copies and mounts never come back, so they must not replace a file of the repository."""
    for target in external:
        found = store.lookup(tree, [target, *ancestors(target)])
        if clash := [path for path, entry in found.items() if path == target or entry.mode != FOLDER]:
            raise PatchlabError(
                "invalid_copy",
                f"A copy or a volume mount would replace {clash[0]}, which is in the sandbox already.",
                "They are for ignored files. Name another destination, as in --copy SRC:DEST.",
            )
