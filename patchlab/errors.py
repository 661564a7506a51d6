"""The one family of errors that the core raises."""

import errno
from collections.abc import Collection, Iterator
from contextlib import contextmanager


class PatchlabError(Exception):
    """An expected failure: a stable `code`, a `message` naming the cause, and a `hint` at the next step."""

    def __init__(self, code: str, message: str, hint: str, *, details: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.details = details


class UsageError(PatchlabError):
    """Arguments that make no sense together."""

    def __init__(self, message: str, hint: str) -> None:
        super().__init__("usage", message, hint)


def system_error(error: OSError) -> PatchlabError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return PatchlabError("disk_full", "The disk is full.", "Free some space and try again.")
    message = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
    return PatchlabError("system", message, "Put that right, and try again.")


@contextmanager
def explaining_system_errors() -> Iterator[None]:
    """For work on one lab, whose callers go on to other labs after a PatchlabError."""
    try:
        yield
    except OSError as error:
        raise system_error(error) from error


def name_some(names: Collection[str], most: int = 10) -> str:
    """List names in a message without letting thousands of them flood it."""
    listed = ", ".join(sorted(names)[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
