"""From what the user asked for to everything that a session needs, checked before anything is made."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from msgspec import structs

from patchlab.engine import capacity
from patchlab.engine.containers import Bind
from patchlab.errors import PatchlabError, UsageError, name_some
from patchlab.labs.allowances import in_workspace, named_secret, remember_hosts, remember_secrets
from patchlab.labs.requirements import Requirements, binds_for, read_requirements
from patchlab.records.lab import Copy, Lab, Limits, Options, Role
from patchlab.settings.configuration import (
    Configuration,
    Defaults,
    host_path,
    load_configuration,
    load_repository_limits,
)
from patchlab.settings.project import ProjectFile, load_project
from patchlab.settings.values import parse_copy, parse_port, parse_variable
from patchlab.tools import trust
from patchlab.tools.discovery import Tool, discover
from patchlab.tools.hosts import require_hosts, with_remembered_hosts
from patchlab.workspace.host import find_host, open_host
from patchlab.workspace.paths import below, join, matcher
from patchlab.workspace.sources import Source, resolve_sources

log = logging.getLogger(__name__)

# Says whether the user consents. If not, it returns only for a request that is optional.
Confirm = Callable[[trust.Request], bool]

PROMPT_BYTES = 100_000  # Linux takes no single argument over 128 KiB.


@dataclass(frozen=True)
class Order:
    """One `create` or `resume`."""

    sources: Sequence[tuple[Path, str | None]] = ()
    options: Mapping[str, Any] = field(default_factory=dict)  # Those fields of Options that were given.
    limits: Limits = field(default_factory=Limits)
    name: str | None = None
    prompt: str | None = None
    mode: Literal["attached", "detached", "idle"] = "attached"
    context: Sequence[Path] = ()
    variables: Mapping[str, str | None] = field(default_factory=dict)  # None passes on the host's value.
    secrets: Sequence[str] = ()  # As given to --allow-secret.
    remember: bool = False  # Whether later labs of the project get those secrets and the allowed hosts too.
    rebuild: bool = False
    to_stderr: bool = False
    role: Role | None = None
    projects: Mapping[Path, ProjectFile | None] = field(default_factory=dict)  # In place of the files there now.


@dataclass(frozen=True)
class Plan:
    order: Order
    configuration: Configuration
    sources: list[Source]
    options: Options
    tool: Tool
    repository_limits: list[Limits]
    chosen_limits: Limits  # The previous session's, and the flags.
    requirements: Requirements
    binds: list[Bind]
    socket: bool
    consents: Sequence[str] = ()  # The digests of the trust requests whose files it uses.
    opens_indexes: bool = True  # Whether the tool may reach package indexes.

    @property
    def limits(self) -> Limits:
        host = capacity.machine()
        limits = capacity.default_limits(host.memory, host.cpus)
        limits = capacity.override(limits, self.configuration.resource_limits.limits())
        return capacity.override(capacity.tighten(limits, self.repository_limits), self.chosen_limits)


def make_plan(order: Order, confirm: Confirm, lab: Lab | None = None) -> Plan:
    """`lab` is the one to resume."""
    configuration, network_given = load_configuration(), "network" in order.options
    flagged = order.options
    if lab:
        sources = resolve_sources(order.sources, sources_of(lab))
        options = structs.replace(_without_lost_copies(lab.options), **order.options)
        _warn_of_dropped(lab.options, options)
    else:
        project = None if order.sources else find_sources_file()
        sources = resolve_sources(order.sources or (project.sources if project else [(Path(), None)]))
        order = with_defaults(order, configuration, sources)
        options = Options(**{"network": "allowlist", **order.options}, project=str(project.folder) if project else None)
    roots = list(dict.fromkeys(source.host.root for source in sources))

    name = options.tool or configuration.default_tool
    catalogue = discover(roots, name)
    catalogue.warn_of_broken(but=name)
    tool = with_remembered_hosts(catalogue.choose(name), configuration)
    if lab and tool.manifest.name != lab.options.tool:
        # These belonged to the other tool.
        options = structs.replace(options, **({"tool_arguments": (), "image": None} | dict(order.options)))
    variables = tuple(dict.fromkeys((*options.variables, *order.variables)))
    copies = tuple(_placed(copy, sources) for copy in options.copies)
    named = [named_secret(text, sources) for text in order.secrets]
    # --withhold-secrets takes back what was allowed before.
    secrets = (*(() if flagged.get("include_secrets") is False else options.allowed_secrets), *named)
    options = structs.replace(
        options,
        tool=tool.manifest.name,
        variables=variables,
        copies=copies,
        allowed_secrets=tuple(dict.fromkeys(secrets)),
    )
    _check(order, options, tool)
    wishes = [load_repository_limits(root) for root in roots]

    folders = [*([Path(options.project)] if options.project else []), *roots, *(one.path for one in sources)]
    requirements = read_requirements(folders, order.projects)
    socket = requirements.socket_allowed if options.socket is None else options.socket
    if socket and not lab and "network" not in order.options and not requirements.network_within("open"):
        log.warning("The network is open, since Podman's socket would be a way round an allowlist.")
        options = structs.replace(options, network="open")
    if not lab and (narrower := requirements.network_within(options.network)):
        if network_given:
            log.info("Your flags make the network '%s', where .patchlab.json asks for '%s'.", options.network, narrower)
        else:
            log.info("The network is '%s', as .patchlab.json asks. --network overrules that.", narrower)
            options = structs.replace(options, network=narrower)
    if socket and options.network == "allowlist":
        raise UsageError(
            "With Podman's socket, a sandbox could go round its allowlist.",
            "Pass --deny-socket-mount, or --network open.",
        )
    binds = binds_for(requirements, sources, tool.manifest.home, sockets=socket)
    consents = []
    for request in requirements.trust_requests(catalogue):
        needless = request.optional and options.image
        if not needless and (request.status == "trusted" or confirm(request)):
            consents.append(request.digest)
        else:
            del requirements.recipes[request.folder]

    # A lab keeps what it began with, and a run's tools were looked at when it was queued.
    new_tool = not lab or (tool.manifest.name != lab.options.tool and not order.role)
    if new_tool and "network" not in order.options:
        check_hosts(tool, options, [one for one, _ in defaults_for(configuration, sources)], requirements)
    if order.remember:
        remember_secrets(named, sources)
        remember_hosts(flagged.get("allowed_hosts", ()), flagged.get("private_hosts", ()), roots[0])

    chosen = capacity.override(lab.sessions[-1].limits if lab and lab.sessions else Limits(), order.limits)
    return Plan(order, configuration, sources, options, tool, wishes, chosen, requirements, binds, socket, consents)


def check_hosts(tool: Tool, options: Options, defaults: Sequence[Defaults], requirements: Requirements) -> None:
    """Whoever has said anything about the allowlist knows of it. Anybody else's tool would fail to reach its model."""
    said: list[object] = [options.allowed_hosts, options.private_hosts, options.host_ports]
    said += [one.allow_host or one.allow_private_host or one.host_port for one in defaults]
    said += [one.mode or one.allow_hosts or one.host_ports for one in (f.project.network for f in requirements.files)]
    if options.network == "allowlist" and not any(said):
        require_hosts(tool)


def sources_of(lab: Lab) -> list[Source]:
    hosts = {one.root: open_host(one.root) for one in lab.tops}
    return [Source(hosts[one.root], mount) for one in lab.tops for mount in one.mounts]


def find_sources_file() -> ProjectFile | None:
    """The .patchlab.json that names sources: in this folder, else at its repository's root."""
    host = find_host(Path.cwd())
    for folder in dict.fromkeys([Path.cwd().resolve(), *([host.root] if host else [])]):
        if (project := load_project(folder)) and project.sources:
            return project
    return None


def defaults_for(configuration: Configuration, sources: Sequence[Source]) -> list[tuple[Defaults, Path]]:
    """The user's defaults that apply, weakest first, each with the folder that its paths start at."""
    levels = [(configuration.defaults, sources[0].path)]
    for folder in sorted(map(Path, configuration.projects)):
        if any(source.path.is_relative_to(folder) for source in sources):
            levels.append((configuration.projects[str(folder)], folder))
    return levels


def with_defaults(order: Order, configuration: Configuration, sources: Sequence[Source]) -> Order:
    """A flag replaces a default that is one value, and adds to one that is a list."""
    for defaults, folder in reversed(defaults_for(configuration, sources)):
        single = {
            name: getattr(defaults, name)
            for name in ("tool", "image", "network", "history", "include_secrets", "install")
        }
        single["timeout"] = defaults.timeout and defaults.timeout.value
        copies = (parse_copy(text, folder) for text in defaults.copy)
        lists: dict[str, Iterable[object]] = {
            "include": defaults.include,
            "exclude": defaults.exclude,
            "copies": [copy for copy in copies if Path(copy.host).exists()],  # Not every project has a .env.
            "allowed_secrets": filter(None, (in_workspace(folder / text, sources) for text in defaults.allow_secret)),
            "ports": map(parse_port, defaults.port if order.options.get("network", defaults.network) != "none" else ()),
        }
        options = {name: value for name, value in single.items() if value is not None} | dict(order.options)
        options |= {name: tuple(dict.fromkeys((*more, *options.get(name, ())))) for name, more in lists.items()}
        order = replace(
            order,
            options=options,
            context=[*(host_path(text, folder) for text in defaults.context), *order.context],
            variables=dict(map(parse_variable, defaults.env)) | dict(order.variables),
        )
    return order


def _without_lost_copies(options: Options) -> Options:
    for copy in options.copies:
        if not Path(copy.host).exists():
            log.warning("%s is gone, so it is no longer copied in.", copy.host)
    return structs.replace(options, copies=tuple(copy for copy in options.copies if Path(copy.host).exists()))


def _warn_of_dropped(old: Options, new: Options) -> None:
    if dropped := {*old.allowed_hosts, *old.private_hosts} - {*new.allowed_hosts, *new.private_hosts}:
        log.warning("Your flags replace the lab's hosts, so these are no longer allowed: %s", name_some(dropped))


def _placed(copy: Copy, sources: Sequence[Source]) -> Copy:
    """Without a destination, a copy lands where it lies in its source, or else at the workspace's root."""
    places = [join(one.mount.at, rest) for one in sources if (rest := below(copy.host, str(one.path)))]
    return Copy(copy.host, copy.destination or (places[0] if places else Path(copy.host).name))


def _check(order: Order, options: Options, tool: Tool) -> None:
    if order.prompt is not None:
        if not order.prompt.strip() or "\0" in order.prompt:
            raise UsageError("The prompt is empty, or is not text.", "Give the tool something to do.")
        if len(order.prompt.encode(errors="replace")) > PROMPT_BYTES:
            raise UsageError(
                f"The prompt is over {PROMPT_BYTES:,} bytes.",
                "Pass the text as a file with --context, and name it in the prompt.",
            )
        if not tool.manifest.prompt_command:
            raise PatchlabError(
                "no_prompt_command",
                f"{tool.manifest.display_name} takes no prompt: its manifest has no prompt_command.",
                f"Add one to {tool.path}, or leave out -p.",
            )
    for path in (*order.context, *(Path(copy.host) for copy in options.copies)):
        if not path.exists():
            raise PatchlabError(
                "missing_file",
                f"{path} does not exist.",
                "Correct --context or --copy, or their defaults in configuration.yaml.",
            )
    if options.network == "none" and order.options.get("ports"):
        raise UsageError("A sandbox with no network has no ports.", "Leave out --port, or choose another --network.")
    if options.include or options.exclude:
        matcher(options.include + options.exclude)
