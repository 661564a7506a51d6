"""What the tests and a verifier get of a lab's variables and host ports."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

from patchlab.context import Context
from patchlab.evidence.redaction import SECRET_NAME, redactor
from patchlab.labs.lab import Lab
from patchlab.tools.discovery import Tool, discover
from patchlab.tools.manifest import Manifest
from patchlab.tools.versions import tool_name

_PORT = re.compile(r"\bhttps?://[^\s/:]+:(\d{1,5})\b")
_SETTINGS_BYTES = 2**20


def manifests_of(lab: Lab, tools: Collection[str]) -> list[Manifest]:
    roots = [Path(one.root) for one in lab.top_level]
    return [
        one.manifest
        for name in map(tool_name, tools)
        for one in discover(lab.context, roots, name).tools
        if one.manifest.name == name
    ]


def key_names(lab: Lab, tools: Collection[str]) -> set[str]:
    """The variables that these tools log in with."""
    manifests = manifests_of(lab, tools)
    return {name for one in manifests for name in (*one.authentication.variable_names, *(k.variable for k in one.keys))}


def without_keys(variables: Mapping[str, str], names: Collection[str]) -> dict[str, str]:
    """The tests run the patch's code, so they get placeholders, as the tool that wrote it did."""
    return {name: f"patchlab-placeholder-for-{name}" if name in names else value for name, value in variables.items()}


def verifiers_variables(variables: Mapping[str, str], tool: Tool, keys: Collection[str]) -> dict[str, str]:
    """The variables that the tool's manifest names, and all that are not secret. `keys` are the lab's tool's."""
    named, redact = _words(tool), redactor(())
    return {
        name: value
        for name, value in variables.items()
        if name in named or not (name in keys or SECRET_NAME.search(name) or redact(value) != value)
    }


def verifiers_ports(
    context: Context, ports: Collection[int], tool: Tool, variables: Mapping[str, str]
) -> tuple[int, ...]:
    """The ports that may serve the tool's model: those in a URL in its variables, manifest or settings."""
    texts = [
        *variables.values(),
        *(context.environment.get(name, "") for name in _words(tool)),
        tool.content.decode("latin-1"),
    ]
    for path in (tool.host_file(context, copy.host) for copy in tool.manifest.host_files):
        if path.is_file() and path.stat().st_size <= _SETTINGS_BYTES:
            texts.append(path.read_text("latin-1"))
    named = {int(port) for text in texts for port in _PORT.findall(text)}
    return tuple(port for port in ports if port in named)


def _words(tool: Tool) -> set[str]:
    return set(re.findall(r"\w+", tool.content.decode("latin-1")))
