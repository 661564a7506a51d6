"""The records of cached checkouts, and of their spares: plain copies that no tool has touched, each for one sandbox.

A spare is a folder, with git objects that list its files. Its record is written last, and is renamed to take it.
"""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from patchlab.context import Context
from patchlab.records.storage import cache_key, read_cached, write_record

PREFIX = "patchlab-checkout-"
_FORMAT = 1
_READY, _TAKEN = "spare.json", "taken-by-"
_MOST_SPARES = 8
_MISS_SECONDS = 7 * 86400
_TAKING_SECONDS = 3600  # From taking a spare to making the container that has it.


class Checkout(Struct, frozen=True):
    key: str
    sources: list[str]
    size: int  # Of one spare.


class Spare(Struct, frozen=True):
    name: str  # The prefix of its volumes' names.
    tree: str

    @property
    def key(self) -> str:
        return key_in(self.name)


def key_of(context: Context, image: str, mounts: list[tuple[str, str]]) -> str:
    return cache_key(repr((context.state, image, mounts)))


def key_in(name: str) -> str:
    return name.removeprefix(PREFIX).partition("-")[0]


def lock_path(context: Context, key: str) -> Path:
    """Held while spares are being made."""
    return context.state_subfolder("locks") / f"checkout-{key}"


def folder(context: Context, name: str = "") -> Path:
    return context.state / "cache" / "checkouts" / name


def load(context: Context, key: str) -> Checkout | None:
    return read_cached(folder(context, f"{key}.json"), Checkout, _FORMAT)


def load_all(context: Context) -> list[tuple[float, Checkout]]:
    """Each with the time of its last use, the least recent first."""
    found = []
    for path in folder(context).glob("*.json"):
        with suppress(FileNotFoundError):
            found += [(path.stat().st_mtime, checkout) for checkout in [load(context, path.stem)] if checkout]
    return sorted(found, key=lambda pair: pair[0])


def save(context: Context, checkout: Checkout, spare: Spare | None) -> None:
    write_record(folder(context, f"{checkout.key}.json"), checkout, _FORMAT)
    if spare:
        write_record(folder(context, spare.name) / _READY, spare, _FORMAT)


def forget(context: Context, key: str) -> None:
    for path in [*folder(context).glob(f"{key}.*"), *folder(context).glob(f"{PREFIX}{key}-*/{_READY}")]:
        path.unlink(missing_ok=True)


def spares(context: Context, key: str) -> list[Spare]:
    """Those that are ready, the oldest first."""
    paths = sorted(folder(context).glob(f"{PREFIX}{key}-*/{_READY}"))
    return [spare for path in paths if (spare := read_cached(path, Spare, _FORMAT))]


def take(context: Context, key: str, container: str) -> Spare | None:
    """Of several commands that ask at once, each gets another. One that gets none is counted."""
    for spare in spares(context, key):
        with suppress(FileNotFoundError):
            place = folder(context, spare.name)
            os.utime(place / _READY)
            (place / _READY).rename(place / f"{_TAKEN}{container}")
            folder(context, f"{key}.json").touch()
            return spare
    folder(context).mkdir(parents=True, exist_ok=True)
    with folder(context, f"{key}.misses").open("a" if _misses(context, key) else "w") as file:
        file.write(".")
    return None


def wanted(context: Context, key: str) -> int:
    """How many spares to keep: one for each sandbox that has lately found none."""
    return min(max(_misses(context, key), 1), _MOST_SPARES)


def release(context: Context, container: str) -> list[str]:
    """Forget the spares that a container has taken, and give their names."""
    places = [path.parent for path in folder(context).glob(f"*/{_TAKEN}{container}")]
    for place in places:
        shutil.rmtree(place, ignore_errors=True)
    return [place.name for place in places]


def is_needed(context: Context, name: str) -> bool:
    """Whether a spare is ready, or has only just been taken."""
    place = folder(context, name)
    with suppress(FileNotFoundError):
        times = (path.stat().st_mtime for path in place.glob(f"{_TAKEN}*"))
        return (place / _READY).exists() or any(one > time.time() - _TAKING_SECONDS for one in times)
    return False


def _misses(context: Context, key: str) -> int:
    with suppress(FileNotFoundError):
        found = folder(context, f"{key}.misses").stat()
        return found.st_size if found.st_mtime > time.time() - _MISS_SECONDS else 0
    return 0
