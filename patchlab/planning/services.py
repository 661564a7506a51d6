"""Which services a sandbox gets, and their images."""

from collections.abc import Sequence
from dataclasses import dataclass

from patchlab.detection import services
from patchlab.detection.folder import Folder
from patchlab.detection.needs import Needs
from patchlab.detection.services import Service
from patchlab.errors import PatchlabError
from patchlab.images.cache import warn_of_failed_build
from patchlab.images.services import ensure_service_image
from patchlab.planning.plan import Plan
from patchlab.planning.project_files import ProjectFiles
from patchlab.sandbox.services import service_variables
from patchlab.workspace.store import Store


@dataclass(frozen=True)
class ServiceSetup:
    services: list[tuple[Service, str]]  # Each with its image.
    variables: dict[str, str]  # For the sandbox.
    complete: bool


def add_services(needs: Needs, store: Store, tree: str, mounts: Sequence[str], files: ProjectFiles) -> None:
    """Add the services of the projects' own files to those that their dependencies call for. It makes no image."""
    roots = [Folder(store, at, store.entries(store.subtree(tree, at))) for at in mounts]
    composed = [one for root in roots for one in services.from_compose(root) if one.kind not in files.ignored]
    needs.services |= {one.kind: one for one in reversed(composed)}
    for kind in files.services:
        needs.services.setdefault(kind, Service(kind))


def prepare_services(plan: Plan, store: Store, tree: str, needs: Needs) -> ServiceSetup:
    ready = []
    for service in needs.services.values():
        try:
            ready.append((service, ensure_service_image(plan.context, service.kind)))
        except PatchlabError as error:
            warn_of_failed_build(plan.context, service.kind, error)
    variables = service_variables({one.kind: one for one, _ in ready})
    return ServiceSetup(ready, variables, len(ready) == len(needs.services))
