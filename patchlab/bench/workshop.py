"""One machine's share of a command: scratch space for each piece of work, and the environments that they share."""

import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from patchlab.bench.task import Task
from patchlab.engine import capacity, containers
from patchlab.errors import PatchlabError
from patchlab.evidence import shelf
from patchlab.labs.environment import Environment, prepare_environment
from patchlab.labs.outfit import bare_request, describe_sandbox, with_dependencies
from patchlab.labs.plan import Order, Plan, with_defaults
from patchlab.labs.recovery import recover
from patchlab.labs.refresh import Refresh
from patchlab.labs.requirements import Requirements
from patchlab.records import catalogue
from patchlab.records.lab import Mount, Options
from patchlab.sandbox.lifecycle import remove_container
from patchlab.settings.configuration import CheckoutCache, load_configuration
from patchlab.settings.project import NetworkWishes, Project, ProjectFile
from patchlab.settings.values import Size
from patchlab.tools.discovery import Tool, discover
from patchlab.workspace.git import Git
from patchlab.workspace.host import Host
from patchlab.workspace.sources import Source
from patchlab.workspace.store import Store

_INSTALL_TRIES = 2
_NO_WISHES = NetworkWishes()


@dataclass(frozen=True)
class Desk:
    """Where one task is worked on. It is a verification that never gets a report, so `gc` knows it after a kill."""

    id: str
    store: Store

    @property
    def folder(self) -> Path:
        return self.store.path.parent


@dataclass(frozen=True)
class Prepared:
    environment: Environment  # Its image has the dependencies.
    problem: str  # Why not all of them, if so.


class Workshop:
    def __init__(self, objects: Path) -> None:
        # A cached checkout would be of the repository as it is today, with every fix in it.
        self._configuration = structs.replace(load_configuration(), checkout_cache=CheckoutCache(bytes=Size(0)))
        self._objects = objects
        self._shell = discover((), "shell").choose("shell")
        self._prepared: dict[str, Prepared | PatchlabError] = {}
        self._installing = threading.Lock()
        self._owners: set[str] = set()

    @contextmanager
    def desk(self) -> Iterator[Desk]:
        with shelf.gathering() as name, self.owning(shelf.OWNER_PREFIX + name):
            try:
                store = Store(shelf.folder_of(name) / "store")
                store.create()
                store.borrow(self._objects)
                yield Desk(name, store)
            finally:
                shutil.rmtree(shelf.folder_of(name), ignore_errors=True)

    @contextmanager
    def owning(self, label: str) -> Iterator[None]:
        self._owners.add(label)
        try:
            yield
        finally:
            self._owners.discard(label)

    def abort(self) -> bool:
        """Take the containers from under the work in hand, so that it ends. False once there is none."""
        if self._owners:
            with suppress(PatchlabError):
                for name, owner, _ in containers.listing():
                    if owner in self._owners:
                        remove_container(name)
        return bool(self._owners)

    def plan(
        self,
        task: Task,
        tool: Tool | None = None,
        options: Options | None = None,
        order: Order | None = None,
        network: NetworkWishes = _NO_WISHES,
    ) -> Plan:
        """Without a tool, it is for the tests. The repository need not be on this machine."""
        root, setup, tool = Path(task.repository), task.setup, tool or self._shell
        sources = [Source(Host(root, Git.as_user(root), root), Mount(task.folder, ""))]
        order = order or Order(mode="idle")
        order = replace(order, variables=with_defaults(order, self._configuration, sources).variables)
        options = structs.replace(
            options or Options(network="none"),
            tool=tool.manifest.name,
            image=setup.image,
            install=setup.install,
            variables=tuple(order.variables),
        )
        project = Project(requirements=setup.requirements, network=network, ignore_detected=setup.ignore_detected)
        requirements = Requirements({root: ProjectFile(root, b"", project)}, {})
        plan = Plan(order, self._configuration, sources, options, tool, [], order.limits, requirements, [], False)
        return replace(plan, opens_indexes=False)  # An index would serve the release that has the fix.

    def prepare(self, desk: Desk, task: Task, plan: Plan) -> Prepared:
        """Made once for all the tasks that share it, and one at a time."""
        key = repr((plan.tool.content, task.setup))
        if key not in self._prepared:
            with self._installing:
                if key not in self._prepared:
                    try:
                        self._prepared[key] = _prepare(desk, task, plan)
                    except PatchlabError as error:
                        if error.code not in ("build_failed", "validation_failed", "image_unavailable"):
                            raise
                        self._prepared[key] = error
        if isinstance(found := self._prepared[key], PatchlabError):
            last = found.details.rpartition("\n")[2]
            raise PatchlabError("environment", f"{found.message} {last}".strip(), found.hint, details=found.details)
        return found


def at(tree: str) -> Refresh:
    """A workspace with no repository behind it, and so with no history or summary of one."""
    return Refresh([], [], tree, [], {})


def variables_of(plan: Plan) -> dict[str, str]:
    given = {name: os.environ.get(name) if value is None else value for name, value in plan.order.variables.items()}
    return {name: value for name, value in given.items() if value is not None}


def _prepare(desk: Desk, task: Task, plan: Plan) -> Prepared:
    fresh, log_file = at(task.setup.tree), desk.folder / "install.log"
    environment = prepare_environment(desk.store, plan, fresh)
    # An install leaves traces of the code that it saw, so no other tree's image may stand in for this one's.
    environment = replace(environment, installation=replace(environment.installation, origin=task.setup.tree))
    sandbox = describe_sandbox(desk.store, plan, fresh, environment, f"patchlab-bench-{desk.id}")
    request = bare_request(plan, sandbox, environment, shelf.OWNER_PREFIX + desk.id)
    variables = environment.variables | variables_of(plan)
    for _ in range(_INSTALL_TRIES):
        image, whole = with_dependencies(desk.store, plan, sandbox, request, environment, variables, log_file)
        if whole:
            break
    problem = "" if environment.complete else "A toolchain or a service could not be installed."
    if not whole:
        problem = f"Installing the dependencies failed: {' '.join(log_file.read_text(errors='replace').split())[-300:]}"
    return Prepared(
        replace(environment, image=image, installation=replace(environment.installation, steps=[])), problem
    )


def clear_up() -> None:
    """Remove what killed commands left, since an agent may still be running there, and spending."""
    capacity.machine()  # With no Podman, this says so before any work begins.
    recover([lab for lab in catalogue.load_all() if not lab.ready])
    for name, owner, _ in containers.listing():
        if owner.startswith(shelf.OWNER_PREFIX) and not shelf.is_being_gathered(owner.removeprefix(shelf.OWNER_PREFIX)):
            remove_container(name)
    for folder in shelf.abandoned():
        shutil.rmtree(folder, ignore_errors=True)
