"""Keeping the secrets that the user let into a lab from coming back in other files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from patchlab.records.storage import replacing
from patchlab.workspace import secret_parts
from patchlab.workspace.fingerprints import Fingerprints
from patchlab.workspace.git import joined, split
from patchlab.workspace.secret_content import texts
from patchlab.workspace.secret_scans import missing_from
from patchlab.workspace.store import LINK, Change, Entry, Store, is_file

# It outlasts --withhold-secrets, since a conversation or a saved file may carry a secret into a later session.
_LIST = "admitted"


def note_admitted(store: Store, files: Mapping[str, Entry]) -> None:
    rows = {f"{entry.oid} {path}" for path, entry in files.items() if is_file(entry)}
    if rows and not rows <= (noted := _rows(store)):
        with replacing(store.path / _LIST) as file:
            file.write(joined(sorted(noted | rows)))


def copies_of_admitted(store: Store, changes: Sequence[Change], tips: Sequence[str]) -> set[str]:
    """The changed files that have gained an admitted secret. Values already committed in `tips` do not count."""
    admitted = dict(row.split(" ", 1) for row in _rows(store))
    admitted = {oid: admitted[oid] for oid, size in store.sizes(admitted).items() if size}
    given = Fingerprints.load(store)
    if not admitted and not given.rows:
        return set()
    blobs = zip(admitted.values(), store.contents(admitted), strict=True)
    values = {value for path, pieces in blobs for value in secret_parts.of_file(store.context, path, next(pieces))}
    tips = [tip for tip in tips if tip and store.sizes([tip])]

    files = [(path, old, new) for path, old, new in changes if new and (is_file(new) or new.mode == LINK)]
    gained = {}
    for (path, old, _), pieces in zip(files, store.contents([new.oid for _, _, new in files]), strict=True):
        held: set[str] = set()
        for text in texts(pieces):
            held.update((value for value in values if value in text), given.found_in(text))
        gained[path] = missing_from(store, old.oid, held) if old and is_file(old) else held
    private = {value for value in set().union(*gained.values()) if not _is_committed(store, value, tips)}

    whole = {new.oid for _, _, new in files if new.oid in admitted or new.oid in given}
    for tip in tips if whole else []:
        whole.difference_update(store.git.text("ls-tree", "-r", "--object-only", tip).split())
    return {path for path, _, new in files if new.oid in whole or gained[path] & private}


def _rows(store: Store) -> set[str]:
    with suppress(FileNotFoundError):
        return set(split((store.path / _LIST).read_bytes()))
    return set()


def _is_committed(store: Store, value: str, tips: Sequence[str]) -> bool:
    asked = value.encode(errors="replace") + b"\n"
    return any(not store.git.call("grep", "-q", "-F", "-f", "-", tip, stdin=asked).returncode for tip in tips)
