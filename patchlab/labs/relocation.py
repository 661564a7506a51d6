"""Following a repository that has moved. Its pins move with it, and identify its labs."""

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


def relocate_labs(host: Host, labs: Sequence[Lab]) -> None:
    """Update the labs that are pinned in this repository, and no longer at their recorded path."""
    pins = branches.pinned(host)
    for lab in (one for one in labs if one.id in pins):
        if not _find_moved(lab, host, pins[lab.id]):
            continue
        try:
            with lab.editing():
                if repository := _find_moved(lab, host, pins[lab.id]):
                    _move(lab, Path(repository.root), host.root)
        except PatchlabError as error:
            lab.context.warn("relocation_failed", f"Lab {lab.id} could not follow its repository. {error.message}")


def _find_moved(lab: Lab, host: Host, pin: str) -> Repository | None:
    if any(one.root == str(host.root) for one in lab.repositories):
        return None
    # Clones can have the same commits, so a folder of the same name comes first.
    ordered = sorted(lab.repositories, key=lambda one: Path(one.root).name != host.root.name)
    matching = (one for one in ordered if is_ancestor(host, pin, one.tip))
    return next((one for one in matching if not _has_pin(Path(one.root), lab)), None)


def _has_pin(root: Path, lab: Lab) -> bool:
    host = find_host(lab.context, root)
    return bool(host and host.root == root and host.resolve(branches.PINS + lab.id))


def _move(lab: Lab, old: Path, new: Path) -> None:
    # If a folder above it moved, then so did the lab's other repositories in that folder.
    moves = [(old, new)]
    while old.name == new.name and old.name:
        old, new = old.parent, new.parent
        moves.append((old, new))

    def moved(path: str, fits: Callable[[Path], bool]) -> str:
        places = (to / Path(path).relative_to(start) for start, to in moves if Path(path).is_relative_to(start))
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
