"""Who attempts the tasks: a tool, a shell command, the oracle, nobody, or patches that were made elsewhere."""

import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

from patchlab.bench.task import PATCH_BYTES, Task, digest
from patchlab.context import Context
from patchlab.errors import PatchlabError, UsageError
from patchlab.evidence.redaction import SECRET_NAME
from patchlab.images.latest import with_exact_version
from patchlab.planning.plan import check_hosts
from patchlab.planning.project_files import ProjectFiles
from patchlab.planning.request import SessionRequest, defaults_for, with_defaults
from patchlab.records.lab import Limits, Mount, Options
from patchlab.settings.hosts import ANY_HOST
from patchlab.settings.project import NetworkSettings, load_project
from patchlab.tools.discovery import Tool, discover
from patchlab.tools.hosts import with_remembered_hosts
from patchlab.tools.trust import confirm
from patchlab.workspace.host import find_host
from patchlab.workspace.sources import Source

_INHERITED = ("network", "allowed_hosts", "private_hosts", "host_ports", "tool_arguments", "timeout")


class Agent(Struct, frozen=True, kw_only=True):
    """Stored in a run's manifest."""

    kind: Literal["tool", "command", "oracle", "noop", "patches"]
    command: str = ""
    options: Options = Options(network="open")  # Not used by an agent that has no sandbox.
    limits: Limits = msgspec.field(default_factory=Limits)
    networks: dict[str, NetworkSettings] = {}  # The hosts and ports of .patchlab.json, by the folder that has it.
    hashes: dict[str, str] = {}  # Of the manifest, of the variables that are no secret, and of each file it is given.

    @property
    def is_online(self) -> bool:
        hosts = [*self.options.allowed_hosts, *(host for one in self.networks.values() for host in one.allow_hosts)]
        any_host = self.options.network == "allowlist" and ANY_HOST in hosts
        return bool(self.options.tool) and (self.options.network == "open" or any_host)


@dataclass(frozen=True)
class AgentSetup:
    """An agent, with what a machine needs in order to run it."""

    agent: Agent
    tool: Tool | None = None
    variables: Mapping[str, str | None] = field(default_factory=dict)  # None: use the worker's own value.
    context: Mapping[str, tuple[bytes, int]] = field(default_factory=dict)  # Path to content and mode.

    def network_for(self, task: Task) -> list[NetworkSettings]:
        places = (Path(task.repository), Path(task.repository, task.folder))
        return [files for folder, files in self.agent.networks.items() if Path(folder) in places]

    @property
    def given_variables(self) -> list[tuple[str, str]]:
        return [(name, value) for name, value in self.variables.items() if value]

    @property
    def name(self) -> str:
        agent = self.agent
        words = [agent.command or agent.options.tool or agent.kind, *agent.options.tool_arguments]
        words += ["--user-setup"] if agent.kind == "tool" and agent.options.user_setup else []
        return " ".join(" ".join(words).split())


def set_up_agent(
    context: Context, command: str | None, request: SessionRequest, places: Sequence[tuple[Path, str]]
) -> AgentSetup:
    """With no command, it is the request's tool. `places` are the tasks' repositories and their folders in them.

    The settings of those that are here are read now, since a worker may lack them.
    """
    if command in ("oracle", "noop"):
        return AgentSetup(Agent(kind="oracle" if command == "oracle" else "noop"))
    configuration, network_given = context.configuration, "network" in request.options
    roots = dict.fromkeys(root for root, _ in places)
    hosts = [host for root in roots if (host := find_host(context, root))]
    sources = [Source(host, Mount("", "")) for host in hosts]
    defaults = with_defaults(context, request, sources).options if sources else {}
    chosen: dict[str, Any] = {"network": configuration.defaults.network or "allowlist", **defaults, **request.options}

    name = "shell" if command else chosen.get("tool") or configuration.default_tool
    catalogue = discover(context, [] if command else [host.root for host in hosts], name)
    tool = with_remembered_hosts(catalogue.choose(name), configuration)
    if not command and (not tool.manifest.prompt_command or (name, tool.scope) == ("shell", "bundled")):
        raise UsageError(f"{tool.manifest.display_name} cannot be given a task as its prompt.", "Pass --agent COMMAND.")
    folders = [*(host.root for host in hosts), *(root / folder for root, folder in places if folder)]
    files = ProjectFiles({folder: load_project(folder) for folder in folders}, {})
    networks = {
        str(file.folder): structs.replace(one, mode=None)
        for file in files.present
        if (one := file.project.network).deny_hosts or one.allow_hosts or one.host_ports
    }
    widening = {Path(folder) for folder, one in networks.items() if one.allow_hosts or one.host_ports}
    for trust_request in files.trust_requests(context, catalogue):
        if trust_request.folder in (tool.repository, *widening):
            confirm(trust_request)
    if not network_given and (narrower := files.narrower_network(chosen["network"])):
        context.info(
            "network_narrowed", f"The network is '{narrower}', as .patchlab.json asks. --network overrules that."
        )
        chosen["network"] = narrower

    inherited = {name: chosen[name] for name in _INHERITED if name in chosen}
    inherited["user_setup"] = request.options.get("user_setup", False)  # A score should not depend on who ran it.
    tool = with_exact_version(context, tool)
    options = Options(tool=tool.reference, variables=tuple(request.variables), **inherited)
    if not (network_given or configuration.defaults.network or "network" in defaults):
        levels = [one for one, _ in defaults_for(configuration, sources)] if sources else [configuration.defaults]
        check_hosts(context, tool, options, levels, files)
    given = dict(files_of(request.context_files))
    passed = dict.fromkeys(tool.manifest.passed_variables) | dict(request.variables)
    plain = {
        name: value or context.environment.get(name) for name, value in passed.items() if not SECRET_NAME.search(name)
    }
    hashes = {"manifest": digest(tool.content), "variables": digest(ascii(sorted(plain.items())).encode())}
    hashes |= {f"context/{path}": digest(content) for path, (content, _) in given.items()}
    kind: Literal["command", "tool"] = "command" if command else "tool"
    agent = Agent(
        kind=kind, command=command or "", options=options, limits=request.limits, networks=networks, hashes=hashes
    )
    return AgentSetup(agent, tool, request.variables, given)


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
