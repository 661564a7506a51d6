"""Telling the user what a gateway refused, and what would let it through."""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from patchlab.cli.output import say
from patchlab.errors import name_some
from patchlab.records.lab import Contact, Lab
from patchlab.settings.hosts import THE_HOST, expression, parse_host_pattern, split_port

REASONS = {
    "allowed": "allowed",
    "not_allowed": "refused: not on the allowlist",
    "private": "refused: its address is private",
    "denied": "refused: .patchlab.json denies it",
    "other_name": "refused: its TLS asked for another host",
    "unresolved": "failed: no address was found",
}

_MOST_FLAGS = 5


def show_refusals(lab: Lab, contacts: Sequence[Contact], *, listed: bool = True) -> None:
    groups = defaultdict(list)
    for contact in contacts:
        if contact.verdict != "allowed":
            groups[contact.verdict].append(contact.target)
    for verdict, targets in groups.items() if listed else ():
        say(f"Network, {REASONS[verdict]}: {name_some(targets)}", "yellow")
    if lab.options.network != "allowlist":
        return
    flags = list(dict.fromkeys(flag for contact in contacts if (flag := _flag(lab, contact))))
    if hosts := [flag for flag in flags if flag.startswith("--allow")][:_MOST_FLAGS]:
        say(f"  To allow those that you trust: patchlab network {lab.name or lab.id} {' '.join(hosts)}")
    if ports := [flag for flag in flags if flag.startswith("--host-port")][:_MOST_FLAGS]:
        ports = [*(f"--host-port {port}" for port in lab.options.host_ports), *ports]
        say(f"  To open a port of this machine: patchlab resume {lab.name or lab.id} {' '.join(ports)}")


def _flag(lab: Lab, contact: Contact) -> str | None:
    host, port = split_port(contact.target)
    if contact.verdict not in ("not_allowed", "private"):
        return None
    if host == THE_HOST:
        return None if int(port or 0) in lab.options.host_ports else f"--host-port {port}"
    private = contact.verdict == "private"
    since = lab.options.private_hosts + (() if private else lab.options.allowed_hosts)
    with suppress(ValueError):  # The sandbox chose the name, and it may be none that can be allowed.
        if not any(re.match(expression(pattern), contact.target) for pattern in since):
            pattern = parse_host_pattern(host if port in ("80", "443") else contact.target)
            return f"--allow-{'private-' * private}host {shlex.quote(pattern)}"
    return None
