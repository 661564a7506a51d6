"""Telling the user what a gateway refused, and what would let it through."""

from collections.abc import Iterator

from patchlab.api import views
from patchlab.errors import name_some

REASONS = {
    "allowed": "allowed",
    "not_allowed": "refused: not on the allowlist",
    "private": "refused: its address is private",
    "denied": "refused: .patchlab.json denies it",
    "upload": "refused: an upload to a package index",
    "other_name": "refused: its TLS asked for another host",
    "unresolved": "failed: no address was found",
}


def describe_refusals(lab: views.LabSummary) -> Iterator[str]:
    if lab.refused:
        yield f"Lab {lab.name or lab.id} was refused {name_some({one.target for one in lab.refused}, 5)}."
        yield from describe_remedies(lab.remedies)


def describe_remedies(remedies: views.Remedies) -> Iterator[str]:
    if remedies.allow_hosts:
        yield f"  To allow those that you trust: {remedies.allow_hosts}"
        yield "  With --remember, that holds for the project's later labs too."
    if remedies.open_ports:
        yield f"  To open a port of this machine: {remedies.open_ports}"
