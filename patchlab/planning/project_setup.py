"""Everything around the tool that a project needs: the image, with toolchains and dependencies, and the services."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchlab.detection.needs import Needs, Project, detect
from patchlab.errors import PatchlabError, name_some
from patchlab.images.cache import ensure_tool_image, warn_of_failed_build
from patchlab.images.project import ensure_own_image
from patchlab.images.toolchains import ensure_toolchain_image
from patchlab.planning.plan import Plan
from patchlab.planning.project_files import ProjectFiles
from patchlab.planning.services import ServiceSetup, add_services, prepare_services
from patchlab.sandbox.dependencies import Installation, InstallStep
from patchlab.settings.own_recipe import WORKSPACE_VARIABLE, OwnRecipe
from patchlab.workspace.ignores import moved_rules
from patchlab.workspace.paths import join
from patchlab.workspace.snapshot import workspace_path
from patchlab.workspace.store import Store
from patchlab.workspace.workspace_input import WorkspaceInput, hosts_tree


@dataclass(frozen=True)
class ProjectSetup:
    image: str  # Without the dependencies.
    installation: Installation
    variables: dict[str, str]
    ignored: list[str]
    services: ServiceSetup
    tests: list[tuple[str, str]]  # Each project's test command, and its folder.
    complete: bool  # False if a toolchain or a service could not be installed.
    managers: set[str]
    own_image: bool  # Whether the project's recipe made the image.
    added: Installation  # Needed by the tool's changes. It may run only behind the allowlist.


def set_up_project(store: Store, plan: Plan, workspace: WorkspaceInput) -> ProjectSetup:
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
    needs = detect_needs(store, tree, [source.mount.at for source in plan.sources], plan.project_files)
    steps = [_step(store, tree, one) for one in needs.projects]
    ignored = [rule for one in needs.projects for rule in moved_rules(one.finding.ignored, "", one.folder.at)]
    base, variables, rebuild = plan.options.image, dict[str, str](), plan.request.rebuild
    tests, complete = needs.tests, True

    if own := _own_recipe(plan):
        recipe, at, source = own
        place = join(f"{plan.tool.manifest.home}/workspace", at)
        locks = {name: oid for step in steps for name, oid in step.locks.items()}
        commands = [shlex.join(["sh", "-c", one.replace(WORKSPACE_VARIABLE, place)]) for one in recipe.commands]
        try:
            if recipe.image or recipe.containerfile:
                build_tree = store.subtree(hosts, join(at, *recipe.context.relative_to(source).parts))
                base = ensure_own_image(
                    plan.context, recipe, store, build_tree, [origin, *locks.values()], rebuild=rebuild
                )
                needs, steps = replace(needs, projects=[], packages=plan.project_files.packages, suggested=set()), []
            variables = {name: value.replace(WORKSPACE_VARIABLE, place) for name, value in recipe.variables.items()}
            named = _object_ids(store, tree, at, [".devcontainer", *re.findall(r"[\w./-]+", " ".join(recipe.commands))])
            steps += [InstallStep(at, commands, locks | named)] if commands else []
        except PatchlabError as error:
            if error.code != "image_unavailable":
                raise
            plan.context.warn("recipe_unavailable", f"{error.message} The project's needs are detected instead.")

    for line in needs.describe():
        plan.context.info("detected", line)
    image = ensure_tool_image(plan.context, plan.tool, base, rebuild=rebuild)
    try:
        image = ensure_toolchain_image(plan.context, image, plan.tool.manifest, needs, rebuild=rebuild)
    except PatchlabError as error:
        warn_of_failed_build(plan.context, "the project's toolchains and packages", error)
        steps, complete = [], False
    services = prepare_services(plan, store, tree, needs)
    variables = services.variables | variables | plan.project_files.variables
    installation = Installation(tree, steps if plan.options.install and plan.may_install else [], origin)
    complete = complete and services.complete
    added = Installation(tree, [], origin)
    if installation.steps and plan.options.network == "allowlist" and not untouched:
        added = _added_by_tool(store, plan, store.edit(workspace.tree, dict.fromkeys(secrets)), needs, installation)
    managers, own_image = {one.finding.manager for one in needs.projects}, base != plan.options.image
    return ProjectSetup(image, installation, variables, ignored, services, tests, complete, managers, own_image, added)


def _step(store: Store, tree: str, project: Project) -> InstallStep:
    at, finding = project.folder.at, project.finding
    return InstallStep(at, finding.install, _object_ids(store, tree, at, [*finding.locks, ".gitignore"]))


def _added_by_tool(store: Store, plan: Plan, tree: str, needs: Needs, done: Installation) -> Installation:
    """Installs for the tool's changes. New projects are skipped, since the image lacks their toolchains."""
    known = {(one.language, one.folder.at) for one in needs.projects}
    projects = detect_needs(store, tree, [source.mount.at for source in plan.sources], plan.project_files).projects
    steps = [_step(store, tree, one) for one in projects if (one.language, one.folder.at) in known]
    return Installation(tree, [step for step in steps if step not in done.steps], done.origin)


def _object_ids(store: Store, tree: str, folder: str, names: Sequence[str]) -> dict[str, str]:
    """The object ids of the named paths that exist in the folder, other than the folder itself."""
    paths = {posixpath.normpath(join(folder, name)) for name in names} - {folder, "."}
    inside = [path for path in paths if not path.startswith(("/", ".."))]
    return {path: entry.oid for path, entry in sorted(store.lookup(tree, inside).items())}


def detect_needs(store: Store, tree: str, mounts: list[str], files: ProjectFiles) -> Needs:
    needs = detect(store, tree, mounts, files.ignored)
    needs.packages |= files.packages
    add_services(needs, store, tree, mounts, files)
    return needs


def _own_recipe(plan: Plan) -> tuple[OwnRecipe, str, Path] | None:
    """The recipe of the first source that has one, with its mount and folder."""
    recipes = plan.project_files.recipes
    found = [(recipes[one.path], one.mount.at, one.path) for one in plan.sources if one.path in recipes]
    if not found or plan.options.image:
        return None
    recipe = found[0][0]
    plan.context.info("recipe_used", f"Using {recipe.path}")
    if recipe.unsupported:
        plan.context.warn(
            "recipe_unsupported",
            f"Not supported in {recipe.path.name}, and so left out: {name_some(recipe.unsupported, 30)}",
        )
    if len(found) > 1:
        plan.context.warn(
            "recipe_not_used",
            f"A sandbox has one image, so {name_some([str(one.path) for one, _, _ in found[1:]])} is not used.",
        )
    return found[0]
