"""Which services a sandbox gets, and their images."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from patchlab.context import Context
from patchlab.detection.compose_files import TreeFiles
from patchlab.detection.needs import Needs
from patchlab.detection.service_ports import with_ports
from patchlab.detection.services import KINDS, Service, Services
from patchlab.errors import PatchlabError
from patchlab.gateway.gateway import ensure_gateway_image
from patchlab.images.cache import warn_of_failed_build
from patchlab.images.services import ensure_service_image
from patchlab.planning.compose_services import from_source, from_tree
from patchlab.planning.plan import Plan
from patchlab.planning.project_files import ProjectFiles
from patchlab.planning.service_specs import forwarder_spec, image_spec, service_variables, stand_in_spec
from patchlab.sandbox.services import ServiceSpec
from patchlab.workspace.store import Store


@dataclass(frozen=True)
class ServiceSetup:
    services: list[ServiceSpec]  # In the order of starting.
    variables: dict[str, str]  # For the sandbox and its installs. None holds a password.
    complete: bool  # False if one of Patchlab's own images could not be built.


def add_services(needs: Needs, store: Store, tree: str, mounts: Sequence[str], files: ProjectFiles) -> None:
    """Add the services of the projects' own files to those that their dependencies call for. It makes no image."""
    workspace = TreeFiles(store, tree)
    if files.compose is None:
        found = [from_tree(workspace, at, files.ignored) for at in mounts]
    else:
        found = [from_source(one, workspace, files.admitted, files.ignored) for one in files.compose.values()]
    _add(needs, found, files.services, files.ignored)


def add_task_services(needs: Needs, store: Store, tree: str, ignored: Collection[str]) -> None:
    """The same for a benchmark's task."""
    _add(needs, [from_tree(TreeFiles(store, tree), "", ignored)], (), ignored)


def _add(
    needs: Needs, found: Sequence[tuple[list[Service], list[str]]], asked: Sequence[str], ignored: Collection[str]
) -> None:
    services, composed = Services(), dict[str, Service]()
    for some, notes in found:
        services.notes += notes
        for one in some:
            if composed.setdefault(one.name, one) is not one:
                services.notes.append(f"Not started, since another source has a service of that name: {one.name}")
    placed, notes = with_ports([*composed.values()])
    services.notes += notes
    for one in placed:
        is_first = one.kind and not one.moved and one.kind not in services
        key = one.kind if is_first else f"{one.name} (Compose)" if one.name in KINDS else one.name
        detected = needs.services.get(one.kind, one)
        services[key] = replace(one, extensions=tuple(sorted({*one.extensions, *detected.extensions})))
    taken = {port: one.name for one in placed for port in one.addresses}
    for one in [*needs.services.values(), *map(Service, asked)]:
        if one.kind not in services and one.port in taken:
            services.notes.append(f"Not started, since {taken[one.port]} has its port, {one.port}: {one.kind}")
        else:
            services.setdefault(one.kind, one)
    needs.services = services
    needs.suggested |= {KINDS[one.kind].client for one in services.values() if one.kind} - {*ignored, *needs.packages}


def prepare_services(plan: Plan, store: Store, tree: str, needs: Needs) -> ServiceSetup:
    context, ready, complete = plan.context, list[tuple[Service, ServiceSpec]](), True
    for service in needs.services.values():
        try:
            spec = _from_own_image(context, service)
            if not spec and service.kind:
                spec = stand_in_spec(service, ensure_service_image(context, service.kind, service.extensions))
            ready += [(service, spec)] if spec else []
        except PatchlabError as error:
            warn_of_failed_build(context, service.kind, error)
            complete = False
    specs = [spec for _, spec in ready]
    if forwards := {outer: inner for service, _ in ready for outer, inner in service.forwards.items()}:
        try:
            specs.insert(0, forwarder_spec(forwards, ensure_gateway_image(context, rebuild=False)))
        except PatchlabError as error:
            warn_of_failed_build(context, "the relay for the services' published ports", error)
            complete = False
    return ServiceSetup(specs, service_variables(ready), complete)


def _from_own_image(context: Context, service: Service) -> ServiceSpec | None:
    if service.without_image or not (service.written and (name := service.written.image)):
        return None
    images, chosen = context.engine.images, context.configuration.base_image_overrides.get(name, name)
    try:
        return image_spec(service, images.find(chosen) or images.pull(chosen))
    except PatchlabError as error:
        if error.code != "image_unavailable":
            raise
        outcome = (
            f"{service.stand_in} stands in for {service.name}" if service.kind else f"{service.name} is not started"
        )
        context.warn("service_image_unavailable", f"{error.message} So {outcome}. {error.hint}")
        return None
