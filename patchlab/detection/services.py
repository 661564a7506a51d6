"""The services that a project needs, and the kinds of them that Debian's packages can stand in for."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from patchlab.errors import name_some
from patchlab.settings.compose.model import ComposeService
from patchlab.workspace.store import Entry


@dataclass(frozen=True)
class Kind:
    images: str  # A pattern for the last part of an image's name.
    port: int
    client: str  # Debian's package.
    libraries: str


KINDS = {
    "postgresql": Kind(
        r"postgres(ql)?(-\d.*)?|postgis|pgvector|pgvecto-rs|timescaledb(-ha)?|paradedb|pgautoupgrade",
        5432,
        "postgresql-client",
        "psycopg psycopg2 psycopg2-binary asyncpg pg postgres postgresql tokio-postgres lib/pq jackc/pgx "
        "ext-pgsql ext-pdo_pgsql",
    ),
    "redis": Kind(
        r"redis(-stack(-server)?|mod)?|valkey|keydb|dragonfly",
        6379,
        "redis-tools",
        "redis ioredis django-redis jedis redis/go-redis predis/predis ext-redis",
    ),
    "mariadb": Kind(
        r"mariadb|mysql(-server)?|percona(-server)?",
        3306,
        "mariadb-client",
        "mysqlclient pymysql mysql mysql2 mariadb go-sql-driver/mysql mysql-connector-j",
    ),
}
_EXTENSIONS = ("pgvector", "postgis")


@dataclass(frozen=True)
class Service:
    kind: str  # Empty if nothing can stand in for it.
    extensions: tuple[str, ...] = ()  # Of PostgreSQL, for the stand-in.

    # The rest is from a Compose file.
    written: ComposeService | None = None
    without_image: str = ""  # Why its own image is not to be used.
    hosts: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()  # Those that it listens on, as far as is known. That of its kind is the first.
    moved: bool = False  # Whether another service has its usual port.
    forwards: Mapping[int, int] = field(default_factory=dict)  # From a published port to its own.
    files: Mapping[str, Entry | bytes] = field(default_factory=dict, repr=False)  # By path in its container.
    volumes: Mapping[str, str | None] = field(default_factory=dict)  # Each one's path, and its name if it has one.

    @property
    def name(self) -> str:
        return self.written.name if self.written else self.kind

    @property
    def port(self) -> int:
        return self.ports[0] if self.ports else KINDS[self.kind].port

    @property
    def addresses(self) -> list[int]:
        return [*dict.fromkeys([*([self.port] if self.kind else []), *self.ports, *self.forwards])]

    @property
    def stand_in(self) -> str:
        return f"Debian's {' with '.join([self.kind, *self.extensions])}"


class Services(dict[str, Service]):
    """Those to start, by kind for the first of each kind and else by name. `notes` say what was passed over."""

    def __init__(self) -> None:
        super().__init__()
        self.notes: list[str] = []


def short_name(image: str) -> str:
    return image.partition("@")[0].rpartition("/")[2].partition(":")[0]


def kind_of(image: str) -> str:
    return next((kind for kind, one in KINDS.items() if re.fullmatch(one.images, short_name(image))), "")


def extensions_in(names: Collection[str] | str) -> tuple[str, ...]:
    return tuple(one for one in _EXTENSIONS if one in names)


def from_dependencies(names: Collection[str]) -> list[Service]:
    kinds = [kind for kind, one in KINDS.items() if any(library in names for library in one.libraries.split())]
    return [Service(kind, extensions_in(names) if kind == "postgresql" else ()) for kind in kinds]


def describe(services: Mapping[str, Service]) -> Iterator[str]:
    if plain := [one.kind for one in services.values() if not one.written]:
        yield f"Services, on localhost: {', '.join(plain)}"
    for one in services.values():
        if one.written:
            ports = f", on localhost:{name_some([str(port) for port in one.addresses])}" if one.addresses else ""
            if one.without_image:
                origin = f"{one.stand_in} stands in for {one.written.image or 'it'}, since {one.without_image}"
            else:
                origin = f"{one.written.image}" + (f", or {one.stand_in} if that cannot be pulled" if one.kind else "")
            yield f"Service {one.name}{ports}: {origin}"
    yield from services.notes if isinstance(services, Services) else ()
