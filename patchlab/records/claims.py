"""Which branches this state folder has made. A claim outlasts a lab whose branches could not be removed with it."""

from contextlib import suppress

from msgspec import Struct

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.records.storage import read_record, write_record

_FORMAT = 1


class _Claim(Struct):
    branch: str


def add(context: Context, lab_id: str, branch: str) -> None:
    write_record(context.state_subfolder("claims") / f"{lab_id}.json", _Claim(branch), _FORMAT)


def branch_of(context: Context, lab_id: str) -> str | None:
    with suppress(OSError, PatchlabError):
        return read_record(context.state / "claims" / f"{lab_id}.json", _Claim, _FORMAT).branch
    return None


def remove(context: Context, lab_id: str) -> None:
    (context.state / "claims" / f"{lab_id}.json").unlink(missing_ok=True)
