"""Which keys the gateway holds in the sandbox's stead, and the servers that may have each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from patchlab.errors import PatchlabError
from patchlab.settings.hosts import THE_HOST, Origin, parse_origin
from patchlab.tools.manifest import Key, Manifest


@dataclass(frozen=True)
class BrokeredKey:
    rule: Key
    origins: list[Origin]
    value: str = field(repr=False)


def chosen_server(rule: Key, variables: Mapping[str, str]) -> Origin | None:
    """The server that the user has pointed the tool at, in place of its provider."""
    for name in rule.url_variables:
        if url := variables.get(name):
            try:
                origin = parse_origin(url)
            except ValueError as error:
                raise PatchlabError("invalid_url", f"{name} cannot be used: {error}.", f"Correct {name}.") from None
            if origin.is_loopback:
                raise PatchlabError(
                    "invalid_url",
                    f"{name} names {origin}, which in a sandbox is the sandbox itself.",
                    f"For a server on this machine, write {THE_HOST} there, and pass --host-port {origin.port}.",
                )
            return origin
    return None


def broker(manifest: Manifest, variables: Mapping[str, str]) -> list[BrokeredKey]:
    """`variables` are those of the user's that the sandbox would otherwise get."""
    keys = []
    for rule in manifest.keys:
        if value := variables.get(rule.variable, "").strip():
            if not re.fullmatch(r"[!-\[\]-~]{1,8000}", value):
                raise PatchlabError(
                    "invalid_key",
                    f"{rule.variable} holds a space, a backslash or something else that no key has.",
                    f"Correct or unset {rule.variable}.",
                )
            chosen = chosen_server(rule, variables)
            origins = [chosen] if chosen else [parse_origin(f"https://{host}") for host in rule.hosts]
            keys.append(BrokeredKey(rule, origins, value))
    return keys
