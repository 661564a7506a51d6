"""A tool's login, which lives in a volume that all its sandboxes share. So when one renews a token, all have it."""

import hashlib
import os
import shlex
from pathlib import Path

from patchlab.engine import containers, streams, volumes
from patchlab.errors import PatchlabError
from patchlab.records.folders import state_folder, state_subfolder
from patchlab.sandbox.lifecycle import verb
from patchlab.tools.manifest import Login, Manifest


def _volume(manifest: Manifest) -> str:
    return f"patchlab-login-{manifest.name}-{hashlib.sha256(os.fsencode(state_folder())).hexdigest()[:8]}"


def _emptied(manifest: Manifest) -> Path:
    """This file says that the volume is there only because labs hold on to it."""
    return state_subfolder("cache") / f"logged-out-{manifest.name}"


def login_volume(manifest: Manifest) -> containers.Volume | None:
    """None unless the user has logged in."""
    if manifest.login and not _emptied(manifest).exists() and volumes.exists(_volume(manifest)):
        return containers.Volume(_volume(manifest), "/patchlab-login", ("U",))  # U: the sandbox's user owns it.
    return None


def require_login(manifest: Manifest) -> Login:
    if manifest.login is None:
        raise PatchlabError(
            "no_login", f"{manifest.display_name} has no login of its own.", "Give it a key in an environment variable."
        )
    return manifest.login


def log_in(manifest: Manifest, image: str, network: str) -> None:
    name = _volume(manifest)
    if first := not volumes.exists(name):
        volumes.create(name, {})
    _emptied(manifest).unlink(missing_ok=True)
    volume, succeeded = login_volume(manifest), False
    assert volume
    request = containers.Request(
        name=name,
        lab="",
        image=image,
        command=verb("login", shlex.join(manifest.login_files), *require_login(manifest).command),
        user=manifest.image_user,
        network=network,
        terminal=streams.at_terminal(),
        stdin=True,
        environment=containers.proxy_variables(network),
        volumes=[volume],
    )
    containers.remove(name)
    try:
        containers.create(request)
        succeeded = streams.attach(name, start=True, stdin=True, to_stderr=True) == 0
    finally:
        containers.remove(name)
        if first and not succeeded:
            volumes.remove(name)
    if not succeeded:
        raise PatchlabError("login_failed", f"{manifest.display_name} saved no login.", "Try again.")


def log_out(manifest: Manifest, image: str) -> None:
    """Stopped labs hold on to the volume, so it may only be emptied."""
    if (volume := login_volume(manifest)) and not volumes.remove(volume.name):
        command = ["find", volume.destination, "-mindepth", "1", "-delete"]
        containers.remove(volume.name)
        containers.create(containers.Request(volume.name, "", image, command, manifest.image_user, volumes=[volume]))
        try:
            containers.start(volume.name)
            containers.wait(volume.name)
        finally:
            containers.remove(volume.name)
        _emptied(manifest).touch()
