"""How large a lab's unapplied work is. Counting needs git, so the answer is kept for `list`."""

from contextlib import suppress

from msgspec import Struct

from patchlab.errors import PatchlabError
from patchlab.labs.lab import Lab
from patchlab.records.storage import read_cached, write_record

_FORMAT = 1


class Size(Struct, frozen=True):
    files: int = 0
    added: int = 0
    removed: int = 0


class _Counted(Struct, frozen=True):
    trees: list[str]
    size: Size


def change_size(lab: Lab, workspace: str | None) -> Size | None:
    """`workspace` is a tree with work that is not recorded yet. None if it cannot be counted."""
    if not workspace and all(one.base == one.result for one in lab.repositories):
        return Size()
    trees = [workspace or "", *(tree for one in lab.repositories for tree in (one.base, one.result))]
    size = None
    with suppress(PatchlabError, OSError):
        if (known := read_cached(lab.folder / "size.json", _Counted, _FORMAT)) and known.trees == trees:
            return known.size
        size = _count(lab, workspace)
        write_record(lab.folder / "size.json", _Counted(trees, size), _FORMAT)
    return size


def _count(lab: Lab, workspace: str | None) -> Size:
    from patchlab.labs.review import results_with
    from patchlab.workspace.patches import line_counts

    results = results_with(lab, workspace)
    changed = [one for one in lab.repositories if one.base != results[one.root]]
    counts = [
        lines or (0, 0) for one in changed for lines in line_counts(lab.store, one.base, results[one.root]).values()
    ]
    return Size(len(counts), sum(added for added, _ in counts), sum(removed for _, removed in counts))
