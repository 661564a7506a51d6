"""What a lab has reached and been refused, and letting it reach more."""

from collections import Counter
from collections.abc import Sequence

from patchlab.errors import PatchlabError
from patchlab.gateway.gateway import Gateway
from patchlab.labs.lab import Lab
from patchlab.planning.policy import effective_hosts
from patchlab.records.lab import Contact
from patchlab.settings.hosts import is_address


def contacts_of(lab: Lab) -> list[Contact]:
    """Totals for all its sessions, including a running one."""
    by_session = {session.number: session.contacts for session in lab.sessions}
    if lab.sandbox and lab.sandbox.live and (gateway := lab.open_sandbox().gateway):
        by_session[gateway.record.session] = gateway.contacts() or by_session[gateway.record.session]
    counts: Counter[tuple[str, str]] = Counter()
    for contact in (one for contacts in by_session.values() for one in contacts):
        counts[contact.target, contact.verdict] += contact.count
    return [Contact(*kind, count) for kind, count in sorted(counts.items())]


def gateway_state(lab: Lab) -> str | None:
    if not (lab.sandbox and lab.sandbox.gateway):
        return None
    if not lab.sandbox.live:
        return "stopped"
    return "running" if Gateway(lab.context.engine, lab.sandbox.gateway).is_running else "down"


def allow(lab: Lab, hosts: Sequence[str], private_hosts: Sequence[str]) -> list[str]:
    """Allow hosts, in this and later sessions. Returns those that the lab can now reach."""
    with lab.editing():
        if lab.options.network != "allowlist":
            raise PatchlabError(
                "no_allowlist",
                f"Lab {lab.id} has no allowlist: its network is '{lab.options.network}'.",
                f"`patchlab resume {lab.id} --network allowlist` gives it one.",
            )
        if gateway := lab.sandbox.gateway if lab.sandbox else None:
            gateway.added += [host for host in hosts if not is_address(host)]
            gateway.added_private += [*private_hosts, *filter(is_address, hosts)]
            if (live := Gateway(lab.context.engine, gateway)).is_running:
                live.send_added_hosts()
        lab.allow_hosts(hosts, private_hosts)
    return effective_hosts(lab.context, [*hosts, *private_hosts], gateway.denied if gateway else ())
