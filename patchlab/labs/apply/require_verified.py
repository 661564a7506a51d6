"""Refusing to apply work that has not been verified."""

from collections.abc import Sequence

from patchlab.errors import PatchlabError, name_some
from patchlab.evidence import report_store
from patchlab.evidence.report import RepositoryTrees
from patchlab.labs.apply.options import RepositoryApply
from patchlab.labs.lab import Lab
from patchlab.workspace.host import open_host
from patchlab.workspace.snapshot import take_snapshot


def repository_trees(lab: Lab) -> list[RepositoryTrees]:
    return [RepositoryTrees(one.root, one.base, one.result) for one in lab.repositories]


def require_verified(lab: Lab, planned: Sequence[RepositoryApply]) -> None:
    """The latest report on the lab's current trees must say `verified`, and the apply must produce those trees."""
    reports = [one for one in report_store.summaries(lab.context) if not one.delegated]
    trees_now = [(one.base, one.result) for one in lab.repositories]
    # Roots are not compared, since a repository may have moved.
    matching = [report for report in reports if [(one.base, one.result) for one in report.repositories] == trees_now]
    # Prefer this lab's reports: another lab may have the same files but other tests.
    latest = next(iter([one for one in matching if one.lab in (lab.id, None)] or matching), None)
    if latest is None:
        was_verified = any(one.lab == lab.id for one in reports)
        problem = "has changed since it was verified" if was_verified else "has not been verified"
        raise PatchlabError("not_verified", f"Lab {lab.id} {problem}.", f"Run `patchlab verify {lab.id}`.")
    if latest.verdict != "verified":
        raise PatchlabError(
            "not_verified",
            f"The verdict on lab {lab.id} is {latest.verdict}. {latest.reason}",
            f"See {report_store.folder_of(lab.context, latest.id) / 'report.html'}.",
        )
    store, trees = lab.store, {one.root: one.tree for one in planned}
    for one in (one for one in lab.repositories if one.mounts):
        now = take_snapshot(store, open_host(lab.context, one.root), one.mounts, lab.options)
        changes = store.changes(one.result, trees.get(one.root) or now.tree, [mount.prefix for mount in one.mounts])
        # No sandbox gets the secret that the user has typed into such a file, so `resume` could not mend this.
        if differing := [change for change in changes if change.path not in now.as_committed]:
            raise PatchlabError(
                "not_verified",
                f"{one.root} would differ from what was verified, in {name_some([c.path for c in differing])}.",
                f"Apply all of the lab. If your files have changed, `patchlab resume {lab.id} --verify` merges them.",
            )
