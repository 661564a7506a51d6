"""The files and hosts that the user lets through by name, and remembering them for a project."""

import os
from collections.abc import Sequence
from pathlib import Path

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.settings.editing import remember
from patchlab.workspace.paths import below, join
from patchlab.workspace.sources import Source


def in_workspace(path: Path, sources: Sequence[Source]) -> str | None:
    """Where a file of the host's appears in the workspace, if it does."""
    if path.is_dir() or not os.path.lexists(path):
        return None
    real = str(path.parent.resolve() / path.name)
    return next((join(one.mount.at, rest) for one in sources if (rest := below(real, str(one.path)))), None)


def named_secret(context: Context, text: str, sources: Sequence[Source]) -> str:
    """The workspace path for --allow-secret, which takes a path from this folder or one as Patchlab prints it."""
    printed = [one.path / rest for one in sources if (rest := below(text, one.mount.at))]
    for path in (context.working_folder / text, *printed):
        if place := in_workspace(path, sources):
            return place
    raise PatchlabError(
        "missing_file", f"--allow-secret {text} is not a file in any source.", "Name one file, as it was withheld."
    )


def remember_secrets(context: Context, places: Sequence[str], sources: Sequence[Source]) -> None:
    for source in sources:
        if paths := [join(source.mount.prefix, rest) for one in places if (rest := below(one, source.mount.at))]:
            _remember(context, source.host.root, "allow_secret", paths)


def remember_hosts(context: Context, hosts: Sequence[str], private_hosts: Sequence[str], root: Path) -> None:
    for setting, values in (("allow_host", hosts), ("allow_private_host", private_hosts)):
        if values:
            _remember(context, root, setting, values)


def _remember(context: Context, root: Path, setting: str, values: Sequence[str]) -> None:
    path = remember(context, ["projects", root, setting], values)
    context.info("remembered", f"Remembered for {root}, as {setting} in {path}: {', '.join(values)}")
