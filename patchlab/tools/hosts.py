"""The hosts of a tool whose manifest names none, which the user has to supply."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from patchlab.errors import PatchlabError
from patchlab.evidence.redaction import SECRET_NAME
from patchlab.settings.configuration import Configuration
from patchlab.settings.editing import remember
from patchlab.tools.discovery import Tool


class HostsUnknown(PatchlabError):
    """A front end that can ask does so, remembers the answer, and starts over."""

    def __init__(self, tool: Tool) -> None:
        super().__init__(
            "hosts_unknown",
            f"{tool.manifest.display_name} has credentials, but its manifest names no hosts for the allowlist.",
            f"Add `hosts` to {tool.path} or pass --allow-host HOST; or pass --network open to do without an allowlist.",
        )
        self.tool = tool.manifest.name


def with_remembered_hosts(tool: Tool, configuration: Configuration) -> Tool:
    if hosts := configuration.tool_hosts.get(tool.manifest.name):
        return replace(tool, manifest=structs.replace(tool.manifest, hosts=(*(tool.manifest.hosts or ()), *hosts)))
    return tool


def require_hosts(tool: Tool) -> None:
    manifest = tool.manifest
    passed = any(map(SECRET_NAME.search, manifest.passed_variables))
    has_credentials = manifest.authentication.method != "none" or manifest.login or passed
    if has_credentials and manifest.hosts is None and not (manifest.keys or (manifest.login and manifest.login.hosts)):
        raise HostsUnknown(tool)


def remember_tool_hosts(name: str, hosts: Sequence[str]) -> Path:
    return remember(["tool_hosts", name], hosts)
