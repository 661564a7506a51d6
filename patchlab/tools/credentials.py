"""What a tool gets from the host in order to log in, and to behave as it does for the user."""

import logging
import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from patchlab.tools.discovery import Tool
from patchlab.tools.manifest import container_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Credentials:
    variables: dict[str, str]
    files: dict[str, Path]  # Container path to host path.


def gather_credentials(tool: Tool, *, logged_in: bool = False, given: Collection[str] = ()) -> Credentials:
    """`given` names the variables that the sandbox gets by other means."""
    manifest, names = tool.manifest, tool.manifest.authentication.variable_names
    variables = {name: value for name in names + manifest.passed_variables if (value := os.environ.get(name))}
    unset = [name for name in names if name not in variables and name not in given]
    if manifest.authentication.any_of and len(unset) == len(names) and not logged_in:
        login = f", or run `patchlab login {manifest.name}`" if manifest.login else ""
        log.warning("%s may not be logged in. Set %s%s.", manifest.display_name, " or ".join(names), login)
    for name in [] if manifest.authentication.any_of or logged_in else unset:
        log.warning("%s is not set, so %s may not be logged in.", name, manifest.display_name)
    files = {}
    for copy in manifest.authentication.copies:
        if (path := tool.host_file(copy.host)).exists():
            files[container_path(copy.container, manifest.home)] = path
        else:
            log.warning("%s does not exist, so %s may not be logged in.", path, manifest.display_name)
    return Credentials(variables, files)


def personal_files(tool: Tool) -> dict[str, Path]:
    """The user's instructions, skills and commands. Dotfile managers make links of a folder's entries too."""
    found: dict[str, Path] = {}
    for copy in tool.manifest.personal_files:
        path, destination = tool.host_file(copy.host), container_path(copy.container, tool.manifest.home)
        if path.is_dir() and not tool.repository:
            found |= {f"{destination}/{entry.name}": entry for entry in path.iterdir() if entry.exists()}
        elif path.exists():
            found[destination] = path
    return found
