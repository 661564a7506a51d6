"""The containers for services, and the variables that lead programs to them. These functions only compute."""

import hashlib
import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from patchlab.detection.services import Service
from patchlab.engine.images import Image
from patchlab.images.services import SERVICE_SCRIPT
from patchlab.sandbox.services import Readiness, ServiceSpec, variables_of
from patchlab.workspace.paths import below

_STAND_IN_USERS = {"postgresql": "postgres", "redis": "redis", "mariadb": "mysql"}
_PORT_VARIABLES = {"postgresql": "PGPORT", "mariadb": "MYSQL_TCP_PORT"}
_INIT_SCRIPTS = "/docker-entrypoint-initdb.d"
_RELAY = """for one; do
    socat -t 60 "TCP4-LISTEN:${one%:*},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=512" \\
        "TCP4:127.0.0.1:${one#*:},nodelay" &
done; wait"""


@dataclass(frozen=True)
class _Login:
    user: str
    password: str
    database: str


def _login(service: Service) -> _Login:
    """By the variables that the usual images take."""
    if not (written := service.written):
        return _Login("patchlab", "", "test")

    def setting(pattern: str) -> str:
        for name, value in written.environment.items():
            if value and re.fullmatch(pattern, name):
                return value
            if re.fullmatch(f"({pattern})_FILE", name) and isinstance(content := service.files.get(value), bytes):
                return content.decode(errors="replace").replace("\0", "").strip()
        return ""

    if service.kind == "postgresql":
        user = setting("POSTGRES(QL)?_USER(NAME)?") or "postgres"
        return _Login(user, setting("POSTGRES(QL)?_PASSWORD"), setting("POSTGRES(QL)?_(DB|DATABASE)") or user)
    if service.kind == "mariadb":
        user = setting("(MYSQL|MARIADB)_USER") or "root"
        password = setting(f"(MYSQL|MARIADB)_{'ROOT_' * (user == 'root')}PASSWORD")
        return _Login(user, password, setting("(MYSQL|MARIADB)_DATABASE") or "test")
    words = [*(written.command or ()), *setting("REDIS_ARGS").split()]
    given = re.search(r"""--requirepass ["']?([^\s"']*)""", " ".join(words))
    password = given[1] if given else setting("(REDIS|VALKEY)_PASSWORD") * ("bitnami" in (written.image or ""))
    return _Login("", setting(re.escape(password.strip("${}"))) if password.startswith("$") else password, "")


def _variables(service: Service, *, with_password: bool) -> dict[str, str]:
    login = _login(service)
    password = f":{quote(login.password, safe='')}" if with_password and login.password else ""
    if service.kind == "redis":
        return {"REDIS_URL": f"redis://{password and f'default{password}@'}localhost:{service.port}"}
    place = f"{quote(login.user, safe='')}{password}@127.0.0.1:{service.port}/{quote(login.database, safe='')}"
    if service.kind == "mariadb":
        return {"DATABASE_URL": f"mysql://{place}"}
    variables = {"PGHOST": "localhost", "PGUSER": login.user, "PGDATABASE": login.database}
    variables |= {"PGPORT": str(service.port)} if service.port != 5432 else {}
    return variables | {"DATABASE_URL": f"postgresql://{place}"} | ({"PGPASSWORD": login.password} if password else {})


def _client_variables(service: Service, *, checks_password: bool) -> dict[str, str]:
    return _variables(service, with_password=checks_password) if service.kind and not service.moved else {}


def service_variables(ready: Sequence[tuple[Service, ServiceSpec]]) -> dict[str, str]:
    """Those that hold no password. The others may come from a withheld file, so only a ServiceSpec has them."""
    plain = {pair for service, _ in ready for pair in _client_variables(service, checks_password=False).items()}
    return dict(pair for pair in variables_of([spec for _, spec in ready]).items() if pair in plain)


def _common(service: Service, image: str) -> ServiceSpec:
    conditions = service.written.depends_on if service.written else {}
    return ServiceSpec(
        name=f"compose-{service.name}" if service.written else service.kind,
        title=service.name,
        kind=service.kind,
        image=image,
        hosts=service.hosts,
        ports=service.addresses,
        readiness=Readiness(after={f"compose-{name}": condition for name, condition in conditions.items()}),
    )


def _data(*parts: object) -> str:
    """Another image, such as another major version, may not be able to read the data, and so gets its own."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def stand_in_spec(service: Service, image: str) -> ServiceSpec:
    login, spec = _login(service), _common(service, image)
    settings = {"USER": login.user, "PASSWORD": login.password, "DATABASE": login.database, "PORT": str(service.port)}
    settings["EXTENSIONS"] = " ".join(service.extensions)
    scripts = {path: one for path, one in service.files.items() if below(path, _INIT_SCRIPTS)}
    return replace(
        spec,
        origin=service.stand_in,
        entrypoint=["sh", SERVICE_SCRIPT, service.kind, "run"],
        user=_STAND_IN_USERS[service.kind],
        folder="/",
        environment={f"SERVICE_{name}": value for name, value in settings.items()},
        files=scripts,
        volumes={"/data": _data(service.name, service.kind)},
        stop_signal=signal.SIGINT if service.kind == "postgresql" else None,  # On SIGTERM it waits for its clients.
        readiness=replace(spec.readiness, ports=[service.port], failures="/data/failed" if scripts else ""),
        variables=_client_variables(service, checks_password=service.kind == "redis"),
    )


def image_spec(service: Service, image: Image) -> ServiceSpec:
    written = service.written
    assert written
    spec, environment, arguments = _common(service, image.id), dict(written.environment), written.command
    if service.moved and service.kind in _PORT_VARIABLES:
        environment[_PORT_VARIABLES[service.kind]] = str(service.port)
    elif service.moved:
        arguments = (*(arguments or image.arguments), "--port", str(service.port))
    volumes = {path.rstrip("/"): None for path in image.volumes} | dict(service.volumes)
    health = written.health
    readiness = replace(spec.readiness, ports=[service.port] if service.kind else [*service.ports])
    if health and health.command and not service.moved:
        readiness = replace(readiness, health=[*health.command], seconds=5 if service.kind else health.seconds)
        readiness = readiness if service.kind else replace(readiness, ports=[])
    return replace(
        spec,
        origin=written.image or "",
        entrypoint=written.entrypoint,
        arguments=arguments,
        user=written.user,
        folder=written.working_dir,
        environment=environment,
        files=service.files,
        volumes={
            path: _data(name, written.image if service.kind else "")
            if name
            else _data(service.name, written.image, path)
            for path, name in volumes.items()
        },
        readiness=readiness,
        variables=_client_variables(service, checks_password=True),
    )


def forwarder_spec(forwards: Mapping[int, int], image: str) -> ServiceSpec:
    """It makes each port that a Compose file publishes answer on the sandbox's localhost."""
    return ServiceSpec(
        name="published-ports",
        title="the relay for published ports",
        image=image,
        entrypoint=["sh", "-c", _RELAY, "relay", *(f"{outer}:{inner}" for outer, inner in forwards.items())],
        user="nobody",
        folder="/",
        readiness=Readiness(ports=[*forwards][-1:]),
    )
