"""Following a repository that has moved. Its pin, which moves with it, says which labs are its."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import structs

from patchlab.errors import PatchlabError
from patchlab.labs.extract import record_fetched
from patchlab.labs.lab import Lab
from patchlab.records.lab import Repository
from patchlab.workspace import branches
from patchlab.workspace.ancestry import is_ancestor
from patchlab.workspace.host import Host, find_host, open_host


def follow_to(host: Host, labs: Sequence[Lab]) -> None:
    """Point at this repository the labs that it has pins for, and whose own place no longer has them."""
    pins = branches.pinned(host)
    for lab in (one for one in labs if one.id in pins):
        if not _stray(lab, host, pins[lab.id]):
            continue
        try:
            with lab.editing():
                if stray := _stray(lab, host, pins[lab.id]):
                    _move(lab, Path(stray.root), host.root)
        except PatchlabError as error:
            lab.context.warn("relocation_failed", f"Lab {lab.id} could not follow its repository. {error.message}")


def _stray(lab: Lab, host: Host, pin: str) -> Repository | None:
    if any(one.root == str(host.root) for one in lab.repositories):
        return None
    # Clones of one repository can have the same commits, so a namesake comes first.
    ordered = sorted(lab.repositories, key=lambda one: Path(one.root).name != host.root.name)
    matching = (one for one in ordered if is_ancestor(host, pin, one.tip))
    return next((one for one in matching if not _has_pin(Path(one.root), lab)), None)


def _has_pin(root: Path, lab: Lab) -> bool:
    host = find_host(lab.context, root)
    return bool(host and host.root == root and host.resolve(branches.PINS + lab.id))


def _move(lab: Lab, old: Path, new: Path) -> None:
    # If a folder above it moved, then so did the lab's other repositories in that folder.
    shifts = [(old, new)]
    while old.name == new.name and old.name:
        old, new = old.parent, new.parent
        shifts.append((old, new))

    def moved(path: str, fits: Callable[[Path], bool]) -> str:
        places = (to / Path(path).relative_to(start) for start, to in shifts if Path(path).is_relative_to(start))
        return path if fits(Path(path)) else str(next(filter(fits, places), path))

    roots = {one.root: moved(one.root, lambda place: _has_pin(place, lab)) for one in lab.repositories}
    for before, after in roots.items():
        if before != after:
            lab.store.borrow_from(open_host(lab.context, after))
            lab.context.info("relocated", f"Lab {lab.id} follows its repository from {before} to {after}.")
    options = structs.replace(
        lab.options,
        project=lab.options.project and moved(lab.options.project, os.path.lexists),
        copies=tuple(structs.replace(one, host=moved(one.host, os.path.lexists)) for one in lab.options.copies),
    )
    lab.relocate(roots, options)
    record_fetched(lab)
