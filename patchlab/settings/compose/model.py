"""The parts of a Compose file that Patchlab uses."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Build:
    context: Path
    dockerfile: Path
    inline: str | None = None  # The text of the Dockerfile, if the Compose file has that instead.
    arguments: dict[str, str] = field(default_factory=dict)
    target: str | None = None


@dataclass(frozen=True)
class Health:
    command: tuple[str, ...] | None  # None for the image's own, and empty if checks are turned off.
    seconds: float  # How long Compose would wait for it to pass.


@dataclass(frozen=True)
class PortMapping:
    target: int
    published: int | None = None


@dataclass(frozen=True)
class Volume:
    """With `path`, a file or folder of the host's. With `content`, a file that the Compose file spells out."""

    target: str
    path: Path | None = None
    content: str | None = field(default=None, repr=False)
    name: str | None = None  # Of a named volume.


@dataclass(frozen=True, kw_only=True)
class ComposeService:
    name: str
    file: Path  # The first that defines it.
    image: str | None = None
    build: Build | None = None
    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] | None = None
    user: str | None = None
    working_dir: str | None = None
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    health: Health | None = None
    depends_on: dict[str, str] = field(default_factory=dict)  # To the condition, such as `service_healthy`.
    ports: tuple[PortMapping, ...] = ()  # TCP, from `ports` and `expose`.
    volumes: tuple[Volume, ...] = ()  # With its secrets and configs.
    aliases: tuple[str, ...] = ()  # Its other names on the network.
    profiles: tuple[str, ...] = ()
    active: bool = True  # False if it is only in profiles that COMPOSE_PROFILES does not name.
    privileges: tuple[str, ...] = ()  # The keys by which it asks for more than a plain container has.
    unset: tuple[str, ...] = ()  # The variables that it uses, and that have neither a value nor a default.
    required: tuple[str, ...] = ()  # Those of them without which Compose would refuse it.
    env_files: tuple[Path, ...] = ()
    absent_files: tuple[Path, ...] = ()  # The env files that it requires, and that could not be had.
    problem: str | None = None  # Why its definition cannot be read. It then has only a name and a file.


@dataclass(frozen=True)
class ComposeProject:
    name: str
    services: dict[str, ComposeService]
    notes: list[str]  # What was passed over, each with its file and cause.
