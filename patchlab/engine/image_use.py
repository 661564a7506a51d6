"""When each of Patchlab's images was used, and which are needed right now. Podman knows neither."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec import Struct

from patchlab.engine.connection import Connection, runtime_folder
from patchlab.locks import locked, locked_if_free
from patchlab.records.storage import cache_key, read_cached, write_record

OWN_PREFIX = "localhost/patchlab/"
_HOUR = 3600


class Use(Struct, frozen=True):
    first: float
    last: float
    regular: bool  # Whether it was used on more than one day, or asked for with `build-image`.


class ImageUse:
    def __init__(self, podman: Connection) -> None:
        self._podman, self._held = podman, ExitStack()
        self._noted: set[str] = set()

    def note(self, name: str, *, regular: bool = False) -> None:
        """Until `release`, no `gc` of any state folder removes the image."""
        if not name.startswith(OWN_PREFIX) or (name in self._noted and not regular):
            return
        self._noted.add(name)
        self._held.enter_context(locked(self._lock(name), shared=True))
        now, earlier = time.time(), self.of(name)
        if earlier is None:
            write_record(self._record(name), Use(now, now, regular), 1)
        elif regular or now > earlier.last + _HOUR:
            regular = regular or earlier.regular or now > earlier.first + 12 * _HOUR
            write_record(self._record(name), Use(earlier.first, now, regular), 1)

    def take_over(self, other: "ImageUse") -> None:
        """Go on holding what a part of this call has asked for."""
        for name in other._noted:
            self.note(name)

    def of(self, name: str) -> Use | None:
        return read_cached(self._record(name), Use, 1)

    def release(self) -> None:
        self._held.close()
        self._noted.clear()

    @contextmanager
    def unneeded(self, names: Sequence[str]) -> Iterator[bool]:
        """Whether no running command has asked for an image. If so, those that do wait for the block."""
        with ExitStack() as stack:
            yield all(stack.enter_context(locked_if_free(self._lock(name))) for name in names)

    def unfinished(self) -> Path:
        """A folder with an empty file for each layer of a build that did not finish, named by the start of its id."""
        (folder := self._podman.context.state_subfolder("images") / "unfinished").mkdir(exist_ok=True)
        return folder

    def _record(self, name: str) -> Path:
        return self._podman.context.state_subfolder("images") / f"{cache_key(name)}.json"

    def _lock(self, name: str) -> Path:
        return runtime_folder(self._podman.context) / f"image-{cache_key(name)}"
