from contextlib import suppress

import msgspec

from patchlab.cli.arguments import find_lab, json_option, lab_argument, patchlab_command
from patchlab.cli.output import answer_json
from patchlab.cli.summary import session_json
from patchlab.errors import PatchlabError
from patchlab.labs.review import branch_state, current
from patchlab.labs.status import overview, statuses
from patchlab.records import catalogue


@patchlab_command()
@lab_argument
@json_option
def command(lab: str | None, as_json: bool) -> None:
    """Show LAB's repositories, branches, sessions, limits and options. The answer is always JSON."""
    found = catalogue.load(find_lab(lab))
    status = statuses([found])[found.id]
    if status == "running":
        with suppress(PatchlabError):
            found = current(found.id)
    sessions = [
        session_json(found, one)
        | {
            name: msgspec.to_builtins(getattr(one, name))
            for name in ("tool", "role", "prompt", "started", "ended", "limits")
        }
        for one in found.sessions
    ]
    repositories = [
        {
            "root": one.root,
            "parent": one.parent,
            "mounts": [{"source": mount.prefix, "mount": mount.at} for mount in one.mounts],
            "base_branch": one.branch and one.branch.removeprefix("refs/heads/"),
            "commit": one.tip,
            "branch_state": branch_state(found, one),
            "unapplied_sessions": one.unapplied,
            "conflicts": one.conflicts,
        }
        for one in found.repositories
    ]
    answer_json(
        overview(found, status)
        | {
            "folder": str(found.folder),
            "container": found.sandbox and found.sandbox.container,
            "image": found.sandbox and found.sandbox.image,
            "options": msgspec.to_builtins(found.options),
            "repositories": repositories,
            "sessions": sessions,
        }
    )
