"""Everything around the tool that a project needs: the image, with toolchains and dependencies, and the services."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from patchlab.context import Context
from patchlab.detection.needs import Needs, Project, detect
from patchlab.images.failures import Retry
from patchlab.images.standalone import StandaloneTool
from patchlab.planning.image_setup import prepare_image
from patchlab.planning.plan import Plan
from patchlab.planning.project_files import ProjectFiles
from patchlab.planning.recipe_setup import RecipeInput, prepare_recipe
from patchlab.planning.services import ServiceSetup, add_services, prepare_services
from patchlab.sandbox.dependencies import Installation, InstallStep, object_ids
from patchlab.workspace.history.packing import pack_history
from patchlab.workspace.ignores import moved_rules
from patchlab.workspace.snapshot import workspace_path
from patchlab.workspace.store import Store
from patchlab.workspace.workspace_input import WorkspaceInput, hosts_tree

_NOT_INSTALLED = (
    "The tool has changed the project's dependencies, but the lab has no network, so yours are installed instead. "
    "`--network allowlist` installs the tool's."
)


@dataclass(frozen=True)
class Toolchains:
    image: str
    steps: list[InstallStep]  # For the projects whose toolchains these are.
    complete: bool
    tool: StandaloneTool | None


@dataclass(frozen=True, kw_only=True)
class ProjectSetup:
    image: str  # Without the dependencies.
    tool: StandaloneTool | None  # Set if the image lacks the tool, which then goes on top of the dependencies.
    installation: Installation
    variables: dict[str, str]
    install_variables: dict[str, str]  # For those of them that may hold a secret, the values for an install.
    ignored: list[str]
    services: ServiceSetup
    tests: list[tuple[str, str]]  # Each project's test command, and its folder.
    complete: bool  # False if a toolchain or a service could not be installed.
    managers: set[str]
    own_image: bool  # Whether the project's recipe made the image.
    added: Installation  # Needed by the tool's changes. It may run only behind the allowlist.
    fallback: Callable[[], Toolchains] | None  # For when the recipe's commands fail.


def set_up_project(
    store: Store,
    plan: Plan,
    workspace: WorkspaceInput,
    given: Mapping[str, str] = {},
    *,
    resumed: bool = False,
    with_gateway: bool = False,
) -> ProjectSetup:
    """`given` are the values for -e, as the sandbox is to have them. `with_gateway` may build that image too."""
    # Installs and builds have the open network. Unless the tool has it too, they see only the host's files, so that
    # the tool cannot use them to get out. Dependencies that the tool added are installed behind its own gateway.
    untouched = all(one.base == one.result for one in workspace.repositories)
    hosts = workspace.tree if untouched else hosts_tree(store, workspace.snapshots)
    tree = workspace.tree if plan.options.network == "open" else hosts
    secrets = sorted(workspace_path(path, one.mounts) for one in workspace.snapshots for path in one.secrets)
    if plan.options.lets_secrets_in:  # No image may hold one.
        tree, hosts = (store.edit(one, dict.fromkeys(secrets)) for one in (tree, hosts))
    origin = repr(([str(one.path) for one in plan.sources], plan.options.include, plan.options.exclude, secrets))
    if plan.options.pull_request:  # What a stranger's install scripts make must serve no other code.
        origin += f" pull request {hosts}"
    if not plan.sees_later_code:  # A recipe's image may hold the code that it was built on.
        origin += f" task {hosts}"
    retry: Retry = "always" if plan.request.rebuild else "never" if resumed else "hopeful"

    needs = detect_needs(store, tree, [source.mount.at for source in plan.sources], plan.project_files)
    for line in needs.describe():
        plan.context.info("detected", line)
    steps = [_step(store, tree, one) for one in needs.projects]
    locks = {name: oid for step in steps for name, oid in step.locks.items()}
    recipe = None
    if plan.project_files.recipes and not plan.options.image:
        recipe = prepare_recipe(RecipeInput(plan, store, tree, hosts, origin, locks, given, retry), needs)

    def cache_history(context: Context) -> None:
        """The first search of a history for secrets takes seconds. What it finds is said when the pack is used."""
        with store.scratch() as folder:
            pack_history(Store(replace(context, emit=lambda _event: None), store.path), workspace, folder)

    def toolchains(left_out: Collection[str]) -> Toolchains:
        kept = [(one, step) for one, step in zip(needs.projects, steps, strict=True) if one.language not in left_out]
        wanted = replace(needs, projects=[one for one, _ in kept])
        image, complete, tool = prepare_image(
            plan, recipe, wanted, retry, with_gateway=with_gateway, while_building=cache_history
        )
        return Toolchains(image, [step for _, step in kept] if complete else [], complete, tool)

    chosen = toolchains(recipe.languages if recipe else ())
    services = prepare_services(plan, store, tree, needs)
    wanted = [*chosen.steps, *(recipe.steps(chosen.image) if recipe else ())]
    installation = Installation(tree, wanted if plan.options.install and plan.may_install else [], origin, retry)
    added = replace(installation, steps=[])
    if installation.steps and plan.options.network != "open" and not untouched:
        changed = store.edit(workspace.tree, dict.fromkeys(secrets))
        done = [one for one, step in zip(needs.projects, steps, strict=True) if step in chosen.steps]
        added = _added_by_tool(store, plan, changed, done, installation)
    if added.steps and plan.options.network == "none":
        plan.context.warn("dependencies_not_installed", _NOT_INSTALLED)
        added = replace(added, steps=[])
    variables, safe = recipe.variables(chosen.image) if recipe else ({}, {})
    return ProjectSetup(
        image=chosen.image,
        tool=chosen.tool,
        installation=replace(installation, is_users_own=tree == hosts and bool(workspace.repositories)),
        variables=services.variables | variables | plan.project_files.variables,
        install_variables={name: value for name, value in safe.items() if name not in plan.project_files.variables},
        ignored=[rule for one in needs.projects for rule in moved_rules(one.finding.ignored, "", one.folder.at)],
        services=services,
        tests=needs.tests,
        complete=chosen.complete and services.complete,
        managers={one.finding.manager for one in needs.projects},
        own_image=bool(recipe and recipe.has_own_layers),
        added=added,
        fallback=(lambda: toolchains(())) if recipe and needs.projects else None,
    )


def detect_needs(store: Store, tree: str, mounts: list[str], files: ProjectFiles) -> Needs:
    needs = detect(store, tree, mounts, files.ignored)
    needs.packages |= files.packages
    add_services(needs, store, tree, mounts, files)
    return needs


def _step(store: Store, tree: str, project: Project) -> InstallStep:
    at, finding = project.folder.at, project.finding
    return InstallStep(at, finding.install, object_ids(store, tree, at, [*finding.locks, ".gitignore"]))


def _added_by_tool(store: Store, plan: Plan, tree: str, known: list[Project], done: Installation) -> Installation:
    """Installs for the tool's changes. New projects are skipped, since the image lacks their toolchains."""
    places = {(one.language, one.folder.at) for one in known}
    projects = detect_needs(store, tree, [source.mount.at for source in plan.sources], plan.project_files).projects
    steps = [_step(store, tree, one) for one in projects if (one.language, one.folder.at) in places]
    return replace(done, tree=tree, steps=[step for step in steps if step not in done.steps])
