"""Telling the user what a gateway refused, and what would let it through."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from patchlab.cli.output import say
from patchlab.errors import PatchlabError, name_some
from patchlab.records.lab import Contact, Lab
from patchlab.settings.hosts import THE_HOST, covers, is_address, parse_host_pattern, split_port

REASONS = {
    "allowed": "allowed",
    "not_allowed": "refused: not on the allowlist",
    "private": "refused: its address is private",
    "denied": "refused: .patchlab.json denies it",
    "upload": "refused: an upload to a package index",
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
    for line in _remedies(lab, contacts):
        say(line)


def open_refusals(lab: Lab) -> list[Contact]:
    """What a running sandbox has been refused, and the user could still allow."""
    gateway = lab.sandbox.gateway if lab.sandbox and lab.sandbox.live else None
    if gateway is None or lab.options.network != "allowlist":
        return []
    from patchlab.gateway.lifecycle import contacts

    with suppress(PatchlabError):
        return [contact for contact in contacts(gateway) or () if _flag(lab, contact)]
    return []


def describe_refusals(lab: Lab, contacts: Sequence[Contact]) -> Iterator[str]:
    if contacts:
        yield f"Lab {lab.name or lab.id} was refused {name_some({one.target for one in contacts}, _MOST_FLAGS)}."
        yield from _remedies(lab, contacts)


def refusals_json(lab: Lab, contacts: Sequence[Contact]) -> list[dict[str, str]]:
    return [{"target": one.target, "allow": _command(lab, [_flag(lab, one) or ""])} for one in contacts]


def _remedies(lab: Lab, contacts: Sequence[Contact]) -> Iterator[str]:
    if lab.options.network != "allowlist":
        return
    flags = list(dict.fromkeys(flag for contact in contacts if (flag := _flag(lab, contact))))
    if hosts := [flag for flag in flags if flag.startswith("--allow")][:_MOST_FLAGS]:
        yield f"  To allow those that you trust: {_command(lab, hosts)}"
        yield "  With --remember, that holds for the project's later labs too."
    if ports := [flag for flag in flags if flag.startswith("--host-port")][:_MOST_FLAGS]:
        yield f"  To open a port of this machine: {_command(lab, ports)}"


def _command(lab: Lab, flags: Sequence[str]) -> str:
    name = shlex.quote(lab.name or lab.id)
    if flags[0].startswith("--allow"):
        return " ".join(["patchlab network", name, *flags])
    return " ".join(["patchlab resume", name, *(f"--host-port {port}" for port in lab.options.host_ports), *flags])


def _flag(lab: Lab, contact: Contact) -> str | None:
    host, port = split_port(contact.target)
    if contact.verdict not in ("not_allowed", "private"):
        return None
    if host == THE_HOST:
        return None if int(port or 0) in lab.options.host_ports else f"--host-port {port}"
    private = contact.verdict == "private"
    addresses = filter(is_address, lab.options.allowed_hosts)
    since = (*lab.options.private_hosts, *(addresses if private else lab.options.allowed_hosts))
    with suppress(ValueError):  # The sandbox chose the name, and it may be none that can be allowed.
        if not covers(since, contact.target):
            pattern = parse_host_pattern(host if port in ("80", "443") else contact.target)
            return f"--allow-{'private-' * private}host {shlex.quote(pattern)}"
    return None
