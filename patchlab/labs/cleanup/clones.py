"""Removing the clones of URLs that no lab uses. One that holds work is never removed."""

from collections.abc import Iterator
from pathlib import Path

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.labs.lab import read_labs
from patchlab.locks import locked_if_free
from patchlab.tools import trust
from patchlab.workspace import clones
from patchlab.workspace.host import open_host


def remove_unused_clones(context: Context, before: float, *, dry_run: bool) -> Iterator[tuple[Path, bool]]:
    """Each clone that has been idle since `before`, and whether it is removed."""
    for folder in clones.all_clones(context):
        lock = clones.lock_file(context, folder)
        used = (lock if lock.exists() else folder).stat().st_mtime
        with locked_if_free(lock) as free:
            if free and used <= before and not _may_have_lab(context, folder):
                remove = not _holds_work(context, folder)
                if remove and not dry_run:
                    trust.revoke(context, folder)
                    clones.remove_clone(folder)
                yield folder, remove
    for place in [] if dry_run else context.state.glob("clones/*"):
        with locked_if_free(clones.lock_file(context, place / "any")) as free:
            if free:
                clones.remove_partial(place)


def _may_have_lab(context: Context, folder: Path) -> bool:
    """A lab that is damaged, or still being made, does not name its repositories."""
    labs, unreadable = read_labs(context)
    roots = [Path(one.root) for lab in labs for one in lab.repositories]
    return bool(unreadable) or not all(lab.record.ready for lab in labs) or folder in roots


def _holds_work(context: Context, folder: Path) -> bool:
    try:
        if not clones.holds_work(open_host(context, str(folder))):
            return False
        reason = "it has commits or files that its remote lacks"
    except PatchlabError as error:
        reason = error.message.rstrip(".")
    context.warn("clone_kept", f"The clone {folder} is kept: {reason}. Delete it yourself once you are done with it.")
    return True
