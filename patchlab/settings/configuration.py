"""configuration.yaml: the user's, and each repository's."""

import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field, structs

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.records.lab import Limits, Network
from patchlab.settings.documents import Settings, parse, read_settings_file
from patchlab.settings.hosts import PortNumber, parse_host_pattern, parse_private_pattern
from patchlab.settings.values import (
    BlkioWeight,
    Cpus,
    Duration,
    Memory,
    Pids,
    Size,
    parse_port,
    parse_variable,
    split_copy,
)

IMAGE_NAME = r"[A-Za-z0-9][A-Za-z0-9._:/@-]*"


def check_image_name(name: str) -> str:
    if not re.fullmatch(IMAGE_NAME, name):
        raise ValueError(f"'{name}' is not an image name")
    return name


class ResourceLimits(Settings, frozen=True):
    memory: Memory | None = None
    cpus: Cpus | None = None
    pids: Pids | None = None
    blkio_weight: BlkioWeight | None = None

    def limits(self) -> Limits:
        return Limits(*(given and given.value for given in structs.astuple(self)))


class ReturnLimits(Settings, frozen=True):
    """The most that one sandbox may bring back."""

    bytes: Size = field(default_factory=lambda: Size(8 * 2**30))
    files: Annotated[int, Meta(ge=1)] = 200_000
    saved_bytes: Size = field(default_factory=lambda: Size(50 * 2**20))


class CheckoutCache(Settings, frozen=True):
    least_files: Annotated[int, Meta(ge=0)] = 1000  # A smaller workspace unpacks as fast as it would take a spare.
    bytes: Size = field(default_factory=lambda: Size(20 * 2**30))


class Checkpoints(Settings, frozen=True):
    """The automatic ones. The limits are for each lab."""

    interval: Duration = field(default_factory=lambda: Duration(10))  # 0 turns them off.
    most: Annotated[int, Meta(ge=0)] = 2000
    bytes: Size = field(default_factory=lambda: Size(2**30))


class Defaults(Settings, frozen=True):
    """Values for `create`'s flags."""

    tool: str | None = None
    image: str | None = None
    network: Network | None = None
    timeout: Duration | None = None
    history: Annotated[int, Meta(ge=0)] | None = None
    include_secrets: bool | None = None
    install: bool | None = None
    user_setup: bool | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    copy: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    port: tuple[int | str, ...] = ()
    allow_secret: tuple[str, ...] = ()
    allow_host: tuple[str, ...] = ()
    allow_private_host: tuple[str, ...] = ()
    host_port: tuple[PortNumber, ...] = ()

    def __post_init__(self) -> None:
        for text in self.allow_host:
            parse_host_pattern(text)
        for text in self.allow_private_host:
            parse_private_pattern(text)
        for text in self.copy:
            split_copy(text)
        for text in self.env:
            parse_variable(text)
        for port in self.port:
            parse_port(port)
        if self.image:
            check_image_name(self.image)


class ServerTokens(Settings, frozen=True):
    """The user's answers about MCP servers that have credentials. Each entry is `TOOL SERVER ADDRESS`."""

    lend: tuple[str, ...] = ()
    withhold: tuple[str, ...] = ()


class RepositoryConfiguration(Settings, frozen=True):
    resource_limits: ResourceLimits = ResourceLimits()


class Configuration(RepositoryConfiguration, frozen=True):
    default_tool: str | None = None
    concurrent_runs: Annotated[int, Meta(ge=1)] | None = None  # None leaves it to the machine's size.
    branch_prefix: str = "patchlab/"
    base_image_overrides: dict[str, str] = field(default_factory=dict)
    ca_certificates: tuple[str, ...] = ()
    return_limits: ReturnLimits = field(default_factory=ReturnLimits)
    checkout_cache: CheckoutCache = field(default_factory=CheckoutCache)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    notifications: bool = True  # The bell and the desktop's.
    notify_command: tuple[str, ...] = ()
    server_tokens: ServerTokens = ServerTokens()
    defaults: Defaults = Defaults()
    projects: dict[str, Defaults] = field(default_factory=dict)  # By folder.
    tool_hosts: dict[str, tuple[str, ...]] = field(default_factory=dict)  # Added to the hosts of that tool's manifest.

    def __post_init__(self) -> None:
        for host in (one for hosts in self.tool_hosts.values() for one in hosts):
            parse_host_pattern(host)
        for name in self.base_image_overrides.values():
            check_image_name(name)
        if not re.fullmatch(r"(\w[\w-]*/)*\w[\w-]*/?", self.branch_prefix, re.ASCII):
            raise ValueError(f"branch_prefix '{self.branch_prefix}' cannot start the name of a branch")
        if not self.branch_prefix.endswith(("/", "-", "_")):
            structs.force_setattr(self, "branch_prefix", self.branch_prefix + "/")


def host_path(context: Context, text: str, start: Path) -> Path:
    """A host path from a settings file: `~` and `$VARIABLE` expand, and relative ones begin at `start`."""
    expanded = re.sub(r"\$(\w+)|\$\{([^}]*)\}", lambda m: context.environment.get(m[1] or m[2], m[0]), text)
    return context.path(expanded, start)


def project_folder(context: Context, name: str) -> Path:
    """The folder that a key of `projects` names."""
    return host_path(context, name, context.home).resolve()


def configuration_file(context: Context) -> Path | None:
    paths = [folder / "configuration.yaml" for folder in context.configuration_folders]
    found = list({path.resolve(): path for path in paths if path.exists()}.values())
    if len(found) > 1:
        raise PatchlabError("invalid_settings", f"Both {found[0]} and {found[1]} exist.", "Merge them into one file.")
    return found[0] if found else None


def load_configuration(context: Context) -> Configuration:
    if (path := configuration_file(context)) is None:
        return Configuration()
    configuration = parse(path, read_settings_file(path), Configuration)
    certificates = tuple(str(host_path(context, name, path.parent)) for name in configuration.ca_certificates)
    projects = {str(project_folder(context, name)): one for name, one in configuration.projects.items()}
    return structs.replace(configuration, ca_certificates=certificates, projects=projects)


def load_repository_limits(context: Context, root: Path) -> Limits:
    path = root / ".patchlab" / "configuration.yaml"
    # A home folder can be a repository too; the file in it is still the user's.
    if not path.exists() or path.parent in context.configuration_folders:
        return Limits()
    return parse(path, read_settings_file(path), RepositoryConfiguration).resource_limits.limits()
