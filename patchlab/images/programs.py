"""Volumes with a tool's programs, or with the Node that they run on.

Sandboxes mount them read-only, so one copy serves every project, and it is never copied into a layer. A volume's labels
cannot change, so a second, empty volume says that the first is complete. As with images, all state folders use them.
"""

import re
import secrets
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from patchlab import events
from patchlab.context import Context
from patchlab.engine.connection import PodmanError
from patchlab.engine.container_request import VolumeMount
from patchlab.engine.image_use import OWN_PREFIX
from patchlab.images.cache import image_lock
from patchlab.records.storage import cache_key

_KEY, _VOLUME, _SIZE, _COMMANDS = (f"patchlab.programs.{name}" for name in ("key", "volume", "size", "commands"))
_NEW_COMMAND = re.compile(r"New command: ((?:[\w/]+ )?/opt/patchlab/[\w./+@-]+)")


@dataclass(frozen=True)
class ProgramRecipe:
    name: str
    image: str  # The id of the one that they are installed in, and run on.
    folder: str
    installs: Sequence[Sequence[str]]  # Arguments of prepare.sh.
    variables: Mapping[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return cache_key(repr(self))


@dataclass(frozen=True)
class Programs:
    mount: VolumeMount
    commands: list[str]  # Each is a program's path, after that of its interpreter if it needs one.


@dataclass(frozen=True)
class ProgramVolume:
    key: str
    volume: str
    size: int
    is_current: bool  # False if it was replaced, or not finished.

    @property
    def use_name(self) -> str:
        return _use_name(self.key)


def find(context: Context, recipe: ProgramRecipe) -> Programs | None:
    context.engine.images.use.note(_use_name(recipe.key))
    labels = context.engine.volumes.labels(_marker(recipe.key))
    if not (labels and context.engine.volumes.exists(labels[_VOLUME])):
        return None
    return Programs(VolumeMount(labels[_VOLUME], recipe.folder, read_only=True), labels[_COMMANDS].splitlines())


def ensure(
    context: Context, recipe: ProgramRecipe, needed: Sequence[VolumeMount], *, hint: str, rebuild: bool
) -> Programs:
    volumes, name = context.engine.volumes, f"patchlab-{recipe.name}-{recipe.key}"
    with image_lock(context, recipe.key, f"installing {recipe.name}"):
        if (found := find(context, recipe)) and not rebuild:
            return found
        context.emit(events.ImageStarted(recipe.name, "programs"))
        # Running labs keep the volume that they have, so each install has a new one.
        volumes.create(volume := f"{name}-{secrets.token_hex(4)}", {_KEY: recipe.key})
        script = [shlex.join(["sh", "/opt/patchlab/prepare.sh", *arguments]) for arguments in recipe.installs]
        script = ["export HOME=/root", f"find {recipe.folder} -mindepth 1 -delete", *script, f"du -sk {recipe.folder}"]
        try:
            mounts = [*needed, VolumeMount(volume, recipe.folder)]
            lines = context.engine.images.fill(recipe.image, "\n".join(script), mounts, recipe.variables, hint)
        except BaseException:
            volumes.remove(volume)
            raise
        commands = [match[1] for line in lines if (match := _NEW_COMMAND.fullmatch(line))]
        size = sum(int(match[1]) for line in lines if (match := re.fullmatch(rf"(\d+)\s+{recipe.folder}", line)))
        volumes.remove(_marker(recipe.key))
        with suppress(PodmanError):  # A command of another state folder may have just made it.
            volumes.create(
                _marker(recipe.key), {_VOLUME: volume, _SIZE: str(size * 1024), _COMMANDS: "\n".join(commands)}
            )
        context.emit(events.ImageReady(recipe.name, cached=False, kind="programs"))
        return Programs(VolumeMount(volume, recipe.folder, read_only=True), commands)


def listing(context: Context) -> list[ProgramVolume]:
    """Those that this state folder has made."""
    volumes = context.engine.volumes.listing()
    sizes = {labels[_VOLUME]: int(labels[_SIZE]) for labels in volumes.values() if _VOLUME in labels}
    return [
        ProgramVolume(labels[_KEY], name, sizes.get(name, 0), name in sizes)
        for name, labels in volumes.items()
        if _KEY in labels
    ]


def remove(context: Context, programs: ProgramVolume) -> bool:
    """Unless a container has it."""
    removed = context.engine.volumes.remove(programs.volume)
    if removed and programs.is_current:
        context.engine.volumes.remove(_marker(programs.key))
    return removed


def _marker(key: str) -> str:
    return f"patchlab-programs-{key}"


def _use_name(key: str) -> str:
    return f"{OWN_PREFIX}programs:{key}"
