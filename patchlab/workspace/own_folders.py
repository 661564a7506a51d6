"""Patchlab's own folders, where they lie in a repository. They hold other labs' files, and logins."""

import os
from collections.abc import Sequence
from pathlib import Path

from patchlab.context import Context
from patchlab.workspace.paths import below


def own_folders(context: Context, root: Path, prefixes: Sequence[str]) -> set[str]:
    """Those that exist and overlap the mounted folders, as paths in the repository."""
    # The usual places hold labs too, while PATCHLAB_HOME names another.
    usual = [context.default_state, context.home / ".patchlab", context.home / ".config" / "patchlab"]
    real = {os.path.realpath(folder) for folder in (context.state, *context.configuration_folders, *usual)}
    inside = {path for folder in real if (path := below(folder, str(root))) and (root / path).is_dir()}
    return {path for path in inside if any(below(path, one) is not None or below(one, path) for one in prefixes)}
