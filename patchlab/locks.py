"""File locks. The kernel frees them when their holder dies, so none is ever stale."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from patchlab.cancellation import Cancellation

_SILENT_SECONDS = 1


@contextmanager
def locked(
    path: Path,
    *,
    shared: bool = False,
    on_wait: Callable[[], None] | None = None,
    cancellation: Cancellation | None = None,
) -> Iterator[None]:
    """`on_wait` is called on a long wait. A cancellation ends the wait, unless it came first, as in clean-up."""
    sleep = cancellation.sleep if cancellation and not cancellation.requested else time.sleep
    started = time.monotonic()
    with path.open("ab") as file:
        while not try_lock(file, shared=shared):
            if on_wait and time.monotonic() > started + _SILENT_SECONDS:
                on_wait()
                on_wait = None
            sleep(0.01)
        yield


@contextmanager
def locked_if_free(path: Path) -> Iterator[bool]:
    with path.open("ab") as file:
        yield try_lock(file)


def try_lock(file: IO[bytes], *, shared: bool = False) -> bool:
    """Take the lock without waiting, and say whether that worked."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(path: Path) -> bool:
    """Checking takes the lock for a moment, so checks are serialised by a lock on its folder."""
    try:
        folder = os.open(path.parent, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        with path.open("rb") as file:
            return not try_lock(file)
    except FileNotFoundError:
        return False
    finally:
        os.close(folder)
