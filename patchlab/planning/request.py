"""What the user has asked for, and their defaults for what they have not."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

from msgspec import structs

from patchlab.context import Context
from patchlab.planning.allowances import in_workspace
from patchlab.planning.delegation import delegated_defaults
from patchlab.planning.ref_settings import RefSettings
from patchlab.records.lab import Copy, Limits, Network, Port, Role
from patchlab.settings.configuration import Configuration, Defaults, host_path
from patchlab.settings.values import parse_copy, parse_port, parse_variable
from patchlab.workspace.git_urls import GitUrl
from patchlab.workspace.sources import Source

PROMPT_BYTES = 100_000  # Linux takes no single argument over 128 KiB.


class GivenOptions(TypedDict, total=False):
    """Those fields of Options that were given."""

    tool: str
    tool_arguments: tuple[str, ...]
    image: str | None
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    scope: tuple[str, ...]
    include_secrets: bool
    allowed_secrets: tuple[str, ...]
    history: int
    copies: tuple[Copy, ...]
    timeout: float
    network: Network
    allowed_hosts: tuple[str, ...]
    private_hosts: tuple[str, ...]
    host_ports: tuple[int, ...]
    ports: tuple[Port, ...]
    install: bool
    user_setup: bool
    socket: bool | None
    variables: tuple[str, ...]
    pull_request: int | None


@dataclass(frozen=True)
class StartingPoint:
    """What the user gave in place of the working trees."""

    ref: str | None = None
    pull_request: int | None = None
    urls: Sequence[GitUrl] = ()


@dataclass(frozen=True)
class Start:
    """Where one repository of a new lab starts."""

    ref: str  # What the lab belongs to: a local or remote branch, or else the commit.
    commit: str
    name: str


@dataclass(frozen=True)
class SessionRequest:
    """One `create` or `resume`."""

    sources: Sequence[tuple[Path, str | None]] = ()
    options: GivenOptions = field(default_factory=lambda: GivenOptions())
    limits: Limits = field(default_factory=Limits)
    name: str | None = None
    prompt: str | None = None
    mode: Literal["attached", "detached", "idle"] = "attached"
    context_files: Sequence[Path] = ()
    variables: Mapping[str, str | None] = field(default_factory=dict)  # None passes on the host's value.
    secrets: Sequence[str] = ()  # As given to --allow-secret.
    remember: bool = False  # Whether later labs of the project get those secrets and the allowed hosts too.
    rebuild: bool = False
    from_user: bool = False  # Whether the user is there, to be told and asked about their set-up.
    conversation: bool = False  # Whether a tool that reports its activity is started without the prompt, to be sent it.
    role: Role | None = None
    is_fallback: bool = False  # Whether the tool stands in for one that failed.
    projects: RefSettings | None = None
    starts: Mapping[Path, Start] = field(default_factory=dict)  # By root. The others start from their working trees.
    from_issue: bool = False  # Whether the prompt has an issue's text.
    issue_url: str | None = None


def defaults_for(
    configuration: Configuration, sources: Sequence[Source], pull_request: int | None = None
) -> list[tuple[Defaults, Path]]:
    """The user's defaults that apply, weakest first, each with the folder that its paths start at."""
    levels = [(configuration.defaults, sources[0].path)]
    for folder in sorted(map(Path, configuration.projects)):
        if any(source.path.is_relative_to(folder) for source in sources):
            levels.append((configuration.projects[str(folder)], folder))
    return [(_for_stranger(one), folder) for one, folder in levels] if pull_request else levels


def _for_stranger(defaults: Defaults) -> Defaults:
    """Only the defaults that hand nothing over."""
    kept = ("tool", "image", "timeout", "history", "install", "include", "exclude", "user_setup")
    harmless = Defaults(**{name: getattr(defaults, name) for name in kept})
    return structs.replace(harmless, network=None if defaults.network == "open" else defaults.network)


def with_defaults(context: Context, request: SessionRequest, sources: Sequence[Source]) -> SessionRequest:
    """A flag replaces a default that is one value, and adds to one that is a list."""
    levels = defaults_for(context.configuration, sources, request.options.get("pull_request"))
    if levels != defaults_for(context.configuration, sources):
        context.info(
            "defaults_withheld",
            "A pull request gets no secret, file, variable, host or port from your defaults. Flags still give them.",
        )
    if context.delegated_folders and levels != (narrower := [(delegated_defaults(one), at) for one, at in levels]):
        levels = narrower
        context.warn(
            "defaults_withheld",
            "A lab that a model asks for gets no secret, file, port or open network from the user's defaults.",
        )
    for defaults, folder in reversed(levels):
        single = {
            name: getattr(defaults, name)
            for name in ("tool", "image", "network", "history", "include_secrets", "install", "user_setup")
        }
        single["timeout"] = defaults.timeout and defaults.timeout.value
        copies = (parse_copy(context, text, folder) for text in defaults.copy)
        lists: dict[str, Iterable[object]] = {
            "include": defaults.include,
            "exclude": defaults.exclude,
            "copies": [copy for copy in copies if Path(copy.host).exists()],  # Not every project has a .env.
            "allowed_secrets": filter(None, (in_workspace(folder / text, sources) for text in defaults.allow_secret)),
            "ports": map(
                parse_port, defaults.port if request.options.get("network", defaults.network) != "none" else ()
            ),
        }
        options: dict[str, Any] = {name: value for name, value in single.items() if value is not None}
        options |= request.options
        options |= {name: tuple(dict.fromkeys((*more, *options.get(name, ())))) for name, more in lists.items()}
        request = replace(
            request,
            options=cast("GivenOptions", options),
            context_files=[*(host_path(context, text, folder) for text in defaults.context), *request.context_files],
            variables=dict(map(parse_variable, defaults.env)) | dict(request.variables),
        )
    return request
