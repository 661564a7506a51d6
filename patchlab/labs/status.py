"""The state of labs, as `list` and `inspect` show it."""

import logging
import os
from collections.abc import Sequence

from patchlab.errors import PatchlabError
from patchlab.records import runs
from patchlab.records.lab import Lab, Repository

log = logging.getLogger(__name__)


def statuses(labs: Sequence[Lab]) -> dict[str, str]:
    """Each lab's `running`, `stopped` or `missing`."""
    sandboxes = [lab.sandbox for lab in labs if lab.sandbox]
    # Podman takes a millisecond a container to answer, so it is asked only if there is doubt.
    closed = {one.container: one.layer for one in sandboxes if not one.live and one.layer}
    # Path.is_dir raises where Podman's storage is closed to the user.
    found = {name: False for name, layer in closed.items() if os.path.isdir(layer)}  # noqa: PTH112
    if len(found) < len(sandboxes):
        from patchlab.engine import containers

        try:
            found = {name: running for name, _, running in containers.listing()}
        except PatchlabError as error:
            log.warning("%s Sandboxes are shown as they were last seen.", error.message)
            found = {one.container: one.live for one in sandboxes}
    names = {True: "running", False: "stopped", None: "missing"}
    return {lab.id: names[found.get(lab.sandbox.container) if lab.sandbox else False] for lab in labs}


def overview(lab: Lab, status: str) -> dict[str, object]:
    return {
        "id": lab.id,
        "name": lab.name,
        "status": status,
        "work": work(lab),
        "run": runs.state_of(lab.id),
        "tool": lab.options.tool,
        "branch": lab.branch,
        "created": lab.created,
        "updated": lab.updated,
        "roots": [one.root for one in lab.tops],
    }


def work(lab: Lab) -> str:
    sandbox = lab.sandbox
    if sandbox and (sandbox.state == "stranded" or sandbox.fetched != sandbox.recorded):
        return "unextracted"
    if any(map(is_unapplied, lab.repositories)):
        return "unapplied"
    return "applied" if any(session.contributions for session in lab.sessions) else "none"


def is_unapplied(repository: Repository) -> bool:
    return repository.result not in (repository.base, repository.exported)
