"""Checking this machine and the user's settings. Every finding comes with its fix."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from patchlab.engine import capacity
from patchlab.errors import PatchlabError
from patchlab.records import catalogue
from patchlab.records.folders import state_subfolder
from patchlab.records.lab import Limits
from patchlab.settings.configuration import load_configuration
from patchlab.settings.project import load_project
from patchlab.settings.values import format_size
from patchlab.tools.discovery import discover
from patchlab.workspace.git import Git


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "warning", "problem"]
    message: str
    fix: str | None = None


def examine() -> Iterator[tuple[str, Finding]]:
    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "git": _git,
        "podman": _podman,
        "settings": _settings,
        "state": _state,
    }
    for name, check in checks.items():
        try:
            yield from ((name, finding) for finding in check())
        except PatchlabError as error:
            yield name, Finding("problem", error.message, error.hint)


def _version(program: str, text: str, least: tuple[int, int]) -> Finding:
    found = tuple(map(int, re.findall(r"\d+", text)[:3]))
    message = f"{program} {'.'.join(map(str, found))}"
    if found < least:
        return Finding("problem", f"{message} is too old.", f"Install {program} {least[0]}.{least[1]} or later.")
    return Finding("ok", message)


def _git() -> Iterator[Finding]:
    yield _version("git", Git.as_user(Path("/")).text("version"), (2, 38))


def _podman() -> Iterator[Finding]:
    host = capacity.ask_machine()
    yield _version("Podman", host.version, (4, 3))
    if not host.rootless:
        yield Finding(
            "warning",
            "Podman runs as root, so an escape from a sandbox would be root's.",
            "Run it as an ordinary user.",
        )
    if host.storage_driver == "vfs":
        fix = 'Install fuse-overlayfs, and set driver = "overlay" in ~/.config/containers/storage.conf. '
        fix += "That needs `podman system reset`, which removes all your containers and images."
        yield Finding("warning", "Podman's vfs storage copies the whole image for every sandbox.", fix)
    if dropped := capacity.unenforceable(host, Limits(1, 1, 1)):
        fix = "See documents/configuration.md#cgroup-delegation."
        yield Finding("warning", f"These limits cannot be enforced: {', '.join(dropped)}.", fix)
    if capacity.lacks_tun():
        fix = "Run `sudo chmod 666 /dev/net/tun`, or pass --network none."
        yield Finding("warning", "Sandboxes cannot get a network, since /dev/net/tun is closed to you.", fix)


def _settings() -> Iterator[Finding]:
    configuration, tools = load_configuration(), discover()
    yield from (Finding("problem", error.message, error.hint) for error in tools.broken.values())
    for name in [*tools.names(), *filter(None, [configuration.default_tool])]:
        tools.choose(name)
    load_project(Path.cwd())
    for path in configuration.ca_certificates:
        if not Path(path).is_file():
            yield Finding("problem", f"{path} is not a file.", "Correct ca_certificates in configuration.yaml.")
    named = [name for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE") if os.environ.get(name)]
    if named and not configuration.ca_certificates:
        fix = f"If downloads fail on certificates, put `ca_certificates: [${named[0]}]` in configuration.yaml."
        yield Finding("warning", f"{named[0]} is set here, and images do not trust those authorities.", fix)
    yield Finding("ok", f"Tools: {', '.join(tools.names())}")


def _state() -> Iterator[Finding]:
    folder = state_subfolder("labs")
    for lab_id in catalogue.lab_ids():
        try:
            catalogue.load(lab_id)
        except PatchlabError as error:
            yield Finding("warning", error.message, error.hint)
    free = shutil.disk_usage(folder).free
    message = f"{format_size(free)} free in {folder.parent}"
    yield Finding("ok", message) if free > 2**31 else Finding("warning", f"Only {message}.", "Run `patchlab gc`.")
