"""Recognising a secret anywhere in a text, without storing the secret."""

import hashlib
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from patchlab.records.storage import replacing
from patchlab.workspace.git import joined, split
from patchlab.workspace.store import Store

_FILE = "fingerprints"
_HINTED_BYTES = 8


@dataclass(frozen=True)
class Fingerprints:
    """Each row has a value's hint, its length and its salted hash.

    To hash at every place in a text would be too slow. So the salt sorts all bytes into four classes, and the hint,
    which is the classes of a value's first bytes, says which places to try.
    """

    salt: bytes
    rows: frozenset[str]

    @classmethod
    def load(cls, store: Store) -> Self:
        with suppress(FileNotFoundError):
            salt, *rows = split((store.path / _FILE).read_bytes())
            return cls(bytes.fromhex(salt), frozenset(rows))
        return cls(os.urandom(16), frozenset())

    def add(self, store: Store, values: Collection[str]) -> None:
        if new := {self._row(value) for value in values} - self.rows:
            with replacing(store.path / _FILE) as file:
                file.write(joined([self.salt.hex(), *sorted(self.rows | new)]))

    def __contains__(self, value: str) -> bool:
        return bool(self.rows) and self._row(value) in self.rows

    def found_in(self, text: str) -> Iterator[str]:
        data = text.encode(errors="replace") if self.rows else b""
        classes = self._classes(data)
        for row in self.rows:
            hint, length, digest = row.split()
            place = -1
            while (place := classes.find(hint.encode(), place + 1)) >= 0:
                if self._hash(candidate := data[place : place + int(length)]) == digest:
                    yield candidate.decode()
                    break

    def _row(self, value: str) -> str:
        data = value.encode(errors="replace")
        return f"{self._classes(data[:_HINTED_BYTES]).decode()} {len(data)} {self._hash(data)}"

    def _classes(self, data: bytes) -> bytes:
        return data.translate(hashlib.shake_256(self.salt).digest(256).translate(b"0123" * 64))

    def _hash(self, data: bytes) -> str:
        return hashlib.blake2b(data, salt=self.salt, digest_size=16).hexdigest()
