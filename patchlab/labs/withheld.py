"""Telling the user which files stay out of a sandbox, and which secrets go in."""

import logging
from collections.abc import Callable, Sequence

from patchlab.errors import name_some
from patchlab.workspace.snapshot import Snapshot, workspace_path

log = logging.getLogger(__name__)


def report_withheld(snapshots: Sequence[Snapshot]) -> None:
    def named(paths: Callable[[Snapshot], set[str]]) -> str:
        places = [workspace_path(path, one.mounts) for one in snapshots for path in paths(one)]
        # A file's name must not be able to steer the terminal.
        return name_some([place if place.isprintable() else ascii(place) for place in places], 50)

    if withheld := named(lambda one: one.secrets - one.admitted):
        log.info("Withheld as secrets (--allow-secret PATH lets one in): %s", withheld)
    if committed := named(lambda one: one.as_committed):
        log.info(
            "Your uncommitted changes to these files hold a secret, so the committed versions go in "
            "(--allow-secret PATH lets yours in): %s",
            committed,
        )
    if admitted := named(lambda one: one.admitted):
        log.warning("Secrets go into the sandbox, and changes to them will not return: %s", admitted)
    if own := named(lambda one: one.own_folders):
        log.info("Left out, being Patchlab's own folders: %s", own)
