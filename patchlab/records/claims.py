"""Which branches this state folder has made. A claim outlasts a lab whose branches could not be removed with it."""

from contextlib import suppress

from msgspec import Struct

from patchlab.errors import PatchlabError
from patchlab.records.folders import state_folder, state_subfolder
from patchlab.records.storage import read_record, write_record

_FORMAT = 1


class _Claim(Struct):
    branch: str


def add(lab_id: str, branch: str) -> None:
    write_record(state_subfolder("claims") / f"{lab_id}.json", _Claim(branch), _FORMAT)


def branch_of(lab_id: str) -> str | None:
    with suppress(OSError, PatchlabError):
        return read_record(state_folder() / "claims" / f"{lab_id}.json", _Claim, _FORMAT).branch
    return None


def remove(lab_id: str) -> None:
    (state_folder() / "claims" / f"{lab_id}.json").unlink(missing_ok=True)
