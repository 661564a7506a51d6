"""Services beside a sandbox. They share its network, so are on localhost, and its processes, so end with it."""

from collections.abc import Mapping

from patchlab.context import Context
from patchlab.detection.services import Service
from patchlab.engine.connection import PodmanError
from patchlab.engine.container_request import ContainerRequest
from patchlab.images.services import SERVICE_SCRIPT
from patchlab.records.lab import SandboxRecord

_READY_SECONDS = 60
_USERS = {"postgresql": "postgres", "redis": "redis", "mariadb": "mysql"}


def service_request(service: Service, image: str, sandbox: ContainerRequest) -> ContainerRequest:
    return ContainerRequest(
        name=f"{sandbox.name}-{service.kind}",
        owner=sandbox.owner,
        image=image,
        command=["sh", SERVICE_SCRIPT, service.kind, "run"],
        user=_USERS[service.kind],
        environment={f"SERVICE_{name}": value for name, value in service.settings.items()},
        limits=sandbox.limits,
        joins=sandbox.name,
    )


def service_variables(services: Mapping[str, Service]) -> dict[str, str]:
    variables = {"REDIS_URL": "redis://localhost:6379"} if "redis" in services else {}
    for kind, scheme, port in (("mariadb", "mysql", 3306), ("postgresql", "postgresql", 5432)):
        if kind in services:
            settings = {"USER": "patchlab", "DATABASE": "test"} | services[kind].settings
            variables["DATABASE_URL"] = f"{scheme}://{settings['USER']}@127.0.0.1:{port}/{settings['DATABASE']}"
            if kind == "postgresql":
                variables |= {"PGHOST": "localhost", "PGUSER": settings["USER"], "PGDATABASE": settings["DATABASE"]}
    return variables


def start_services(context: Context, sandbox: SandboxRecord) -> None:
    """Start them beside the running sandbox, and wait until they answer. One that fails is only warned of."""
    for kind in sandbox.services:
        name = f"{sandbox.container}-{kind}"
        try:
            context.engine.containers.start(name)
            context.engine.commands.run(name, ["timeout", str(_READY_SECONDS), "sh", SERVICE_SCRIPT, kind, "ready"])
        except PodmanError as error:
            context.warn(
                "service_failed", f"The service {kind} did not come up; see `podman logs {name}`. {error.message}"
            )
