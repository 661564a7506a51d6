"""What a lab may have when a model asks for it, and noting when the user has given one more.

Whoever writes a lab's prompt and reads its output has all that its sandbox has.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.evidence.redaction import SECRET_NAME, redactor
from patchlab.records.lab import LabRecord, Options, Right
from patchlab.settings.configuration import Defaults
from patchlab.settings.hosts import parse_host_pattern, parse_private_pattern
from patchlab.settings.values import parse_variable
from patchlab.workspace.host import Host
from patchlab.workspace.sources import Source

if TYPE_CHECKING:
    from patchlab.planning.plan import Plan

_WORDS: dict[Right, str] = {
    "secrets": "secret files",
    "files": "files from --copy or --context",
    "variables": "variables from -e",
    "network": "the open network",
    "ports": "published ports",
    "mounts": "mounts from the host",
    "socket": "Podman's socket",
    "image": "an image from --image",
    "tool_arguments": "arguments for its tool",
    "untrusted": "settings that are not trusted",
    "keys": "the tool's real keys, which only the allowlist keeps out",
    "tokens": "the tokens of the user's MCP servers",
    "unknown": "rights that an earlier release did not record",
}


def is_delegated(context: Context, path: Path) -> bool:
    """Whether a path is in one of the folders that the call is limited to."""
    return any(path.is_relative_to(folder) for folder in context.delegated_folders)


def require_delegated(context: Context, paths: Iterable[Path]) -> None:
    """The paths have no links in them."""
    if context.delegated_folders and not all(is_delegated(context, path) for path in paths):
        raise PatchlabError(
            "outside_folders",
            f"A source is outside the folders of this server: {', '.join(map(str, context.delegated_folders))}.",
            "Name a folder within them. Only the user can start the server for others.",
        )


def require_delegated_sources(context: Context, sources: Sequence[Source]) -> None:
    if context.delegated_folders:
        borrowed = [one.host.common_folder.resolve() for one in sources if not _owns_history(one.host)]
        require_delegated(context, [*(one.path for one in sources), *borrowed])


def _owns_history(host: Host) -> bool:
    """A `.git` file or link can lead to any repository. That of a real worktree or submodule points back."""
    if host.common_folder.resolve() == host.root / ".git" or "core.worktree" in host.configuration:
        return True
    back = host.git_path("gitdir")
    return back.is_file() and (back.parent / os.fsdecode(back.read_bytes().strip())).parent.resolve() == host.root


def delegated_defaults(defaults: Defaults) -> Defaults:
    """The user's defaults, without those that hand over a secret, a file, a port or the open network."""
    return structs.replace(
        defaults,
        include_secrets=None,
        allow_secret=(),
        copy=(),
        context=(),
        port=(),
        env=tuple(filter(_is_plain_variable, defaults.env)),
        network="allowlist" if defaults.network == "open" else defaults.network,
    )


def with_rights(plan: "Plan", lab: LabRecord | None, defaults: Sequence[Defaults]) -> "Plan":
    """Note the plan's extra rights in its options. A delegated call gets no mount, and fails on any other."""
    context = plan.context
    if context.delegated_folders and plan.binds:
        context.warn("mounts_withheld", "The project's volume mounts are left out, since a model asked for this.")
        plan = replace(plan, binds=())
    # A lab's files, logs and conversation may hold what an earlier session was given.
    rights = {*(lab.options.extra_rights if lab else ()), *_rights_of(plan, defaults)}
    plan = replace(plan, options=structs.replace(plan.options, extra_rights=tuple(sorted(rights))))
    if context.delegated_folders:
        require_no_extra_rights(plan.options, defaults)
    return plan


def require_no_extra_rights(options: Options, defaults: Sequence[Defaults]) -> None:
    if options.extra_rights:
        raise PatchlabError(
            "extra_rights",
            f"Only the user can work with a lab that has {', '.join(_WORDS[one] for one in options.extra_rights)}.",
            "Create another lab, or leave this to the user.",
        )
    if not (
        {*options.allowed_hosts} <= {parse_host_pattern(host) for one in defaults for host in one.allow_host}
        and {*options.private_hosts} <= {parse_private_pattern(h) for one in defaults for h in one.allow_private_host}
        and {*options.host_ports} <= {port for one in defaults for port in one.host_port}
    ):
        raise PatchlabError(
            "extra_rights",
            "Only the user can work with a lab that may reach hosts or ports that their settings do not name.",
            "Create another lab. The user can allow a host for the project with `patchlab network --remember`.",
        )


def _rights_of(plan: "Plan", defaults: Sequence[Defaults]) -> Iterator[Right]:
    options, request, manifest = plan.options, plan.request, plan.tool.manifest
    plain = {parse_variable(text) for one in defaults for text in one.env if _is_plain_variable(text)}
    keys = {*manifest.authentication.variable_names, *(key.variable for key in manifest.keys)}
    has_keys = request.mode != "idle" and any(map(plan.context.environment.get, keys))
    found: dict[Right, object] = {
        "secrets": options.lets_secrets_in,
        "files": options.copies or (request.context_files and not request.role),
        "variables": request.variables.items() - plain,
        "network": options.network == "open",
        "ports": options.ports,
        "mounts": plan.binds,
        "socket": plan.socket,
        "image": options.image and options.image not in [one.image for one in defaults],
        "tool_arguments": options.tool_arguments,
        "untrusted": plan.context.trust.accepted and not request.role,  # A run's were noted when it was queued.
        "keys": has_keys and options.network == "none",
        "tokens": plan.user_setup and any(one.tokens for one in plan.user_setup.servers),
    }
    return (right for right, present in found.items() if present)


def _is_plain_variable(text: str) -> bool:
    """Whether its value is written out, and neither that nor its name looks like a secret."""
    name, value = parse_variable(text)
    return value is not None and not SECRET_NAME.search(name) and redactor(())(value) == value
