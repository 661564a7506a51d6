"""The user's time zone, however their machine states it."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_FOLDERS = ("/usr/share/zoneinfo", "/etc/zoneinfo", "/var/db/timezone/zoneinfo")


@dataclass(frozen=True)
class Zone:
    name: str  # A value for TZ.
    file: Path | None  # The host's rules for it, in case the image has none of that name.


def time_zone(environment: Mapping[str, str] | None, given: str | None, etc: Path = Path("/etc")) -> Zone | None:
    """The zone `given` for the sandbox, or else that of the user, whose `environment` this is."""
    if given is not None:
        return _named(given.removeprefix(":"), environment or {}) if not given.lstrip(":").startswith("/") else None
    if environment is None:
        return None
    text = environment.get("TZ", str(etc / "localtime")).removeprefix(":")
    if not text.startswith("/"):
        return _named(text, environment)
    path = Path(text)
    # The first link has the name that the user chose, and the last may lead to an alias.
    for place in (str(path.readlink()) if path.is_symlink() else text, os.path.realpath(path)):
        if match := re.search(r"/zoneinfo[^/]*/(?:posix/|right/)?(.+)", place):
            return Zone(match[1], _rules(path))
    stated = None
    with suppress(OSError, IndexError):
        stated = _named((etc / "timezone").read_text("latin-1").split()[0], environment)
    if not _rules(path):
        return stated
    # /etc/timezone may be out of date.
    is_same = stated and stated.file and stated.file.read_bytes() == path.read_bytes()
    return stated if is_same else Zone("localtime.host", path)


def _named(name: str, environment: Mapping[str, str]) -> Zone | None:
    """A name, or rules such as CET-1CEST."""
    if not re.fullmatch(r"[\w<][\w<>+,./:-]*", name) or ".." in name:
        return None
    files = (_rules(Path(folder, name)) for folder in (environment.get("TZDIR"), *_FOLDERS) if folder)
    return Zone(name, next(filter(None, files), None))


def _rules(path: Path) -> Path | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return path if file.read(4) == b"TZif" else None
    return None
