"""The services that a project needs: those in its Compose file, and those whose client libraries it uses."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from patchlab.detection.folder import Folder

_IMAGES = {
    "postgresql": ("postgres", "postgresql", "postgis"),
    "redis": ("redis", "valkey"),
    "mariadb": ("mariadb", "mysql"),
}
_CLIENTS = {
    "postgresql": "psycopg psycopg2 psycopg2-binary asyncpg pg postgres postgresql tokio-postgres lib/pq jackc/pgx "
    "ext-pgsql ext-pdo_pgsql",
    "redis": "redis ioredis django-redis jedis redis/go-redis predis/predis ext-redis",
    "mariadb": "mysqlclient pymysql mysql mysql2 mariadb go-sql-driver/mysql mysql-connector-j",
}
_SETTINGS = re.compile(r"(?:POSTGRES|MYSQL|MARIADB)_(USER|DB|DATABASE)")


@dataclass(frozen=True)
class Service:
    kind: str
    hosts: tuple[str, ...] = ()  # The names by which the Compose file knows it.
    settings: dict[str, str] = field(default_factory=dict)  # USER and DATABASE.


class _Entry(Struct):
    image: str = ""
    environment: dict[str, Any] | list[str] | None = None


class _Compose(Struct):
    services: dict[str, _Entry] = {}


def from_dependencies(names: Collection[str]) -> list[Service]:
    return [Service(kind) for kind, clients in _CLIENTS.items() if any(one in names for one in clients.split())]


def from_compose(folder: Folder) -> Iterator[Service]:
    for file in folder.files("compose.y*ml", "docker-compose.y*ml")[:1]:
        for host, entry in folder.parse(file, _Compose).services.items():
            image = entry.image.rpartition("/")[2].partition(":")[0]
            for kind in (kind for kind, images in _IMAGES.items() if image in images):
                yield Service(
                    kind, (host,) if re.fullmatch(r"[a-z0-9][\w.-]*", host, re.ASCII) else (), _settings(entry)
                )


def _settings(entry: _Entry) -> dict[str, str]:
    given = entry.environment or {}
    pairs = given.items() if isinstance(given, dict) else (line.partition("=")[::2] for line in given)
    return {
        "USER" if match[1] == "USER" else "DATABASE": value
        for name, value in pairs
        if (match := _SETTINGS.fullmatch(name))
        and isinstance(value, str)
        and re.fullmatch(r"\w[\w-]*", value, re.ASCII)
    }


def describe(services: Mapping[str, Service]) -> Iterator[str]:
    if services:
        yield f"Services, on localhost: {', '.join(services)}"
