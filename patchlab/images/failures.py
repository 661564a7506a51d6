"""Builds and installs that have failed: their cause, and whether to try them again."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Literal

from msgspec import Struct

from patchlab.context import Context
from patchlab.engine.failures import is_machines_fault
from patchlab.errors import PatchlabError
from patchlab.records.storage import read_cached, write_record

# --force-rebuild always tries again, a new lab only if it may go better, and `resume` never.
Retry = Literal["always", "hopeful", "never"]
NOT_AGAIN = "It is not tried again until its files change, or with --force-rebuild."

LOG_BYTES = 100_000

_FORMAT = 1
_MOST_LINES_BETWEEN = 30
_ERROR = re.compile(
    r"(?i)\b(error|fatal|failed|not found|no such|cannot|could not|unable to|denied)\b|ERR[!_]|^E: |\xd7"
)
_NOISE = re.compile(
    r"(?i)^(npm )?(warn|notice|hint|note|info|debug|\[?warning)|^npm (error|ERR!)\W*\d*$"
    r"|^Not kept, "
)


class Failure(Struct, frozen=True):
    log: str  # For a build, only the message.
    tree: str = ""  # All the files that it saw, where more of them than its key names may be to blame.
    image: str = ""  # What it got as far as.


def failure_cause(log: str) -> str:
    """The start of the last run of errors, since advice follows the cause. Only a traceback ends with it."""
    text = re.sub(r"\x1b\[[\d;]*\w", "", log)
    attempts = [one for one in re.split(r".*complete log of this run.*", text) if _ERROR.search(one)]
    lines = [" ".join(line.split()) for line in (attempts or [text])[-1].splitlines()]
    lines = [line for line in lines if line and not _NOISE.search(line)]
    errors = [number for number, line in enumerate(lines) if _ERROR.search(line)] or [len(lines) - 1]
    start = max((later for one, later in pairwise(errors) if later - one > _MOST_LINES_BETWEEN), default=errors[0])
    raised = [line for line in lines[start + 3 :] if re.match(r"[\w.]*(Error|Exception): ", line)]
    return " ".join(line[:200] for line in (*lines[start : start + 3], *raised[-1:])) or "it printed nothing"


def recall(context: Context, key: str, retry: Retry, tree: str = "") -> Failure | None:
    """An earlier failure that is not worth repeating."""
    failure = None if retry == "always" else read_cached(_path(context, key), Failure, _FORMAT)
    if failure and retry == "hopeful" and (failure.tree not in ("", tree) or is_machines_fault(failure.log[-4000:])):
        return None
    return failure


def remember(context: Context, key: str, failure: Failure | None) -> None:
    """None forgets it."""
    if failure:
        write_record(_path(context, key), failure, _FORMAT)
    else:
        _path(context, key).unlink(missing_ok=True)


@contextmanager
def not_again(context: Context, key: str, retry: Retry, tree: str = "") -> Iterator[None]:
    """For a block that builds an image."""
    if failure := recall(context, key, retry, tree):
        raise PatchlabError("build_failed", f"{failure.log} {NOT_AGAIN}", "Put that right.")
    try:
        yield
    except PatchlabError as error:
        if error.code == "build_failed":
            remember(context, key, Failure(error.message, tree))
        raise
    remember(context, key, None)


def _path(context: Context, key: str) -> Path:
    return context.state_subfolder("cache") / f"failure-{key}.json"
