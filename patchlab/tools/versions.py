"""NAME@VERSION: a tool with another version of its first npm or pip package."""

import re
from typing import Literal

from msgspec import structs

from patchlab.errors import PatchlabError
from patchlab.tools.manifest import Manifest

LATEST = "latest"

Manager = Literal["npm", "pip"]

# A pip package with a range is a library that the tool needs, and not the tool.
_PACKAGES = {"npm": r"((?:@[\w.-]+/)?[\w.-]+)(?:@[^:/]+)?", "pip": r"([\w.-]+(?:\[[\w.,-]+\])?)(?:==[^;]+)?"}
# Only exact ones. To npm, 2.1 is a range, which would mean something else once the image is built again.
_VERSIONS = {"npm": r"\d+\.\d+\.\d+(?:[-+][0-9A-Za-z.+-]+)?", "pip": r"\d[0-9A-Za-z.+!]*"}


def tool_name(reference: str) -> str:
    return reference.partition("@")[0]


def main_package(manifest: Manifest) -> tuple[Manager, str]:
    """Without its version."""
    manager: Manager = "npm" if manifest.dockerfile.npm else "pip"
    packages = getattr(manifest.dockerfile, manager)
    if not (packages and (match := re.fullmatch(_PACKAGES[manager], packages[0], re.ASCII))):
        raise PatchlabError(
            "invalid_version",
            f"{manifest.name} is not installed as an npm or pip package, so it has no version to choose.",
            f"Name it as {manifest.name}, with no @.",
        )
    return manager, match[1]


def at_version(manifest: Manifest, version: str) -> Manifest:
    """For `latest` it is unchanged, since only the package's index knows which that is."""
    manager, package = main_package(manifest)
    if version == LATEST:
        return manifest
    if len(version) > 64 or not re.fullmatch(_VERSIONS[manager], version, re.ASCII):
        raise PatchlabError(
            "invalid_version",
            f"{version[:80]!r} is not an exact version of {package}.",
            f"Write all of it, as in {manifest.name}@1.2.3, or write {manifest.name}@{LATEST}.",
        )
    packages = (f"{package}{'@' if manager == 'npm' else '=='}{version}", *getattr(manifest.dockerfile, manager)[1:])
    return structs.replace(manifest, dockerfile=structs.replace(manifest.dockerfile, **{manager: packages}))
