"""The one family of errors that the core raises."""

import errno
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal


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


class ConsentRequired(PatchlabError):
    """Files that the user has not trusted would be acted on. Show the `summary`, settle it, and call again."""

    def __init__(
        self,
        folder: str,
        summary: list[str],
        hint: str,
        *,
        changed: bool,
        optional: bool,
        strict: bool,
        grant: Callable[[], None],
        decline: Callable[[], None],
        subject: str,
        remedy: str,
    ) -> None:
        super().__init__("untrusted", f"{subject} is not trusted.", hint)
        self.folder = folder
        self.subject = subject  # The folder, with the ref or pull request if its files are not the working tree's.
        self.remedy = remedy  # How to consent later.
        self.summary = summary
        self.changed = changed  # Whether an earlier version of the files was trusted.
        self.optional = optional  # It is only a recipe for the image. After `decline()`, the call goes without it.
        self.strict = strict  # The user wants a refusal, and no question.
        self.grant = grant
        self.decline = decline


class TokenConsentRequired(ConsentRequired):
    """The gateway would lend an MCP server's token. `grant()` and `refuse()` are remembered, and `decline()` is not."""

    def __init__(
        self,
        server: str,
        summary: list[str],
        remedy: str,
        *,
        answer: Callable[[bool], object],
        decline: Callable[[], None],
    ) -> None:
        def grant() -> None:
            answer(True)

        super().__init__(
            "",
            summary,
            f"{remedy}.",
            changed=False,
            optional=True,
            strict=False,
            grant=grant,
            decline=decline,
            subject=f"The MCP server '{server}'",
            remedy=remedy,
        )
        self.refuse: Callable[[], object] = lambda: answer(False)


class HostsUnknown(PatchlabError):
    """A tool has credentials, but no hosts for the allowlist. `remember(hosts)` saves some; then call again."""

    def __init__(self, tool: str, message: str, hint: str, remember: Callable[[Sequence[str]], object]) -> None:
        super().__init__("hosts_unknown", message, hint)
        self.tool = tool
        self.remember = remember


@dataclass(frozen=True)
class Loss:
    """Something that would be gone for good if a lab, or what one has left behind, were removed."""

    kind: Literal["running", "unfetched", "half_applied", "unapplied", "only_copy", "damaged", "orphan"]
    owner: str  # The lab's id, or the name of what it has left behind.
    message: str = field(compare=False)
    repository: str | None = None
    version: str = field(default="", repr=False)  # It changes with the work, so an answer covers only what was shown.


class WorkWouldBeLost(PatchlabError):
    def __init__(self, losses: Sequence[Loss]) -> None:
        hint = "Apply or copy out what you need, or pass force=True to discard it."
        super().__init__("work_would_be_lost", " ".join(one.message for one in losses), hint)
        self.losses = list(losses)


def system_error(error: OSError) -> PatchlabError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return PatchlabError("disk_full", "The disk is full.", "Free some space and try again.")
    message = f"{error.filename}: {error.strerror}." if error.filename else f"{error}."
    return PatchlabError("system", message, "Put that right, and try again.")


def explained(failure: Exception) -> PatchlabError:
    """Any failure, as a front end shows it."""
    import logging

    logging.getLogger("patchlab").debug("The failure in full:", exc_info=failure)
    if isinstance(failure, PatchlabError):
        return failure
    if isinstance(failure, OSError):
        return system_error(failure)
    hint = "This is a bug in Patchlab. Please report it, with the output of the same command under --verbose."
    return PatchlabError("internal", f"{type(failure).__name__}: {failure}", hint)


@contextmanager
def explaining_system_errors() -> Iterator[None]:
    """Turn an OSError into a PatchlabError."""
    try:
        yield
    except BrokenPipeError:  # The caller's reader has gone, which is no failure of Patchlab's.
        raise
    except OSError as error:
        raise system_error(error) from error


def name_some(names: Collection[str], most: int = 10) -> str:
    """List names in a message without letting thousands of them flood it."""
    listed = ", ".join(sorted(names)[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
