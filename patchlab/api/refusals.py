"""What a gateway has refused, and the commands that would let it through."""

import shlex
from collections.abc import Sequence
from contextlib import suppress

from patchlab.api import views
from patchlab.errors import PatchlabError
from patchlab.labs.activity import recorded_refusals
from patchlab.labs.lab import Lab
from patchlab.records.lab import Contact
from patchlab.settings.hosts import HOST_ALIAS, covers, is_address, parse_host_pattern, split_port

_MAX_FLAGS = 5


def open_refusals(lab: Lab) -> list[Contact]:
    """What a running sandbox has been refused, and the user could still allow."""
    if not (lab.sandbox and lab.sandbox.live and lab.sandbox.gateway and lab.options.network == "allowlist"):
        return []
    if (recorded := recorded_refusals(lab)) is not None:
        return [one for one in recorded if _flag(lab, one)]
    from patchlab.gateway.gateway import Gateway

    with suppress(PatchlabError):
        return [one for one in Gateway(lab.context.engine, lab.sandbox.gateway).contacts() or () if _flag(lab, one)]
    return []


def refusal_views(lab: Lab, contacts: Sequence[Contact]) -> list[views.Refusal]:
    """Those that the user could allow."""
    found = []
    for contact in contacts:
        if lab.options.network == "allowlist" and (flag := _flag(lab, contact)):
            name, value = shlex.split(flag)
            host = None if name == "--host-port" else value
            found.append(views.Refusal(contact.target, _command(lab, [flag]), host, "private" in name))
    return found


def remedies(lab: Lab, contacts: Sequence[Contact]) -> views.Remedies:
    flags = dict.fromkeys(flag for one in contacts if lab.options.network == "allowlist" and (flag := _flag(lab, one)))
    hosts, ports = (
        [flag for flag in flags if flag.startswith(kind)][:_MAX_FLAGS] for kind in ("--allow", "--host-port")
    )
    return views.Remedies(_command(lab, hosts) if hosts else None, _command(lab, ports) if ports else None)


def _command(lab: Lab, flags: Sequence[str]) -> str:
    name = shlex.quote(lab.name or lab.id)
    if flags[0].startswith("--allow"):
        return " ".join(["patchlab network", name, *flags])
    return " ".join(["patchlab resume", name, *(f"--host-port {port}" for port in lab.options.host_ports), *flags])


def _flag(lab: Lab, contact: Contact) -> str | None:
    host, port = split_port(contact.target)
    if contact.verdict not in ("not_allowed", "private"):
        return None
    if host == HOST_ALIAS:
        return None if int(port or 0) in lab.options.host_ports else f"--host-port {port}"
    private = contact.verdict == "private"
    addresses = filter(is_address, lab.options.allowed_hosts)
    since = (*lab.options.private_hosts, *(addresses if private else lab.options.allowed_hosts))
    with suppress(ValueError):  # The sandbox chose the name, and it may be none that can be allowed.
        if not covers(since, contact.target):
            pattern = parse_host_pattern(host if port in ("80", "443") else contact.target)
            return f"--allow-{'private-' * private}host {shlex.quote(pattern)}"
    return None
