"""Who attempts the tasks: a tool, a shell command, the oracle, nobody, or patches that were made elsewhere."""

import logging
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, structs

from patchlab.bench.task import PATCH_BYTES, Task, digest
from patchlab.errors import PatchlabError, UsageError
from patchlab.evidence.redaction import SECRET_NAME
from patchlab.labs.plan import Confirm, Order, check_hosts, defaults_for, with_defaults
from patchlab.labs.requirements import Requirements
from patchlab.records.lab import Limits, Mount, Options
from patchlab.settings.configuration import load_configuration
from patchlab.settings.hosts import ANY_HOST
from patchlab.settings.project import NetworkWishes, load_project
from patchlab.tools.discovery import Tool, discover
from patchlab.tools.hosts import with_remembered_hosts
from patchlab.workspace.host import find_host
from patchlab.workspace.sources import Source

log = logging.getLogger(__name__)

_INHERITED = ("network", "allowed_hosts", "private_hosts", "host_ports", "tool_arguments", "timeout")


class Agent(Struct, frozen=True, kw_only=True):
    """As a run's manifest records it."""

    kind: Literal["tool", "command", "oracle", "noop", "patches"]
    command: str = ""
    options: Options = Options(network="open")  # Not used by an agent that has no sandbox.
    limits: Limits = msgspec.field(default_factory=Limits)
    networks: dict[str, NetworkWishes] = {}  # The hosts and ports of .patchlab.json, by the folder that has it.
    hashes: dict[str, str] = {}  # Of the manifest, of the variables that are no secret, and of each file it is given.

    @property
    def is_online(self) -> bool:
        hosts = [*self.options.allowed_hosts, *(host for one in self.networks.values() for host in one.allow_hosts)]
        any_host = self.options.network == "allowlist" and ANY_HOST in hosts
        return bool(self.options.tool) and (self.options.network == "open" or any_host)


@dataclass(frozen=True)
class Brief:
    """An agent, with what a machine needs in order to run it."""

    agent: Agent
    tool: Tool | None = None
    variables: Mapping[str, str | None] = field(default_factory=dict)  # None stands for that machine's value.
    context: Mapping[str, tuple[bytes, int]] = field(default_factory=dict)  # Path to content and mode.

    def wishes_for(self, task: Task) -> list[NetworkWishes]:
        places = (Path(task.repository), Path(task.repository, task.folder))
        return [wishes for folder, wishes in self.agent.networks.items() if Path(folder) in places]

    @property
    def name(self) -> str:
        agent = self.agent
        words = [agent.command or agent.options.tool or agent.kind, *agent.options.tool_arguments]
        return " ".join(" ".join(words).split())


def brief_for(command: str | None, order: Order, places: Sequence[tuple[Path, str]], confirm: Confirm) -> Brief:
    """With no command, it is the order's tool. `places` are the tasks' repositories and their folders in them.

    Those that are here have their say now, since a worker may lack them.
    """
    if command in ("oracle", "noop"):
        return Brief(Agent(kind="oracle" if command == "oracle" else "noop"))
    configuration, network_given = load_configuration(), "network" in order.options
    roots = dict.fromkeys(root for root, _ in places)
    hosts = [host for root in roots if root.is_dir() and (host := find_host(root))]
    sources = [Source(host, Mount("", "")) for host in hosts]
    defaults = with_defaults(order, configuration, sources).options if sources else {}
    chosen = {"network": configuration.defaults.network or "allowlist", **defaults, **order.options}

    name = "shell" if command else chosen.get("tool") or configuration.default_tool
    catalogue = discover([] if command else [host.root for host in hosts], name)
    tool = with_remembered_hosts(catalogue.choose(name), configuration)
    if not command and (not tool.manifest.prompt_command or (name, tool.scope) == ("shell", "bundled")):
        raise UsageError(f"{tool.manifest.display_name} cannot be given a task as its prompt.", "Pass --agent COMMAND.")
    folders = [*(host.root for host in hosts), *(root / folder for root, folder in places if folder)]
    wishes = Requirements({folder: load_project(folder) for folder in folders}, {})
    networks = {
        str(file.folder): structs.replace(one, mode=None)
        for file in wishes.files
        if (one := file.project.network).deny_hosts or one.allow_hosts or one.host_ports
    }
    widening = {Path(folder) for folder, one in networks.items() if one.allow_hosts or one.host_ports}
    for request in wishes.trust_requests(catalogue):
        if request.folder in (tool.repository, *widening) and request.status != "trusted":
            confirm(request)
    if not network_given and (narrower := wishes.network_within(chosen["network"])):
        log.info("The network is '%s', as .patchlab.json asks. --network overrules that.", narrower)
        chosen["network"] = narrower

    inherited = {name: chosen[name] for name in _INHERITED if name in chosen}
    options = Options(tool=tool.manifest.name, variables=tuple(order.variables), **inherited)
    if not (network_given or configuration.defaults.network or "network" in defaults):
        levels = [one for one, _ in defaults_for(configuration, sources)] if sources else [configuration.defaults]
        check_hosts(tool, options, levels, wishes)
    context = dict(files_of(order.context))
    passed = dict.fromkeys(tool.manifest.passed_variables) | dict(order.variables)
    plain = {name: value or os.environ.get(name) for name, value in passed.items() if not SECRET_NAME.search(name)}
    hashes = {"manifest": digest(tool.content), "variables": digest(ascii(sorted(plain.items())).encode())}
    hashes |= {f"context/{path}": digest(content) for path, (content, _) in context.items()}
    kind: Literal["command", "tool"] = "command" if command else "tool"
    agent = Agent(
        kind=kind, command=command or "", options=options, limits=order.limits, networks=networks, hashes=hashes
    )
    return Brief(agent, tool, order.variables, context)


def files_of(paths: Sequence[Path]) -> Iterator[tuple[str, tuple[bytes, int]]]:
    room = PATCH_BYTES
    for path in (one.resolve() for one in paths):
        if not path.exists():
            raise PatchlabError("missing_file", f"{path} does not exist.", "Correct --context.")
        for file in [path] if path.is_file() else sorted(path.rglob("*")):
            if stat.S_ISREG((status := file.lstat()).st_mode):
                if (room := room - status.st_size - 1000) < 0:
                    raise UsageError(
                        "The files of --context come to over 16 MiB.", "Put them in a tool's image instead."
                    )
                yield str(file.relative_to(path.parent)), (file.read_bytes(), status.st_mode & 0o777)
