"""A tool's login, which lives in a volume that all its sandboxes share. So when one renews a token, all have it."""

import hashlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from patchlab.context import Context
from patchlab.engine.container_request import ContainerRequest, VolumeMount, proxy_variables
from patchlab.errors import PatchlabError
from patchlab.sandbox.payload import script_command
from patchlab.tools.manifest import Login, Manifest


def _volume(context: Context, manifest: Manifest) -> str:
    return f"patchlab-login-{manifest.name}-{hashlib.sha256(os.fsencode(context.state)).hexdigest()[:8]}"


def _logged_out_marker(context: Context, manifest: Manifest) -> Path:
    """Marks a volume that was emptied, but not removed because labs still use it."""
    return context.state_subfolder("cache") / f"logged-out-{manifest.name}"


def login_volume(context: Context, manifest: Manifest) -> VolumeMount | None:
    """None unless the user has logged in."""
    name = _volume(context, manifest)
    if manifest.login and not _logged_out_marker(context, manifest).exists() and context.engine.volumes.exists(name):
        return VolumeMount(name, "/patchlab-login", chown=True)
    return None


def require_login(manifest: Manifest) -> Login:
    if manifest.login is None:
        raise PatchlabError(
            "no_login", f"{manifest.display_name} has no login of its own.", "Give it a key in an environment variable."
        )
    return manifest.login


def log_in(context: Context, manifest: Manifest, image: str, programs: Sequence[VolumeMount], network: str) -> None:
    name = _volume(context, manifest)
    if first := not context.engine.volumes.exists(name):
        context.engine.volumes.create(name, {})
    _logged_out_marker(context, manifest).unlink(missing_ok=True)
    volume, succeeded = login_volume(context, manifest), False
    assert volume
    request = ContainerRequest(
        name=name,
        owner="",
        image=image,
        command=script_command("login", shlex.join(manifest.login_files), *require_login(manifest).command),
        user=manifest.image_user,
        network=network,
        terminal=bool(context.streams and context.streams.terminal),
        stdin=True,
        environment=proxy_variables(context.environment, network),
        volumes=[*programs, volume],
    )
    try:
        with context.engine.containers.temporary(request):
            succeeded = context.engine.commands.attach(name, context.streams, start=True, stdin=True) == 0
    finally:
        if first and not succeeded:
            context.engine.volumes.remove(name)
    if not succeeded:
        raise PatchlabError("login_failed", f"{manifest.display_name} saved no login.", "Try again.")


def log_out(context: Context, manifest: Manifest, image: str) -> None:
    """Stopped labs hold on to the volume, so it may only be emptied."""
    if (volume := login_volume(context, manifest)) and not context.engine.volumes.remove(volume.name):
        command = ["find", volume.destination, "-mindepth", "1", "-delete"]
        request = ContainerRequest(volume.name, "", image, command, manifest.image_user, volumes=[volume])
        with context.engine.containers.temporary(request):
            context.engine.containers.start(volume.name)
            context.engine.containers.wait(volume.name)
        _logged_out_marker(context, manifest).touch()
