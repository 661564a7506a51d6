"""The environments that a command's tasks share on one machine, and scratch space for each piece of work."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from patchlab.bench import recipes
from patchlab.bench.task import Task
from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.evidence import report_store
from patchlab.planning.plan import Plan
from patchlab.planning.project_files import ProjectFiles
from patchlab.planning.project_setup import ProjectSetup, set_up_project
from patchlab.planning.request import SessionRequest, with_defaults
from patchlab.planning.sandbox_setup import with_dependencies
from patchlab.planning.specs import base_spec
from patchlab.records.lab import Mount, Options
from patchlab.sandbox.orphans import remove_orphans
from patchlab.settings.project import NetworkSettings, Project, ProjectFile
from patchlab.tools.discovery import Tool, discover
from patchlab.workspace.git import Git
from patchlab.workspace.host import Host
from patchlab.workspace.sources import Source
from patchlab.workspace.store import Store
from patchlab.workspace.workspace_input import WorkspaceInput

_INSTALL_TRIES = 2
_NO_NETWORK_SETTINGS = NetworkSettings()


@dataclass(frozen=True)
class ScratchStore:
    """A folder for work on one task. It is kept among the reports, so that gc removes it after a kill."""

    id: str
    store: Store
    environments: "TaskEnvironments"

    @property
    def folder(self) -> Path:
        return self.store.path.parent

    @property
    def owner(self) -> str:
        return report_store.OWNER_PREFIX + self.id

    def require_setup(self, task: Task, plan: Plan | None = None) -> ProjectSetup:
        environment = self.environments.prepare(self, task, plan)
        if environment.problem and task.installed:
            raise PatchlabError("environment", environment.problem, "")
        return environment.setup


@dataclass(frozen=True)
class TaskEnvironment:
    setup: ProjectSetup  # Its image has the dependencies.
    problem: str  # Why the installation is incomplete, or empty.


class TaskEnvironments:
    def __init__(self, context: Context, objects: Path) -> None:
        """Remove orphaned containers first, since an agent in one may still be spending money."""
        remove_orphans(context)
        self.context, self._objects = context, objects
        self._shell = discover(context, (), "shell").choose("shell")
        self._prepared: dict[str, TaskEnvironment | PatchlabError] = {}
        self._installing: dict[str, threading.Lock] = {}

    @contextmanager
    def scratch(self) -> Iterator[ScratchStore]:
        with report_store.new_report_folder(self.context) as name:
            folder = report_store.folder_of(self.context, name)
            try:
                store = Store(self.context, folder / "store").create()
                store.borrow(self._objects)
                yield ScratchStore(name, store, self)
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def plan(
        self,
        task: Task,
        tool: Tool | None = None,
        options: Options | None = None,
        request: SessionRequest | None = None,
        network: NetworkSettings = _NO_NETWORK_SETTINGS,
    ) -> Plan:
        """A task records its own set-up, so its repository need not be here. Without a tool, it is for the tests."""
        context, root, setup, tool = self.context, Path(task.repository), task.setup, tool or self._shell
        sources = [Source(Host(context, root, Git.as_user(context, root), root, "sha1"), Mount(task.folder, ""))]
        request = request or SessionRequest(mode="idle")
        request = replace(request, variables=with_defaults(context, request, sources).variables)
        options = structs.replace(
            options or Options(network="none"), tool=tool.reference, image=setup.image, install=setup.install
        )
        project = Project(requirements=setup.requirements, network=network, ignore_detected=setup.ignore_detected)
        own = {sources[0].path: recipes.load(setup.recipe, sources[0].path)} if setup.recipe else {}
        return Plan(
            context=context,
            request=request,
            sources=sources,
            options=structs.replace(options, variables=tuple(request.variables)),
            tool=tool,
            project_files=ProjectFiles({root: ProjectFile(root, b"", project)}, own),
            chosen_limits=request.limits,
            sees_later_code=False,  # An index serves the release with the fix, and a cached checkout has it too.
        )

    def prepare(self, scratch: ScratchStore, task: Task, plan: Plan | None = None) -> TaskEnvironment:
        """Build it once for all the tasks that share it. The default plan is for the tests."""
        plan = plan or self.plan(task)
        key = repr((plan.tool.content, plan.tool.version, task.setup))
        if key not in self._prepared:
            with self._installing.setdefault(key, threading.Lock()):
                if key not in self._prepared:
                    try:
                        self._prepared[key] = _prepare(scratch, task, plan)
                    except PatchlabError as error:
                        if error.code not in ("build_failed", "validation_failed", "image_unavailable"):
                            raise
                        self._prepared[key] = error
        if isinstance(found := self._prepared[key], PatchlabError):
            last = found.details.rpartition("\n")[2]
            raise PatchlabError("environment", f"{found.message} {last}".strip(), found.hint, details=found.details)
        return found


def variables_of(plan: Plan) -> dict[str, str]:
    given = {
        name: plan.context.environment.get(name) if value is None else value
        for name, value in plan.request.variables.items()
    }
    return {name: value for name, value in given.items() if value is not None}


def _prepare(scratch: ScratchStore, task: Task, plan: Plan) -> TaskEnvironment:
    tree = recipes.with_files(scratch.store, task.setup.tree, task.setup.recipe)
    workspace, log_file = WorkspaceInput(tree), scratch.folder / "install.log"
    setup = set_up_project(scratch.store, plan, workspace)
    # An install leaves traces of the code that it saw, so no other tree's image may be used for this one.
    setup = replace(setup, installation=replace(setup.installation, origin=tree))
    base = base_spec(plan, workspace, setup, f"patchlab-bench-{scratch.id}", scratch.owner)
    for _ in range(_INSTALL_TRIES):
        spec, installed = with_dependencies(
            scratch.store, plan, base, setup, setup.variables | variables_of(plan), log_file
        )
        if installed:
            break
    problem = "" if setup.complete else "A toolchain or a service could not be installed."
    if not installed:
        problem = f"Installing the dependencies failed: {' '.join(log_file.read_text(errors='replace').split())[-300:]}"
    return TaskEnvironment(
        replace(setup, image=spec.image, installation=replace(setup.installation, steps=[])), problem
    )
