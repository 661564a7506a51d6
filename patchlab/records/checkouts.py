"""The records of cached checkouts. A record is written last, so a checkout that has one is complete."""

from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from patchlab.context import Context
from patchlab.records.storage import cache_key, read_cached, write_record

_FORMAT = 1


class Checkout(Struct, frozen=True):
    key: str
    name: str | None  # The prefix of its volumes' names. None if caching was tried and does not work here.
    tree: str
    sources: list[str]
    size: int = 0


def key_of(context: Context, image: str, mounts: list[tuple[str, str]]) -> str:
    return cache_key(repr((context.state, image, mounts)))


def record_path(context: Context, key: str) -> Path:
    return context.state / "cache" / "checkouts" / f"{key}.json"


def lock_path(context: Context, key: str) -> Path:
    """Held while the checkout is being filled."""
    return context.state_subfolder("locks") / f"checkout-{key}"


def load(context: Context, key: str) -> Checkout | None:
    return read_cached(record_path(context, key), Checkout, _FORMAT)


def load_all(context: Context) -> list[tuple[float, Checkout]]:
    """Each with the time of its last use, the least recent first."""
    found = []
    for path in context.state.glob("cache/checkouts/*.json"):
        with suppress(FileNotFoundError):
            found += [(path.stat().st_mtime, checkout) for checkout in [load(context, path.stem)] if checkout]
    return sorted(found, key=lambda pair: pair[0])


def save(context: Context, checkout: Checkout) -> None:
    record_path(context, checkout.key).parent.mkdir(parents=True, exist_ok=True)
    write_record(record_path(context, checkout.key), checkout, _FORMAT)


def forget(context: Context, key: str) -> None:
    record_path(context, key).unlink(missing_ok=True)


def trees_folder(context: Context, checkout: Checkout) -> Path:
    """Git objects with the listings of the checkout's folders. They outlast any lab."""
    return context.state / "cache" / "checkouts" / str(checkout.name)
