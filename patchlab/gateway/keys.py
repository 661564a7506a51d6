"""The keys that the gateway holds for the sandbox, and the servers that may receive each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.evidence.redaction import SECRET_NAME
from patchlab.settings.hosts import HOST_ALIAS, Origin, parse_origin
from patchlab.tools.discovery import discover
from patchlab.tools.manifest import Key, Manifest


@dataclass(frozen=True)
class BrokeredKey:
    rule: Key
    origins: list[Origin]
    value: str = field(repr=False)
    path: str = ""  # If any, the key is sent only for this path and those below it.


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
                    f"For a server on this machine, write {HOST_ALIAS} there, and pass --host-port {origin.port}. "
                    "For one in the sandbox, pass --network open.",
                )
            return origin
    return None


def key_rules(context: Context, manifest: Manifest, variables: Mapping[str, str]) -> list[Key]:
    """The manifest's rules, plus the bundled manifests' rules for any provider's key that it does not list."""
    rules = list(manifest.keys)
    unlisted = sorted({*filter(SECRET_NAME.search, variables)} - {rule.variable for rule in rules})
    tools = discover(context).tools if unlisted else []
    known = [key for tool in tools if tool.scope == "bundled" for key in tool.manifest.keys]
    own_hosts = [host for host in manifest.hosts or () if not re.search(r"[*:]", host)]
    for name in unlisted:
        if alike := [key for key in known if key.variable == name]:
            headers, hosts, url_variables = (
                tuple(dict.fromkeys(one for key in alike for one in getattr(key, part)))
                for part in ("headers", "hosts", "url_variables")
            )
            query = next((key.query for key in alike if key.query), None)
            rules.append(Key(name, headers, (*hosts, *own_hosts), url_variables, query, alike[0].placeholder))
    return rules


def broker(rules: Sequence[Key], variables: Mapping[str, str]) -> list[BrokeredKey]:
    """`variables` are the user's, as the sandbox would get them without a gateway."""
    keys = []
    for rule in rules:
        if value := variables.get(rule.variable, "").strip():
            if not re.fullmatch(r"[!-\[\]-~]{1,8000}", value):
                raise PatchlabError(
                    "invalid_key",
                    f"{rule.variable} holds a space, a backslash or something else that no key has.",
                    f"Correct or unset {rule.variable}.",
                )
            chosen = chosen_server(rule, variables)
            origins = [chosen] if chosen else [parse_origin(f"https://{host}") for host in rule.hosts]
            keys.append(BrokeredKey(rule, list(dict.fromkeys(origins)), value))
    return keys
