"""Services beside a sandbox. They share its network, so are on localhost, and its processes, so end with it."""

import logging
from collections.abc import Mapping

from patchlab.detection.services import Service
from patchlab.engine import containers, streams
from patchlab.engine.connection import PodmanError
from patchlab.images.project import SERVICE_SCRIPT
from patchlab.records.lab import Sandbox

log = logging.getLogger(__name__)

_READY_SECONDS = 60
_USERS = {"postgresql": "postgres", "redis": "redis", "mariadb": "mysql"}


def create_service(service: Service, image: str, sandbox: containers.Request) -> None:
    containers.create(
        containers.Request(
            name=f"{sandbox.name}-{service.kind}",
            lab=sandbox.lab,
            image=image,
            command=["sh", SERVICE_SCRIPT, service.kind, "run"],
            user=_USERS[service.kind],
            environment={f"SERVICE_{name}": value for name, value in service.settings.items()},
            limits=sandbox.limits,
            joins=sandbox.name,
        )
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


def start_services(sandbox: Sandbox) -> None:
    """Start them beside the running sandbox, and wait until they answer. One that fails is only warned of."""
    for kind in sandbox.services:
        name = f"{sandbox.container}-{kind}"
        try:
            containers.start(name)
            streams.run(name, ["timeout", str(_READY_SECONDS), "sh", SERVICE_SCRIPT, kind, "ready"])
        except PodmanError as error:
            log.warning("The service %s did not come up; see `podman logs %s`. %s", kind, name, error.message)
