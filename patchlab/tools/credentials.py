"""What a tool gets from the host in order to log in."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from patchlab.tools.discovery import Tool
from patchlab.tools.manifest import container_path

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Credentials:
    variables: dict[str, str]
    files: dict[str, Path]  # Container path to host path.


def gather_credentials(tool: Tool) -> Credentials:
    manifest = tool.manifest
    credentials = Credentials({}, {})
    for name in manifest.authentication.variable_names:
        if value := os.environ.get(name):
            credentials.variables[name] = value
        else:
            log.warning("%s is not set, so %s may not be logged in.", name, manifest.display_name)
    for copy in manifest.authentication.copies:
        path = tool.host_file(copy.host)
        if path.exists():
            credentials.files[container_path(copy.container, manifest.home)] = path
        else:
            log.warning("%s does not exist, so %s may not be logged in.", path, manifest.display_name)
    return credentials
