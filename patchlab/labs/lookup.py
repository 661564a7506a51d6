"""Which lab the user means."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from patchlab.context import Context
from patchlab.errors import PatchlabError, name_some
from patchlab.labs.lab import Lab, all_labs, lab_ids, read_labs, unknown_lab
from patchlab.records.lab import timestamp
from patchlab.workspace import branches
from patchlab.workspace.host import Host, find_host


def host_at(context: Context, folder: Path) -> Host | None:
    """None too for a repository that cannot be used, since the command may be about another."""
    with suppress(PatchlabError):
        return find_host(context, folder)
    return None


def relocate_moved_labs(labs: Sequence[Lab], host: Host | None) -> bool:
    """If the repository has moved here, update its labs. Returns whether any may have changed."""
    elsewhere = [lab for lab in labs if host and all(one.root != str(host.root) for one in lab.repositories)]
    if not (host and elsewhere and branches.pinned(host).keys() & {lab.id for lab in elsewhere}):
        return False

    from patchlab.labs.relocation import relocate_labs

    relocate_labs(host, elsewhere)
    return True


def latest_here(context: Context, labs: Sequence[Lab]) -> Lab:
    """The newest lab of the repository that holds the working folder, or else of the repositories within that."""
    folder = context.working_folder.resolve()
    holding = [lab for lab in labs if any(folder.is_relative_to(one.root) for one in lab.repositories)]
    found = holding or [lab for lab in labs if lab.options.project == str(folder)]
    # A home folder can be a repository too, and the nearest one is meant.
    depth = {lab.id: max(len(r.root) * folder.is_relative_to(r.root) for r in lab.repositories) for lab in found}
    latest = max(found, key=lambda lab: (depth[lab.id], lab.record.created), default=None)
    if len(labs) < len(lab_ids(context)):
        _refuse_if_damaged(context, timestamp(latest.record.created) if latest else 0)
    if latest is None:
        raise PatchlabError("unknown_lab", f"There is no lab for {folder}.", "Name one; `patchlab list` shows them.")
    return latest


def _refuse_if_damaged(context: Context, since: float) -> None:
    """A damaged record does not name its repository, so the repository's pins are checked."""

    def created(lab_id: str) -> float:
        with suppress(OSError):  # This file is made with the lab, and never written.
            return (Lab(context, lab_id).folder / "attendance").stat().st_mtime
        return time.time()

    newer = {lab_id: error for lab_id, error in read_labs(context)[1].items() if created(lab_id) > since}
    if newer and (host := host_at(context, context.working_folder)):
        newer = {lab_id: newer[lab_id] for lab_id in newer.keys() & branches.pinned(host).keys()}
    if newer:
        lab_id = max(newer, key=created)
        raise PatchlabError(
            newer[lab_id].code,
            f"The latest lab here, {lab_id}, cannot be read. {newer[lab_id].message}",
            f"Name another lab, or remove this one with `patchlab destroy {lab_id}`. {newer[lab_id].hint}",
        )


def find_by_name(context: Context, reference: str) -> str:
    """The id of the lab with this id, name or unique prefix."""
    ids = lab_ids(context)
    if reference in ids:
        return reference
    named = [lab.id for lab in all_labs(context) if lab.name == reference]
    matches = named or [lab_id for lab_id in ids if reference and lab_id.startswith(reference)]
    if len(matches) > 1:
        raise PatchlabError(
            "ambiguous_lab", f"'{reference}' could be any of {name_some(matches)}.", "Give more of the id."
        )
    if not matches and (damaged := read_labs(context)[1]):
        message = f"No readable lab is named '{reference}', and these cannot be read: {name_some(damaged)}."
        raise PatchlabError("unknown_lab", message, "`patchlab list` shows the labs, and says what is wrong.")
    if not matches:
        raise unknown_lab(reference)
    return matches[0]
