"""Checking this machine and the user's settings. Every finding comes with its fix."""

import re
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from patchlab.context import Context
from patchlab.engine import capacity
from patchlab.errors import PatchlabError
from patchlab.labs.lab import read_labs
from patchlab.records.lab import Limits
from patchlab.settings.project import load_project
from patchlab.settings.values import format_size
from patchlab.tools.discovery import discover
from patchlab.workspace.git import Git


class Check(Struct, frozen=True):
    status: Literal["ok", "warning", "problem"]
    message: str
    fix: str | None = None
    check: str = ""  # git, podman, settings or state; for a tool, key, model, edit or result


def run_checks(context: Context) -> Iterator[Check]:
    checks: dict[str, Callable[[Context], Iterator[Check]]] = {
        "git": _git,
        "podman": _podman,
        "settings": _settings,
        "state": _state,
    }
    for name, check in checks.items():
        try:
            yield from (structs.replace(one, check=name) for one in check(context))
        except PatchlabError as error:
            yield Check("problem", error.message, error.hint, name)


def _version(program: str, text: str, least: tuple[int, int]) -> Check:
    found = tuple(map(int, re.findall(r"\d+", text)[:3]))
    message = f"{program} {'.'.join(map(str, found))}"
    if found < least:
        return Check("problem", f"{message} is too old.", f"Install {program} {least[0]}.{least[1]} or later.")
    return Check("ok", message)


def _git(context: Context) -> Iterator[Check]:
    yield _version("git", Git.as_user(context, Path("/")).text("version"), (2, 38))


def _podman(context: Context) -> Iterator[Check]:
    host = capacity.ask_machine(context.engine.connection)
    yield _version("Podman", host.version, (4, 3))
    if not host.rootless:
        yield Check(
            "warning",
            "Podman runs as root, so an escape from a sandbox would be root's.",
            "Run it as an ordinary user.",
        )
    if host.storage_driver == "vfs":
        fix = 'Install fuse-overlayfs, and set driver = "overlay" in ~/.config/containers/storage.conf. '
        fix += "That needs `podman system reset`, which removes all your containers and images."
        yield Check("warning", "Podman's vfs storage copies the whole image for every sandbox.", fix)
    if dropped := capacity.unenforceable(host, Limits(1, 1, 1)):
        fix = "See documents/configuration.md#cgroup-delegation."
        yield Check("warning", f"These limits cannot be enforced: {', '.join(dropped)}.", fix)
    if host.selinux:
        yield Check("ok", "SELinux confines sandboxes, except those with a volume mount or Podman's socket.")
    if capacity.lacks_tun(context.engine.connection):
        fix = "Run `sudo chmod 666 /dev/net/tun`, or pass --network none."
        yield Check("warning", "Sandboxes cannot get a network, since /dev/net/tun is closed to you.", fix)


def _settings(context: Context) -> Iterator[Check]:
    configuration, tools = context.configuration, discover(context)
    yield from (Check("problem", error.message, error.hint) for error in tools.broken.values())
    for name in [*tools.names(), *filter(None, [configuration.default_tool])]:
        tools.choose(name)
    load_project(context.working_folder)
    for path in configuration.ca_certificates:
        if not Path(path).is_file():
            yield Check("problem", f"{path} is not a file.", "Correct ca_certificates in configuration.yaml.")
    for program in configuration.notify_command[:1]:
        place = context.path(program) if program.startswith("~") else program
        if not shutil.which(place, path=context.environment.get("PATH")):
            yield Check("problem", f"{program} is not a program.", "Correct notify_command in configuration.yaml.")
    named = [
        name for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE") if context.environment.get(name)
    ]
    if named and not configuration.ca_certificates:
        fix = f"If downloads fail on certificates, put `ca_certificates: [${named[0]}]` in configuration.yaml."
        yield Check("warning", f"{named[0]} is set here, and images do not trust those authorities.", fix)
    yield Check("ok", f"Tools: {', '.join(tools.names())}")


def _state(context: Context) -> Iterator[Check]:
    folder = context.state_subfolder("labs")
    yield from (Check("warning", error.message, error.hint) for error in read_labs(context)[1].values())
    free = shutil.disk_usage(folder).free
    message = f"{format_size(free)} free in {folder.parent}"
    yield Check("ok", message) if free > 2**31 else Check("warning", f"Only {message}.", "Run `patchlab gc`.")
