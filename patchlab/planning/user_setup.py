"""Which of the user's own set-up a session gets, and which of their MCP servers it may reach."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from patchlab.context import Context
from patchlab.errors import TokenConsentRequired
from patchlab.gateway.keys import BrokeredKey
from patchlab.gateway.policy import Policy
from patchlab.planning.request import defaults_for
from patchlab.records.storage import cache_key
from patchlab.settings.editing import remember
from patchlab.settings.hosts import HOST_ALIAS, covers, parse_host_pattern
from patchlab.tools.user_setup.documents import Document
from patchlab.tools.user_setup.reading import read_personal_files, read_setup
from patchlab.tools.user_setup.servers import LeftOut, RemoteServer
from patchlab.workspace.paths import join

if TYPE_CHECKING:
    from patchlab.planning.plan import Plan

_MOST_NAMED = 30
_UNANSWERED = "nobody has agreed to lend its token"


@dataclass(frozen=True)
class ChosenSetup:
    documents: Mapping[str, Document] = field(default_factory=dict)  # By path from the home, as are the files.
    files: Mapping[str, Path] = field(default_factory=dict)
    servers: Sequence[RemoteServer] = ()
    personal: Mapping[str, Path] = field(default_factory=dict)  # By path in the container.


def choose_setup(plan: "Plan", *, may_ask: bool) -> ChosenSetup:
    """Raises TokenConsentRequired if the user has to be asked."""
    context, manifest = plan.context, plan.tool.manifest
    setup = manifest.user_setup
    is_wanted = plan.options.user_setup and (setup.settings or setup.scripts or setup.plugins)
    if plan.tool.repository or not is_wanted:
        found = read_personal_files(context, plan.tool)
        refused = {"All of it": "a repository's manifest may not read your files"} if is_wanted else {}
        _name_once(context, manifest.display_name, refused | found.left_out)
        return ChosenSetup(personal=found.personal)
    servers: list[RemoteServer] = []

    def admit(server: RemoteServer) -> str:
        reached = _as_reached(plan, server)
        if server.tokens:
            _require_consent(plan, server, may_ask=may_ask)
        servers.append(reached)
        return reached.url

    sources = {one.path: join("workspace", one.mount.at) for one in plan.sources}
    projects = dict.fromkeys([*(one.host.root for one in plan.sources), *sources])
    given = {*plan.options.variables, *manifest.passed_variables, *manifest.authentication.variable_names}
    found = read_setup(context, plan.tool, sources, projects, given, admit)
    for name, cause in found.unreadable.items():
        context.warn("setup_unreadable", f"{name} is left out, with any rules in it, since {cause}.")
    unanswered = [name for name, reason in found.left_out.items() if reason == _UNANSWERED]
    _name_once(context, manifest.display_name, {k: v for k, v in found.left_out.items() if k not in unanswered})
    return ChosenSetup(found.documents, found.files, servers, found.personal)


def with_servers(policy: Policy, servers: Sequence[RemoteServer]) -> Policy:
    keys = [BrokeredKey(key, [one.origin], value, one.path) for one in servers for key, value in one.tokens.items()]
    hosts = [str(one.origin) for one in servers if one.origin.host != HOST_ALIAS]
    return replace(policy, allowed=[*policy.allowed, *hosts], keys=[*policy.keys, *keys])


def _as_reached(plan: "Plan", server: RemoteServer) -> RemoteServer:
    """The server under the address that it has in the sandbox."""
    options, origin = plan.options, server.origin
    settings = [file.project.network for file in plan.project_files.present]
    if options.pull_request:
        raise LeftOut("a pull request gets no host or token of yours")
    if plan.request.is_fallback:
        raise LeftOut("a fallback gets no further host or token")
    if server.tokens and options.network != "allowlist":
        raise LeftOut(f"with --network {options.network} there is no gateway to hold its token")
    if origin.is_this_machine:
        defaults = defaults_for(plan.context.configuration, plan.sources)
        if origin.port not in (*options.host_ports, *(port for one, _ in defaults for port in one.host_port)):
            raise LeftOut(f"it is on your machine, which `--host-port {origin.port}` would open")
        url = re.sub(r"(?<=://)[^/?#]*", f"{HOST_ALIAS}:{origin.port}", server.url, count=1)
        return replace(server, url=url, origin=replace(origin, host=HOST_ALIAS))
    if options.network == "none":
        raise LeftOut("the sandbox has no network")
    if covers([parse_host_pattern(host) for one in settings for host in one.deny_hosts], str(origin)):
        raise LeftOut("deny_hosts in .patchlab.json covers its host")
    return server


def _require_consent(plan: "Plan", server: RemoteServer, *, may_ask: bool) -> None:
    context, manifest = plan.context, plan.tool.manifest
    answers, policy = context.configuration.server_tokens, context.trust
    entry = f"{manifest.name} {server.name} {server.address}"
    if context.delegated_folders:
        raise LeftOut("a lab that a model asks for gets no token of yours")
    if entry in answers.withhold:
        raise LeftOut("server_tokens in your configuration.yaml withholds its token")
    if entry in answers.lend:
        return
    remedy = f"Start a lab at a terminal, or add '{entry}' to server_tokens.lend in your configuration.yaml"
    if may_ask and policy.interactive and not policy.strict and entry not in policy.declined:
        headers = ", ".join(header for key in server.tokens for header in key.headers)
        source = f" (from {', '.join(server.variables)})" if server.variables else ""
        raise TokenConsentRequired(
            server.name,
            [
                f"Your MCP server '{server.name}' at {server.address} has credentials: {headers}{source}.",
                f"They stay outside the sandbox, but {manifest.display_name} could do all that they permit there.",
            ],
            remedy,
            answer=lambda lend: remember(context, ["server_tokens", "lend" if lend else "withhold"], [entry]),
            decline=lambda: policy.declined.add(entry),
        )
    context.warn("server_left_out", f"Your MCP server '{server.name}' is left out, since it has credentials. {remedy}.")
    raise LeftOut(_UNANSWERED)


def _name_once(context: Context, tool: str, left_out: Mapping[str, str]) -> None:
    if not left_out:
        return
    folder = context.state_subfolder("cache") / "named"
    lines = (f"{name}: {reason}" for name, reason in left_out.items())
    marks = {line: folder / cache_key(ascii((tool, line))) for line in lines}
    # The rest of a long list is named at the next start.
    if new := [line for line, mark in marks.items() if not mark.exists()]:
        more = f" {len(new) - _MOST_NAMED:,} more follow at the next start." if len(new) > _MOST_NAMED else ""
        context.warn("setup_left_out", f"Not all of your set-up for {tool} comes along. This is said once.{more}")
        folder.mkdir(exist_ok=True)
        for line in new[:_MOST_NAMED]:
            context.warn("setup_left_out", f"{line}.")
            marks[line].touch()
