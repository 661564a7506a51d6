"""The user's instructions, skills and commands, without the files that hold a secret."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from patchlab.context import Context
from patchlab.tools.discovery import Tool
from patchlab.tools.manifest import container_path
from patchlab.tools.user_setup.folders import Folders
from patchlab.tools.user_setup.scanning import files_without_secrets
from patchlab.tools.user_setup.secrets import Secrets

_OWN_PROGRAM = "$PATCHLAB_PACKAGE/"


class PersonalFile(NamedTuple):
    """Or a folder, such as one skill."""

    destination: str
    path: Path
    shown: str


def program_files(context: Context, tool: Tool) -> dict[str, Path]:
    """The parts of Patchlab that a manifest names, by their paths in the container. They need no scan."""
    copies = (one for one in tool.manifest.personal_files if _is_program(one.host))
    paths = {container_path(one.container, tool.manifest.home): tool.host_file(context, one.host) for one in copies}
    return {place: path for place, path in paths.items() if path.exists()}


def find_personal_files(context: Context, tool: Tool, folders: Folders) -> Iterator[PersonalFile]:
    """Dotfile managers make links of a folder's entries too."""
    for copy in (one for one in tool.manifest.personal_files if not _is_program(one.host)):
        destination, name = container_path(copy.container, tool.manifest.home), copy.host.removeprefix("~/")
        if name != copy.host and "$" not in name and not tool.repository:
            path, shown = folders.path(name), folders.shown(name)
        else:
            path = tool.host_file(context, copy.host)
            shown = str(path)
        if os.path.isdir(path) and os.access(path, os.R_OK) and not tool.repository:  # noqa: PTH112
            names = sorted(one.name for one in path.iterdir() if one.name != ".git")
            yield from (PersonalFile(f"{destination}/{one}", path / one, f"{shown}/{one}") for one in names)
        elif os.path.lexists(path):
            yield PersonalFile(destination, path, shown)


def without_secrets(
    found: list[PersonalFile], secrets: Secrets, leave_out: Callable[[str, str], None]
) -> dict[str, Path]:
    """By path in the container. A skill may be a stranger's, so its links may not lead out of it."""
    return {
        one.destination + rest: path
        for one in found
        for rest, path in files_without_secrets(one.path, one.shown, secrets, leave_out, strictly=True).items()
    }


def _is_program(host: str) -> bool:
    return host.startswith(_OWN_PROGRAM) and ".." not in host
