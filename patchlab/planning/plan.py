"""From what the user asked for to everything that a session needs, checked before anything is made."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from msgspec import structs

from patchlab.context import Context
from patchlab.engine import capacity
from patchlab.engine.container_request import BindMount
from patchlab.errors import PatchlabError, UsageError, name_some
from patchlab.images.latest import with_exact_version
from patchlab.planning.allowances import named_secret, remember_hosts, remember_secrets
from patchlab.planning.delegation import require_delegated_sources, with_rights
from patchlab.planning.project_files import Admitted, ProjectFiles, binds_for, read_project_files
from patchlab.planning.pull_requests import PullRequest, pull_request_of
from patchlab.planning.ref_settings import RefSettings
from patchlab.planning.request import PROMPT_BYTES, GivenOptions, SessionRequest, defaults_for, with_defaults
from patchlab.planning.user_setup import ChosenSetup, choose_setup
from patchlab.records.lab import Copy, LabRecord, Limits, Network, Options
from patchlab.settings.configuration import Defaults, load_repository_limits
from patchlab.settings.project import ProjectFile, load_project
from patchlab.tools import trust
from patchlab.tools.discovery import Tool, ToolCatalogue, discover
from patchlab.tools.hosts import require_hosts, with_remembered_hosts
from patchlab.tools.versions import tool_name
from patchlab.workspace.host import find_host, open_host
from patchlab.workspace.paths import below, join, matcher
from patchlab.workspace.sources import Source, resolve_sources


@dataclass(frozen=True, kw_only=True)
class Plan:
    context: Context
    request: SessionRequest
    sources: list[Source]
    options: Options
    tool: Tool
    project_files: ProjectFiles
    chosen_limits: Limits  # The previous session's, and the flags.
    repository_limits: Sequence[Limits] = ()
    binds: Sequence[BindMount] = ()
    socket: bool = False
    consents: Sequence[str] = ()  # The digests of the trust requests whose files it uses.
    may_install: bool = True  # False for a pull request that was not asked about, since it has nothing to install.
    installed_packages: Sequence[str] = ()  # The system packages that the lab's tool has installed.
    user_setup: ChosenSetup | None = None  # None if it is yet to be read.
    sees_later_code: bool = True  # False closes the package indexes and the checkout cache, as a benchmark must.

    @property
    def limits(self) -> Limits:
        machine = self.context.engine.machine
        limits = capacity.default_limits(machine.memory, machine.cpus)
        limits = capacity.override(limits, self.context.configuration.resource_limits.limits())
        return capacity.override(capacity.tighten(limits, self.repository_limits), self.chosen_limits)

    def with_read_only_binds(self) -> Self:
        return replace(self, binds=[replace(bind, writable=False) for bind in self.binds])


def make_plan(context: Context, request: SessionRequest, lab: LabRecord | None = None) -> Plan:
    """`lab` is the one to resume. Raises ConsentRequired or HostsUnknown if the user has to be asked."""
    flags = request.options
    if lab:
        sources = resolve_sources(context, request.sources, sources_of(context, lab))
        options = _inherited_options(context, lab.options, flags)
    else:
        sources, project = find_sources(context, request)
        request = with_defaults(context, request, sources)
        options = Options(**request.options, project=str(project.folder) if project else None)
        options = structs.replace(options, user_setup=request.options.get("user_setup", True))
    require_delegated_sources(context, sources)
    roots = list(dict.fromkeys(source.host.root for source in sources))

    name = options.tool or context.configuration.default_tool
    settings = request.projects or RefSettings()
    places = [settings.place(root, roots) for root in roots]
    tools = discover(context, places, name)
    tools.warn_of_broken(context, but=name)
    tool = with_remembered_hosts(tools.choose(name), context.configuration)
    new_tool = bool(lab and tool.manifest.name != tool_name(lab.options.tool))
    if new_tool:  # The lab's arguments and image were for the other tool.
        options = structs.replace(options, tool_arguments=flags.get("tool_arguments", ()), image=flags.get("image"))

    secrets = [named_secret(context, text, sources) for text in request.secrets]
    # --withhold-secrets takes back what was allowed before.
    earlier_secrets = () if flags.get("include_secrets") is False else options.allowed_secrets
    options = structs.replace(
        options,
        variables=tuple(dict.fromkeys((*options.variables, *request.variables))),
        copies=tuple(_with_destination(copy, sources) for copy in options.copies),
        allowed_secrets=tuple(dict.fromkeys((*earlier_secrets, *secrets))),
    )
    if request.conversation and tool.manifest.activity:
        request = replace(request, prompt=None)
    _check(request, options, tool)

    repository_limits = [load_repository_limits(context, place) for place in places]
    folders = [*([Path(options.project)] if options.project else []), *roots, *(one.path for one in sources)]
    files = read_project_files(context, folders, settings, roots)
    socket = files.socket_allowed if options.socket is None else options.socket
    if not lab:
        network = _initial_network(context, request, options.network, files, socket=socket, flagged="network" in flags)
        options = structs.replace(options, network=network)
    if socket and options.network == "allowlist":
        raise UsageError(
            "With Podman's socket, a sandbox could go round its allowlist.",
            "Pass --deny-socket-mount, or --network open.",
        )
    binds = binds_for(context, files, sources, tool.manifest.home, sockets=socket)
    pull_request = pull_request_of(options.pull_request, sources, settings) if options.pull_request else None
    if pull_request and settings.of_base:  # Its base's settings and dependencies are not the stranger's.
        if binds:
            context.warn("mounts_withheld", "A pull request's tests get none of the project's volume mounts.")
        pull_request, binds = None, []
    requests = trust_requests(context, files, tools, settings, pull_request)
    consents = _confirm_trust(files, requests, needs_recipe=not options.image)
    install = pull_request.install_request(context, sources, files) if pull_request and options.install else None
    if install:
        trust.confirm(install)
        consents.append(install.digest)
    defaults = [one for one, _ in defaults_for(context.configuration, sources, options.pull_request)]
    # A resumed lab was checked when it was created, and a run's tools when it was queued.
    if (not lab or (new_tool and not request.role)) and "network" not in request.options:
        check_hosts(context, tool, options, defaults, files)

    if request.remember:
        remember_secrets(context, secrets, sources)
        remember_hosts(context, flags.get("allowed_hosts", ()), flags.get("private_hosts", ()), roots[0])
    tool = with_exact_version(context, tool)
    plan = Plan(
        context=context,
        request=request,
        sources=sources,
        options=structs.replace(options, tool=tool.reference),
        tool=tool,
        project_files=files,
        chosen_limits=capacity.override(lab.sessions[-1].limits if lab and lab.sessions else Limits(), request.limits),
        repository_limits=repository_limits,
        binds=binds,
        socket=socket,
        consents=consents,
        installed_packages=[name for one in (lab.sessions if lab else ()) for name in one.installed_packages],
        may_install=not pull_request or bool(install),
    )
    if request.from_user:
        plan = replace(plan, user_setup=choose_setup(plan, may_ask=True))
    plan = with_rights(plan, lab, defaults)
    return _with_admitted(plan, lab) if files.compose else plan


def _with_admitted(plan: Plan, lab: LabRecord | None) -> Plan:
    """A service never gets the tool's keys, which the gateway keeps out of the tool's reach."""
    from patchlab.planning.variables import given_variables  # It imports this module.

    manifest, quiet = plan.tool.manifest, replace(plan, context=replace(plan.context, emit=lambda _event: None))
    given = given_variables(quiet, lab.sandbox if lab else None)
    names = {*manifest.authentication.variable_names, *(key.variable for key in manifest.keys)}
    keys = [value for name in names if len(value := given.get(name) or plan.context.environment.get(name, "")) >= 12]
    variables = {name: v for name, v in given.items() if name not in names and not any(key in v for key in keys)}
    admitted = Admitted.by(plan.options, {source.path: source.mount.at for source in plan.sources}, variables)
    return replace(plan, project_files=replace(plan.project_files, admitted=admitted))


def _initial_network(
    context: Context, request: SessionRequest, network: Network, files: ProjectFiles, *, socket: bool, flagged: bool
) -> Network:
    """The network of a new lab, given the projects' settings."""
    if socket and "network" not in request.options and not files.narrower_network("open"):
        context.warn("network_opened", "The network is open, since Podman's socket would be a way round an allowlist.")
        network = "open"
    if not (narrower := files.narrower_network(network)):
        return network
    if flagged:
        context.info(
            "network_overruled", f"Your flags make the network '{network}', where .patchlab.json asks for '{narrower}'."
        )
        return network
    context.info("network_narrowed", f"The network is '{narrower}', as .patchlab.json asks. --network overrules that.")
    return narrower


def trust_requests(
    context: Context, files: ProjectFiles, tools: ToolCatalogue, settings: RefSettings, pull_request: PullRequest | None
) -> list[trust.TrustRequest]:
    """Each names the ref or pull request that its files are from."""
    requests = []
    for request in [*files.trust_requests(context, tools), *files.compose_requests(context)]:
        root = max((root for root in settings.refs if request.folder.is_relative_to(root)), default=None)
        if pull_request:
            request = pull_request.own_request(request)
        elif root:
            name = re.sub("^refs/(heads|remotes)/", "", settings.refs[root])
            request = replace(request, version=name, flag=f"--from {shlex.quote(name)}")
        requests.append(request)
    return requests


def _confirm_trust(files: ProjectFiles, requests: Sequence[trust.TrustRequest], *, needs_recipe: bool) -> list[str]:
    """Returns the digests of what is trusted. A recipe that is not trusted is dropped from `files`."""
    consents = []
    for request in requests:
        if request.is_compose:
            if trust.confirm(request):
                consents.append(request.digest)
                files.trust_compose(request.folder)
        elif (needs_recipe or not request.optional) and trust.confirm(request):
            consents.append(request.digest)
        else:
            del files.recipes[request.folder]
    return consents


def check_hosts(
    context: Context, tool: Tool, options: Options, defaults: Sequence[Defaults], files: ProjectFiles
) -> None:
    """A tool with no hosts could not reach its model. A user who has set anything about the allowlist is not asked."""
    configured: list[object] = [options.allowed_hosts, options.private_hosts, options.host_ports]
    configured += [one.allow_host or one.allow_private_host or one.host_port for one in defaults]
    configured += [one.mode or one.allow_hosts or one.host_ports for one in (f.project.network for f in files.present)]
    if options.network == "allowlist" and not any(configured):
        require_hosts(context, tool)


def sources_of(context: Context, lab: LabRecord) -> list[Source]:
    return [Source(open_host(context, one.root), mount) for one in lab.top_level for mount in one.mounts]


def find_sources(context: Context, request: SessionRequest) -> tuple[list[Source], ProjectFile | None]:
    """The given sources, else those of a .patchlab.json here or at the repository's root, else the working folder."""
    if not request.sources:
        host, kept = find_host(context, context.working_folder), request.projects.files if request.projects else {}
        for folder in dict.fromkeys([context.working_folder.resolve(), *([host.root] if host else [])]):
            if (project := kept[folder] if folder in kept else load_project(folder)) and project.sources:
                return resolve_sources(context, project.sources), project
    return resolve_sources(context, request.sources or [(Path(), None)]), None


def _inherited_options(context: Context, old: Options, flags: GivenOptions) -> Options:
    for copy in old.copies:
        if not Path(copy.host).exists():
            context.warn("copy_missing", f"{copy.host} is gone, so it is no longer copied in.")
    new = structs.replace(old, copies=tuple(copy for copy in old.copies if Path(copy.host).exists()))
    new = structs.replace(new, **flags)
    if dropped := {*old.allowed_hosts, *old.private_hosts} - {*new.allowed_hosts, *new.private_hosts}:
        message = f"Your flags replace the lab's hosts, so these are no longer allowed: {name_some(dropped)}"
        context.warn("hosts_dropped", message)
    return new


def _with_destination(copy: Copy, sources: Sequence[Source]) -> Copy:
    """Without a destination, a copy lands where it lies in its source, or else at the workspace's root."""
    places = [join(one.mount.at, rest) for one in sources if (rest := below(copy.host, str(one.path)))]
    return Copy(copy.host, copy.destination or (places[0] if places else Path(copy.host).name))


def _check(request: SessionRequest, options: Options, tool: Tool) -> None:
    if request.prompt is not None:
        if not request.prompt.strip() or "\0" in request.prompt:
            raise UsageError("The prompt is empty, or is not text.", "Give the tool something to do.")
        if len(request.prompt.encode(errors="replace")) > PROMPT_BYTES:
            raise UsageError(
                f"The prompt is over {PROMPT_BYTES:,} bytes.",
                "Pass the text as a file with --context, and name it in the prompt.",
            )
        if request.from_issue and (tool.manifest.name, tool.scope) == ("shell", "bundled"):
            raise UsageError("A shell would run the issue's text as commands.", "Choose an AI tool with --tool.")
        if not tool.manifest.prompt_command:
            raise PatchlabError(
                "no_prompt_command",
                f"{tool.manifest.display_name} takes no prompt: its manifest has no prompt_command.",
                f"Add one to {tool.path}, or leave out -p.",
            )
    for path in (*request.context_files, *(Path(copy.host) for copy in options.copies)):
        if not path.exists():
            raise PatchlabError(
                "missing_file",
                f"{path} does not exist.",
                "Correct --context or --copy, or their defaults in configuration.yaml.",
            )
    if options.network == "none" and request.options.get("ports"):
        raise UsageError("A sandbox with no network has no ports.", "Leave out --port, or choose another --network.")
    if globs := options.include + options.exclude + options.scope:
        matcher(globs)
