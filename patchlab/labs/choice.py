"""Which lab the user means."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from patchlab.errors import PatchlabError
from patchlab.records import catalogue
from patchlab.records.lab import Lab
from patchlab.workspace import branches
from patchlab.workspace.host import Host, find_host


def host_at(folder: Path) -> Host | None:
    """None too for a repository that cannot be used, since the command may be about another."""
    with suppress(PatchlabError):
        return find_host(folder)
    return None


def follow_moves(labs: Sequence[Lab], host: Host | None) -> bool:
    """Have the labs of a repository that has moved here follow it. Says whether any may have."""
    elsewhere = [lab for lab in labs if host and all(one.root != str(host.root) for one in lab.repositories)]
    if not (host and elsewhere and branches.pinned(host).keys() & {lab.id for lab in elsewhere}):
        return False

    from patchlab.labs.relocation import follow_to

    follow_to(host, elsewhere)
    return True


def latest_here(labs: Sequence[Lab], folder: Path) -> Lab:
    """The newest lab of the repository that holds a folder, or else of the repositories within it."""
    holding = [lab for lab in labs if any(folder.is_relative_to(one.root) for one in lab.repositories)]
    found = holding or [lab for lab in labs if lab.options.project == str(folder)]
    # A home folder can be a repository too, and the nearest one is meant.
    depth = {lab.id: max(len(r.root) * folder.is_relative_to(r.root) for r in lab.repositories) for lab in found}
    latest = max(found, key=lambda lab: (depth[lab.id], lab.created), default=None)
    if len(labs) < len(catalogue.lab_ids()):
        _refuse_if_damaged(folder, datetime.fromisoformat(latest.created).timestamp() if latest else 0)
    if latest is None:
        raise PatchlabError("unknown_lab", f"There is no lab for {folder}.", "Name one; `patchlab list` shows them.")
    return latest


def _refuse_if_damaged(folder: Path, since: float) -> None:
    """A record that cannot be read does not say whose it is, but the repository's pins do."""
    newer = {lab_id: error for lab_id, error in catalogue.unreadable().items() if catalogue.created_at(lab_id) > since}
    if newer and (host := host_at(folder)):
        newer = {lab_id: newer[lab_id] for lab_id in newer.keys() & branches.pinned(host).keys()}
    if newer:
        lab_id = max(newer, key=catalogue.created_at)
        raise PatchlabError(
            newer[lab_id].code,
            f"The latest lab here, {lab_id}, cannot be read. {newer[lab_id].message}",
            f"Name another lab, or remove this one with `patchlab destroy {lab_id}`. {newer[lab_id].hint}",
        )
