"""Telling the user which files stay out of a sandbox, and which secrets go in."""

from collections.abc import Callable, Sequence

from patchlab.context import Context
from patchlab.errors import name_some
from patchlab.workspace.snapshot import Snapshot, workspace_path

_MAX_LISTED = 50


def report_withheld(context: Context, snapshots: Sequence[Snapshot]) -> None:
    def named(paths: Callable[[Snapshot], set[str]]) -> str:
        return name_some(
            [_escaped(workspace_path(path, one.mounts)) for one in snapshots for path in paths(one)], _MAX_LISTED
        )

    def explain(paths: Callable[[Snapshot], set[str]]) -> None:
        found = {
            workspace_path(path, one.mounts): one.findings[path]
            for one in snapshots
            for path in paths(one) & one.findings.keys()
        }
        for place in sorted(found)[:_MAX_LISTED]:
            context.info("secret_found", f"  {_escaped(place)}, {found[place]}")

    if withheld := named(lambda one: one.secrets - one.admitted):
        context.info("secrets_withheld", f"Withheld as secrets (--allow-secret PATH lets one in): {withheld}")
        explain(lambda one: one.secrets - one.admitted)
    if committed := named(lambda one: one.as_committed):
        context.info(
            "committed_version_used",
            "Your uncommitted changes to these files hold a secret, so the committed versions go in (--allow-secret "
            f"PATH lets yours in): {committed}",
        )
        explain(lambda one: one.as_committed)
    if admitted := named(lambda one: one.admitted):
        context.warn(
            "secrets_admitted", f"Secrets go into the sandbox, and changes to them will not return: {admitted}"
        )
    if own := named(lambda one: one.own_folders):
        context.info("own_folders_left_out", f"Left out, being Patchlab's own folders: {own}")


def _escaped(place: str) -> str:
    """A file's name must not be able to steer the terminal."""
    return place if place.isprintable() else ascii(place)
