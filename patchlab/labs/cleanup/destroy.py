"""Removing a lab: its containers, its branches and its folder."""

from collections.abc import Mapping
from contextlib import suppress

from patchlab.engine.container_request import LAB_LABEL
from patchlab.errors import Loss, PatchlabError, WorkWouldBeLost, explaining_system_errors
from patchlab.labs import base_branch
from patchlab.labs.cleanup.losses import losses_of, only_copy_losses
from patchlab.labs.extract import extract, fetch_large_leftovers, stop_and_extract
from patchlab.labs.lab import Lab
from patchlab.records import claims
from patchlab.records.lab import Repository
from patchlab.sandbox.spares import remove_spare
from patchlab.workspace import branches
from patchlab.workspace.conversion import to_working
from patchlab.workspace.host import Host, open_host
from patchlab.workspace.store import as_edits

# For each loss that the user has been asked about, whether they accept it.
Answers = Mapping[Loss, bool]

_LARGE = 2**20
_DAMAGE = ("damaged_record", "system", "disk_full")


def destroy(lab: Lab, answers: Answers | None, *, partly: bool = True) -> list[str] | None:
    """Returns None if the lab was removed, or else the repositories whose branch and work remain.

    A loss that has no answer raises WorkWouldBeLost. Without `answers`, everything goes. `partly` lets the work in some
    repositories go while that in others is kept.
    """
    try:
        with explaining_system_errors(), lab.editing():
            if answers is not None and (kept := _repositories_to_keep(lab, answers, partly)) is not None:
                return kept
            discard(lab)
    except PatchlabError as error:
        loss = Loss("damaged", lab.id, f"{error.message} Its work is unknown.")
        if error.code not in _DAMAGE or (answers is not None and not accepts(answers, loss)):
            raise
        try:
            lab.reload()
        except PatchlabError:  # Its claim stays, so `gc` finds its branches.
            remove_containers(lab)
            lab.delete()
        else:
            discard(lab)
    return None


def accepts(answers: Answers, loss: Loss, *further: Loss) -> bool:
    """`further` are the losses that would be asked about next."""
    if loss not in answers:
        raise WorkWouldBeLost([loss, *(one for one in further if one not in answers)])
    return answers[loss]


def _repositories_to_keep(lab: Lab, answers: Answers, partly: bool) -> list[str] | None:
    """None if the whole lab may go."""
    everything = [one.root for one in lab.repositories]
    if not _fetch_last_work(lab, answers):
        return everything
    if lab.record.applying and not accepts(
        answers, Loss("half_applied", lab.id, f"An apply of lab {lab.id} is half done.")
    ):
        return everything
    losses, only_copies = losses_of(lab), only_copy_losses(lab)
    kept = [
        str(loss.repository)
        for at, loss in enumerate(losses, 1)
        if not accepts(answers, loss, *losses[at:], *only_copies)
    ]
    if not kept:
        return None if all(accepts(answers, loss) for loss in only_copies) else everything
    if not partly:
        return everything
    if lab.sandbox and len(kept) < len(losses):  # Its files would bring the discarded work back.
        stop_and_extract(lab)
        fetch_large_leftovers(lab)
        if not lab.sandbox.has_unrecorded_work:
            lab.open_sandbox().remove()
            lab.forget_sandbox()
    lab.discard_work({one.root: _drop_branch(lab, one) for one in lab.repositories if one.root not in kept})
    return kept


def _fetch_last_work(lab: Lab, answers: Answers) -> bool:
    """False if the user would rather keep a sandbox that is running, or whose work cannot be fetched."""
    try:
        if lab.sandbox and lab.is_tool_running():
            message = f"{lab.options.tool} is still running in lab {lab.id}."
            if not accepts(answers, Loss("running", lab.id, message, version=lab.sandbox.container)):
                return False
            lab.open_sandbox().stop()
        extract(lab)
    except WorkWouldBeLost:
        raise
    except PatchlabError as error:
        if not (lab.sandbox and lab.sandbox.state == "closed"):
            return accepts(answers, Loss("unfetched", lab.id, f"Lab {lab.id}'s sandbox may hold work. {error.message}"))
    return True


def _drop_branch(lab: Lab, repository: Repository) -> str:
    """Returns the repository's `raw` tree without the lab's work."""
    store, raw = lab.store, repository.raw
    with suppress(PatchlabError):
        undone = as_edits(store.changes(repository.result, repository.base))
        with base_branch.conversion_host(store, repository) as host:
            raw = store.edit(raw, to_working(store, host, undone, []))
        _delete_branch(open_host(lab.context, repository.root), lab.branch)
    return raw


def discard(lab: Lab) -> None:
    """Remove the lab and all that it owns, without checking for losses."""
    with suppress(OSError):
        lab.mark_discarded()
    try:
        if lab.sandbox:
            with suppress(OSError):
                lab.open_sandbox().close_socket()
        remove_containers(lab)
    except PatchlabError as error:
        if lab.sandbox:
            lab.context.warn("container_remains", f"{error.message} `patchlab gc` will remove the container.")
    remaining = False
    for repository in lab.repositories:
        try:
            host = open_host(lab.context, repository.root)
            _delete_branch(host, lab.branch)
            branches.unpin(host, lab.id)
        except PatchlabError as error:
            lab.context.warn("branch_remains", f"{lab.branch} may remain. {error.message}")
            remaining = True
            continue
        with suppress(PatchlabError, OSError):  # Its store may be damaged.
            branches.drop_if_unreachable(host, _large_blobs(lab, repository))
    lab.delete()
    claims.add(lab.context, lab.id, lab.branch) if remaining else claims.remove(lab.context, lab.id)


def remove_containers(lab: Lab) -> None:
    containers, volumes = lab.context.engine.containers, lab.context.engine.volumes
    for name, owner, _ in containers.listing():
        if owner == lab.id:
            containers.remove(name)
    remove_spare(lab.context, f"patchlab-{lab.id}-*")
    for name, labels in volumes.listing().items():
        if labels.get(LAB_LABEL) == lab.id:
            volumes.remove(name)


def _delete_branch(host: Host, branch: str) -> None:
    if present := host.resolve(f"refs/heads/{branch}"):
        if branches.is_checked_out(host, branch):
            host.context.warn("branch_checked_out", f"{branch} is checked out in {host.root}, so it is kept.")
        else:
            branches.delete_branch(host, branch, present)


def _large_blobs(lab: Lab, repository: Repository) -> set[str]:
    """Git would keep these for weeks after their branch has gone."""
    store = lab.store
    done = lab.contributions_to(repository.root)
    oids = {change.new.oid for one in done for change in store.changes(one.before, one.after) if change.new}
    return {oid for oid, size in store.sizes(oids).items() if size >= _LARGE}
