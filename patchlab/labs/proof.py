"""Holding an apply to the evidence for a lab."""

from collections.abc import Sequence

from patchlab.errors import PatchlabError, name_some
from patchlab.evidence import shelf
from patchlab.evidence.report import Subject
from patchlab.labs.apply_plan import Application
from patchlab.labs.refresh import store_of
from patchlab.records.lab import Lab
from patchlab.workspace.host import open_host
from patchlab.workspace.snapshot import take_snapshot


def subjects_of(lab: Lab) -> list[Subject]:
    return [Subject(one.root, one.base, one.result) for one in lab.repositories]


def require_verified(lab: Lab, planned: Sequence[Application]) -> None:
    """The latest report on the lab's very trees must say `verified`, and the apply must lead to those trees."""
    reports, subjects = shelf.summaries(), subjects_of(lab)
    fitting = [one for one in reports if one.repositories == subjects]
    # Another lab may have come to the same files, and been held to other tests.
    latest = next(iter([one for one in fitting if one.lab in (lab.id, None)] or fitting), None)
    if latest is None:
        problem = (
            "has changed since it was verified"
            if any(one.lab == lab.id for one in reports)
            else "has not been verified"
        )
        raise PatchlabError("not_verified", f"Lab {lab.id} {problem}.", f"Run `patchlab verify {lab.id}`.")
    if latest.verdict != "verified":
        raise PatchlabError(
            "not_verified",
            f"The verdict on lab {lab.id} is {latest.verdict}. {latest.reason}",
            f"See {shelf.folder_of(latest.id) / 'report.html'}.",
        )
    store, trees = store_of(lab), {one.root: one.tree for one in planned}
    for one in (one for one in lab.repositories if one.mounts):
        tree = trees.get(one.root) or take_snapshot(store, open_host(one.root), one.mounts, lab.options).tree
        if differing := store.changes(one.result, tree, [mount.prefix for mount in one.mounts]):
            raise PatchlabError(
                "not_verified",
                f"{one.root} would differ from what was verified, in {name_some([c.path for c in differing])}.",
                f"Apply all of the lab. If your files have changed, `patchlab resume {lab.id} --verify` merges them.",
            )
