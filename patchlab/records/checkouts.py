"""The records of cached checkouts. A record is written last, so a checkout that has one is complete."""

import hashlib
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from patchlab.errors import PatchlabError
from patchlab.records.folders import state_folder, state_subfolder
from patchlab.records.storage import read_record, write_record

_FORMAT = 1


class Checkout(Struct, frozen=True):
    key: str
    name: str | None  # What its volumes' names start with. None: one was tried, and cannot be used here.
    tree: str
    sources: list[str]
    size: int = 0

    @property
    def trees(self) -> Path:
        """Git objects with its folders' listings, which outlast any lab."""
        return state_folder() / "cache" / "checkouts" / str(self.name)


def key_of(image: str, mounts: list[tuple[str, str]]) -> str:
    return hashlib.sha256(repr((state_folder(), image, mounts)).encode()).hexdigest()[:16]


def record_path(key: str) -> Path:
    return state_folder() / "cache" / "checkouts" / f"{key}.json"


def lock_path(key: str) -> Path:
    """Held while the checkout is being filled."""
    return state_subfolder("locks") / f"checkout-{key}"


def load(key: str) -> Checkout | None:
    with suppress(FileNotFoundError, PatchlabError):
        return read_record(record_path(key), Checkout, _FORMAT)
    return None


def load_all() -> list[tuple[float, Checkout]]:
    """Each with the time of its last use, the least recent first."""
    found = []
    for path in state_folder().glob("cache/checkouts/*.json"):
        with suppress(FileNotFoundError):
            found += [(path.stat().st_mtime, checkout) for checkout in [load(path.stem)] if checkout]
    return sorted(found, key=lambda pair: pair[0])


def save(checkout: Checkout) -> None:
    record_path(checkout.key).parent.mkdir(parents=True, exist_ok=True)
    write_record(record_path(checkout.key), checkout, _FORMAT)


def forget(key: str) -> None:
    record_path(key).unlink(missing_ok=True)
