"""Telling the user which files stay out of a sandbox, and which secrets go in."""

import logging
from collections.abc import Callable, Sequence

from patchlab.errors import name_some
from patchlab.workspace.snapshot import Snapshot, workspace_path

log = logging.getLogger(__name__)

_MOST = 50


def report_withheld(snapshots: Sequence[Snapshot]) -> None:
    def named(paths: Callable[[Snapshot], set[str]]) -> str:
        return name_some([_shown(workspace_path(path, one.mounts)) for one in snapshots for path in paths(one)], _MOST)

    def explain(paths: Callable[[Snapshot], set[str]]) -> None:
        found = {
            workspace_path(path, one.mounts): one.findings[path]
            for one in snapshots
            for path in paths(one) & one.findings.keys()
        }
        for place in sorted(found)[:_MOST]:
            log.info("  %s, %s", _shown(place), found[place])

    if withheld := named(lambda one: one.secrets - one.admitted):
        log.info("Withheld as secrets (--allow-secret PATH lets one in): %s", withheld)
        explain(lambda one: one.secrets - one.admitted)
    if committed := named(lambda one: one.as_committed):
        log.info(
            "Your uncommitted changes to these files hold a secret, so the committed versions go in "
            "(--allow-secret PATH lets yours in): %s",
            committed,
        )
        explain(lambda one: one.as_committed)
    if admitted := named(lambda one: one.admitted):
        log.warning("Secrets go into the sandbox, and changes to them will not return: %s", admitted)
    if own := named(lambda one: one.own_folders):
        log.info("Left out, being Patchlab's own folders: %s", own)


def _shown(place: str) -> str:
    """A file's name must not be able to steer the terminal."""
    return place if place.isprintable() else ascii(place)
