"""The one family of errors that the core raises."""

from collections.abc import Collection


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


def name_some(names: Collection[str], most: int = 10) -> str:
    """List names in a message without letting thousands of them flood it."""
    listed = ", ".join(sorted(names)[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
