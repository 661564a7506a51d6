"""The state of labs, as `list` and `inspect` show it."""

import os
from collections.abc import Sequence
from typing import Literal

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.labs.activity import is_surely_running, unrecorded_workspace
from patchlab.labs.lab import Lab
from patchlab.records.lab import Repository

Status = Literal["running", "stopped", "missing"]


def statuses(context: Context, labs: Sequence[Lab]) -> dict[str, Status]:
    sandboxes = [lab.sandbox for lab in labs if lab.sandbox]
    # Podman takes a millisecond a container to answer, so it is asked only if there is doubt.
    closed = {one.container: one.layer for one in sandboxes if not one.live and one.layer}
    # Path.is_dir raises where Podman's storage is closed to the user.
    found = {name: False for name, layer in closed.items() if os.path.isdir(layer)}  # noqa: PTH112
    found |= {lab.sandbox.container: True for lab in labs if lab.sandbox and is_surely_running(lab)}
    if len(found) < len(sandboxes):
        try:
            found = {name: running for name, _, running in context.engine.containers.listing()}
        except PatchlabError as error:
            context.warn("podman_unreachable", f"{error.message} Sandboxes are shown as they were last seen.")
            found = {one.container: one.live for one in sandboxes}
    names: dict[bool | None, Status] = {True: "running", False: "stopped", None: "missing"}
    return {lab.id: names[found.get(lab.sandbox.container) if lab.sandbox else False] for lab in labs}


def work(lab: Lab) -> Literal["none", "unextracted", "unapplied", "applied"]:
    sandbox = lab.sandbox
    if sandbox and (sandbox.state == "stranded" or sandbox.has_unrecorded_work or unrecorded_workspace(lab)):
        return "unextracted"
    if any(map(is_unapplied, lab.repositories)):
        return "unapplied"
    return "applied" if any(session.contributions for session in lab.sessions) else "none"


def is_unapplied(repository: Repository) -> bool:
    return repository.result not in (repository.base, repository.exported)
