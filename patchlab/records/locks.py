"""File locks. The kernel frees them when their holder dies, so none is ever stale."""

import fcntl
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

log = logging.getLogger(__name__)

_SILENT_SECONDS = 1


@contextmanager
def locked(path: Path, *, shared: bool = False, holder: str | None = None) -> Iterator[None]:
    """`holder` says what a command that holds this lock is doing, for when the wait is long."""
    with path.open("ab") as file:
        if not try_lock(file, shared=shared):
            doing = f"is {holder}" if holder else f"holds {path}"
            notice = threading.Timer(_SILENT_SECONDS, log.info, ["Waiting for another command, which %s.", doing])
            notice.daemon = True
            notice.start()
            try:
                fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            finally:
                notice.cancel()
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
    """Looking takes the lock for a moment, so those who look take turns, by a lock on its folder."""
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
