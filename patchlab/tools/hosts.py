"""The hosts of a tool whose manifest names none, which the user has to supply."""

from dataclasses import replace

from msgspec import structs

from patchlab.context import Context
from patchlab.errors import HostsUnknown
from patchlab.evidence.redaction import SECRET_NAME
from patchlab.settings.configuration import Configuration
from patchlab.settings.editing import remember
from patchlab.settings.hosts import parse_host_pattern
from patchlab.tools.discovery import Tool


def with_remembered_hosts(tool: Tool, configuration: Configuration) -> Tool:
    if hosts := configuration.tool_hosts.get(tool.manifest.name):
        return replace(tool, manifest=structs.replace(tool.manifest, hosts=(*(tool.manifest.hosts or ()), *hosts)))
    return tool


def require_hosts(context: Context, tool: Tool) -> None:
    manifest = tool.manifest
    passed = any(map(SECRET_NAME.search, manifest.passed_variables))
    has_credentials = manifest.authentication.method != "none" or manifest.login or passed
    if has_credentials and manifest.hosts is None and not (manifest.keys or (manifest.login and manifest.login.hosts)):
        raise HostsUnknown(
            manifest.name,
            f"{manifest.display_name} has credentials, but its manifest names no hosts for the allowlist.",
            f"Add `hosts` to {tool.path} or pass --allow-host HOST; or pass --network open to do without an allowlist.",
            lambda hosts: remember(context, ["tool_hosts", manifest.name], [*map(parse_host_pattern, hosts)]),
        )
