"""Finding, loading, saving and locking labs."""

import logging
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from patchlab.errors import PatchlabError, name_some
from patchlab.records import claims, migrations
from patchlab.records.folders import state_folder, state_subfolder
from patchlab.records.lab import FORMAT, Lab, Options, now
from patchlab.records.locks import is_held, locked, locked_if_free
from patchlab.records.storage import read_record, write_record

log = logging.getLogger(__name__)

LAB_ID = re.compile(r"[0-9a-f]{8}")


def lab_folder(lab_id: str) -> Path:
    return state_folder() / "labs" / lab_id


def lab_ids() -> list[str]:
    return sorted(path.name for path in state_folder().glob("labs/*") if LAB_ID.fullmatch(path.name))


def load(lab_id: str) -> Lab:
    try:
        return read_record(lab_folder(lab_id) / "lab.json", Lab, FORMAT, migrations.LAB)
    except OSError as error:
        if not os.path.lexists(lab_folder(lab_id)):
            raise _unknown(lab_id) from None
        raise PatchlabError(
            "damaged_record",
            f"{error.filename} cannot be read: {error.strerror}.",
            f"Restore it, or run `patchlab destroy {lab_id} --force`.",
        ) from error


def unreadable() -> dict[str, PatchlabError]:
    """Why each lab that cannot be loaded cannot."""
    errors = {}
    for lab_id in lab_ids():
        try:
            load(lab_id)
        except PatchlabError as error:
            if error.code != "unknown_lab":
                errors[lab_id] = error
    return errors


def created_at(lab_id: str) -> float:
    """Known without the record, from a file that is made with the lab and never written."""
    try:
        return (lab_folder(lab_id) / "attendance").stat().st_mtime
    except OSError:
        return time.time()


def save(lab: Lab) -> None:
    lab.updated = now()
    write_record(lab.folder / "lab.json", lab, FORMAT)


def load_all(*, warn: bool = False) -> list[Lab]:
    """Every readable lab, oldest first."""
    labs = []
    for lab_id in lab_ids():
        try:
            labs.append(load(lab_id))
        except PatchlabError as error:
            if warn and error.code != "unknown_lab":
                log.warning("Skipping lab %s: %s", lab_id, error.message)
    return sorted(labs, key=lambda lab: lab.created)


def find(reference: str) -> str:
    """The id of the lab with this id, name or unique prefix."""
    ids = lab_ids()
    if reference in ids:
        return reference
    named = [lab.id for lab in load_all() if lab.name == reference]
    matches = named or [lab_id for lab_id in ids if reference and lab_id.startswith(reference)]
    if len(matches) > 1:
        raise PatchlabError(
            "ambiguous_lab", f"'{reference}' could be any of {name_some(matches)}.", "Give more of the id."
        )
    if not matches and (damaged := unreadable()):
        message = f"No readable lab is named '{reference}', and these cannot be read: {name_some(damaged)}."
        raise PatchlabError("unknown_lab", message, "`patchlab list` shows the labs, and says what is wrong.")
    if not matches:
        raise _unknown(reference)
    return matches[0]


@contextmanager
def new_lab(name: str | None, branch_prefix: str, options: Options) -> Iterator[Lab]:
    """Claim an id and a name, and attend to the new lab."""
    labs = state_subfolder("labs")
    lab_id = os.urandom(4).hex()
    lab = Lab(id=lab_id, name=name, branch=branch_prefix + lab_id, options=options)
    draft = labs / f".{lab_id}"
    with _drafting(draft), locked(draft / "attendance", shared=True):
        write_record(draft / "lab.json", lab, FORMAT)
        with locked(labs / ".names"):
            if name and (taken := [other.id for other in load_all() if other.name == name]):
                raise PatchlabError(
                    "name_taken", f"Lab {taken[0]} is already named '{name}'.", "Choose another --name."
                )
            draft.rename(lab.folder)
        claims.add(lab.id, lab.branch)
        yield lab


@contextmanager
def _drafting(draft: Path) -> Iterator[None]:
    draft.mkdir(mode=0o700)
    try:
        yield
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def delete(lab_id: str) -> None:
    # The rename makes the lab vanish at once; `gc` sweeps up after a kill in the slow part.
    folder = lab_folder(lab_id)
    shutil.rmtree(folder.rename(folder.with_name(f".{lab_id}")))


@contextmanager
def editing(lab_id: str) -> Iterator[Lab]:
    """The lab as it is now, which no other command can change until the block ends."""
    if not lab_folder(lab_id).is_dir():
        raise _unknown(lab_id)
    with locked(lab_folder(lab_id) / "lock", holder=f"changing lab {lab_id}"):
        yield load(lab_id)


@contextmanager
def editing_if_free(lab_id: str) -> Iterator[Lab | None]:
    with ExitStack() as stack:
        try:
            free = stack.enter_context(locked_if_free(lab_folder(lab_id) / "lock"))
        except FileNotFoundError:  # It has just been destroyed.
            free = False
        yield load(lab_id) if free else None


def attending(lab_id: str) -> AbstractContextManager[None]:
    """Tell other commands that a live one will record this lab's work."""
    return locked(lab_folder(lab_id) / "attendance", shared=True)


def is_attended(lab_id: str) -> bool:
    return is_held(lab_folder(lab_id) / "attendance")


def _unknown(reference: str) -> PatchlabError:
    return PatchlabError("unknown_lab", f"There is no lab '{reference}'.", "`patchlab list` shows the labs.")
