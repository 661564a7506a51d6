""".patchlab.json: a project's sources, and what its sandbox needs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from patchlab.records.lab import Role
from patchlab.settings.documents import Settings, parse, read_settings_file
from patchlab.settings.hosts import PortNumber, parse_host_pattern
from patchlab.settings.values import Duration, check_variable_name, parse_command, parse_tool

FILE_NAME = ".patchlab.json"
RETRIES, MAX_RETRIES, STAGE_MINUTES = 2, 20, 30


class SourceEntry(Settings, frozen=True):
    path: str
    mount: str | None = None


class Requirements(Settings, frozen=True):
    system_packages: tuple[str, ...] = ()
    services: tuple[Literal["postgresql", "redis", "mariadb"], ...] = ()
    volume_mounts: tuple[str, ...] = ()
    environment_variables: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for package in self.system_packages:
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9+._:=~-]*", package):
                raise ValueError(f"'{package}' is not the name of a package")
        for name in self.environment_variables:
            check_variable_name(name)
        if "$PATH" in self.environment_variables.get("PATH", "").replace("{", ""):
            raise ValueError("values are literal, so PATH cannot be extended with $PATH; write all of it")
        for mount in self.volume_mounts:
            if not re.fullmatch(r"[^:\0]+:[^:\0]+(:r[ow])?", mount):
                raise ValueError(f"'{mount}' is not HOST:CONTAINER, with an optional :ro or :rw")


class NetworkSettings(Settings, frozen=True):
    mode: Literal["allowlist", "none"] | None = None  # This and deny_hosts can only narrow, so need no trust.
    deny_hosts: tuple[str, ...] = ()
    allow_hosts: tuple[str, ...] = ()
    host_ports: tuple[PortNumber, ...] = ()

    def __post_init__(self) -> None:
        for text in self.deny_hosts + self.allow_hosts:
            parse_host_pattern(text)


class RoleSettings(Settings, frozen=True):
    tool: str | None = None
    fallbacks: tuple[str, ...] | None = None  # In place of the run's.
    arguments: tuple[str, ...] = ()
    prompt: str = ""
    timeout: Duration | None = None
    token_budget: Annotated[int, Meta(ge=1)] | None = None


class RunSettings(Settings, frozen=True):
    retries: Annotated[int, Meta(ge=0, le=MAX_RETRIES)] = RETRIES
    timeout: Duration = field(default_factory=lambda: Duration(STAGE_MINUTES * 60))
    token_budget: Annotated[int, Meta(ge=1)] | None = None
    tests: tuple[str, ...] = ()
    fallbacks: tuple[str, ...] = ()
    planner: RoleSettings = RoleSettings()
    executor: RoleSettings = RoleSettings()
    reviewer: RoleSettings = RoleSettings()

    def __post_init__(self) -> None:
        for command in self.tests:
            parse_command(command)
        for name in (*self.fallbacks, *(name for own in self.roles.values() for name in own.fallbacks or ())):
            parse_tool(name)

    @property
    def roles(self) -> dict[Role, RoleSettings]:
        return {"planner": self.planner, "executor": self.executor, "reviewer": self.reviewer}

    def describe(self) -> Iterator[str]:
        """All that differs from the defaults."""
        found: dict[str, object] = {
            "retries": str(self.retries) if self.retries != RETRIES else None,
            "timeout": f"{self.timeout.value:g} s" if self.timeout.value != STAGE_MINUTES * 60 else None,
            "token_budget": self.token_budget,
            "tests": [*self.tests],
            "fallbacks": [*self.fallbacks],
        }
        for role, own in self.roles.items():
            found |= {f"{role}.{name}": getattr(own, name) for name in ("tool", "prompt", "token_budget")}
            found[f"{role}.fallbacks"] = None if own.fallbacks is None else str([*own.fallbacks])
            found[f"{role}.arguments"] = [*own.arguments]
            found[f"{role}.timeout"] = own.timeout and f"{own.timeout.value:g} s"
        yield from (f"run.{name}: {value}" for name, value in found.items() if value)


class Project(Settings, frozen=True):
    schema: str | None = field(default=None, name="$schema")
    sources: tuple[str | SourceEntry, ...] = ()
    requirements: Requirements = field(default_factory=Requirements)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    ignore_detected: tuple[str, ...] = ()
    devcontainer: str | None = None  # The name of a folder in .devcontainer.
    allow_socket_mount: bool = False
    run: RunSettings = field(default_factory=RunSettings)


@dataclass(frozen=True)
class ProjectFile:
    folder: Path
    content: bytes
    project: Project

    @property
    def sources(self) -> list[tuple[Path, str | None]]:
        """Each source's path and mount name."""
        return [
            (self.folder / entry, entry) if isinstance(entry, str) else (self.folder / entry.path, entry.mount)
            for entry in self.project.sources
        ]


def load_project(folder: Path) -> ProjectFile | None:
    path = folder / FILE_NAME
    return parse_project(folder, read_settings_file(path)) if path.exists() else None


def parse_project(folder: Path, content: bytes) -> ProjectFile:
    return ProjectFile(folder, content, parse(folder / FILE_NAME, content, Project))
