"""What a lab has reached and been refused, and letting it reach more."""

from collections import Counter
from collections.abc import Sequence

from msgspec import structs

from patchlab.errors import PatchlabError
from patchlab.gateway import lifecycle
from patchlab.labs.policy import warn_of_useless
from patchlab.records import catalogue
from patchlab.records.lab import Contact, Lab
from patchlab.settings.hosts import is_address


def contacts_of(lab: Lab) -> list[Contact]:
    """Over all its sessions, up to this moment."""
    by_session = {session.number: session.contacts for session in lab.sessions}
    if lab.sandbox and lab.sandbox.live and (gateway := lab.sandbox.gateway):
        by_session[gateway.session] = lifecycle.contacts(gateway) or by_session[gateway.session]
    counts: Counter[tuple[str, str]] = Counter()
    for contact in (one for contacts in by_session.values() for one in contacts):
        counts[contact.target, contact.verdict] += contact.count
    return [Contact(*kind, count) for kind, count in sorted(counts.items())]


def gateway_state(lab: Lab) -> str | None:
    if not (lab.sandbox and lab.sandbox.gateway):
        return None
    if not lab.sandbox.live:
        return "stopped"
    return "running" if lifecycle.is_running(lab.sandbox.gateway) else "down"


def allow(lab_id: str, hosts: Sequence[str], private_hosts: Sequence[str]) -> list[str]:
    """From now on, and in later sessions. Returns those that it can now reach."""
    with catalogue.editing(lab_id) as lab:
        if lab.options.network != "allowlist":
            raise PatchlabError(
                "no_allowlist",
                f"Lab {lab.id} has no allowlist: its network is '{lab.options.network}'.",
                f"`patchlab resume {lab.id} --network allowlist` gives it one.",
            )
        lab.options = structs.replace(
            lab.options,
            allowed_hosts=tuple(dict.fromkeys((*lab.options.allowed_hosts, *hosts))),
            private_hosts=tuple(dict.fromkeys((*lab.options.private_hosts, *private_hosts))),
        )
        if gateway := lab.sandbox.gateway if lab.sandbox else None:
            gateway.added += [host for host in hosts if not is_address(host)]
            gateway.added_private += [*private_hosts, *filter(is_address, hosts)]
            if lifecycle.is_running(gateway):
                lifecycle.pass_on_additions(gateway)
        catalogue.save(lab)
    return warn_of_useless([*hosts, *private_hosts], gateway.denied if gateway else ())
