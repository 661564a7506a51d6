"""Patterns for hosts, and addresses of servers. Each parser raises ValueError."""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta

PortNumber = Annotated[int, Meta(ge=1, le=65535)]

HOST_ALIAS = "host.patchlab.internal"
ANY_HOST = "*"

# The last label starts with a letter, since resolvers take such as 0x7f.1 for an address.
_NAME = r"([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z][a-z0-9_-]{0,62}"


def parse_port_number(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,5}", text := str(value).strip()) or not 0 < int(text) < 2**16:
        raise ValueError(f"'{value}' is not a port from 1 to 65535")
    return int(text)


def parse_host_pattern(text: str) -> str:
    """NAME, *.NAME, * or an address, with an optional :PORT. Returns it as a proxy's client would spell it."""
    match = re.fullmatch(r"(\[.*\]|[^:]*)(?::(\d+))?", text.strip().lower())
    host = match and (match[1] if match[1] == ANY_HOST else _canonical(match[1]))
    if not match or not host:
        raise ValueError(
            f"'{text}' is not a host; write example.com, *.example.com, example.com:8443, 192.0.2.1 or [2001:db8::1]"
        )
    return f"{host}:{parse_port_number(match[2])}" if match[2] else host


def parse_private_pattern(text: str) -> str:
    if split_port(pattern := parse_host_pattern(text))[0] == ANY_HOST:
        raise ValueError(f"'{text}' would open every private address, this machine's too; name the hosts")
    return pattern


def _canonical(host: str) -> str | None:
    with suppress(ValueError):
        if host.startswith("[") and "%" not in host:
            return f"[{ipaddress.IPv6Address(host[1:-1])}]"
        return str(ipaddress.IPv4Address(host))
    with suppress(UnicodeError):
        name = host.removesuffix(".").encode("idna").decode()
        if len(name) <= 253 and re.fullmatch(_NAME, name.removeprefix("*.")):
            return name
    return None


def split_port(pattern: str) -> tuple[str, str | None]:
    host, _, port = pattern.rpartition(":")
    return (host, port) if host and port.isdigit() else (pattern, None)


def is_address(pattern: str) -> bool:
    host = split_port(pattern)[0]
    return host != ANY_HOST and not re.fullmatch(_NAME, host.removeprefix("*."))


def expression(pattern: str) -> str:
    """The regular expression for the `host:port` that a pattern covers. HAProxy's console would eat a backslash."""
    host, port = split_port(pattern)
    if host == ANY_HOST:
        return f"^.+:{port or '[0-9]+'}$"
    escaped = host.removeprefix("*.").translate(str.maketrans({".": "[.]", "[": "[[]", "]": "[]]"}))
    return f"^{'([a-z0-9_-]+[.])+' if host.startswith('*.') else ''}{escaped}:{port or '[0-9]+'}$"


def covers(patterns: Iterable[str], target: str) -> bool:
    """Whether any pattern matches a `host:port`."""
    # Python's expressions want a bracket inside brackets escaped.
    return any(re.match(expression(pattern).replace("[[]", r"\["), target) for pattern in patterns)


@dataclass(frozen=True)
class Origin:
    """A server."""

    host: str
    port: int
    secure: bool

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return self.host in ("localhost", "[::1]", "0.0.0.0") or bool(re.fullmatch(r"127(\.\d+){3}", self.host))

    @property
    def is_this_machine(self) -> bool:
        return self.is_loopback or self.host == HOST_ALIAS


def parse_origin(url: str) -> Origin:
    """The message leaves the URL out, since it may hold a password."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        name = parts.hostname or ""
        host = _canonical(f"[{name}]" if ":" in name else name)
        if host and parts.scheme in ("http", "https") and not host.startswith("*"):
            return Origin(host, parts.port or (443 if parts.scheme == "https" else 80), parts.scheme == "https")
    raise ValueError("it is not an http:// or https:// address")
