"""What a sandbox sees and a branch may not hold: untracked files, and edits that git was told to overlook."""

import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from patchlab.workspace.merge import merge
from patchlab.workspace.snapshot import Snapshot
from patchlab.workspace.store import FILE, LINK, SUBMODULE, Change, Edits, Entry, Store, as_edits, is_file

_MEBIBYTES_READ = 8
_MIN_LENGTH = 4  # Shorter files and lines are alike by chance.
_WORD = re.compile(rb"\w{%d,}" % _MIN_LENGTH)
_LETTER, _DIGIT = re.compile(rb"[A-Za-z]"), re.compile(rb"\d")
_SECRET_VALUE = re.compile(rb"(?i)(?:key|token|secret|pass|pw)\w{0,20}[\"']? *[=:] *(\S+)|://[^\s/:@]+:([^\s/@]+)@")


class HiddenEdit(NamedTuple):
    local: str  # The blob in the user's folder.
    committed: str  # The blob that git has, or "" if it has none.
    path: str


class Screened(NamedTuple):
    edits: dict[str, Entry | None]
    left_off: list[Change]  # Changes that were dropped or altered, other than in a hidden edit's own file.


@dataclass(frozen=True)
class Private:
    """The user's own content, wherever a tool may have moved or copied it."""

    store: Store
    seen: str  # The host's files as they stand.
    public: str  # A tree that a branch may hold. Whatever is somewhere in it is not private.
    untracked: frozenset[str] = frozenset()  # Blobs.
    edits: frozenset[HiddenEdit] = frozenset()  # Earlier ones too, since the lab may hold copies of them.
    _is_public: dict[bytes, bool] = field(default_factory=dict, init=False)

    @classmethod
    def load(cls, store: Store, seen: str, public: str, listing: str | None) -> Self:
        rows = store.read_list(listing) if listing else set()
        edits = frozenset(HiddenEdit(*row.split(" ", 2)) for row in rows if " " in row)
        return cls(store, seen, public, frozenset(row for row in rows if " " not in row), edits)

    def save(self) -> str | None:
        blobs = {oid: Entry(FILE, oid) for edit in self.edits for oid in (edit.local, edit.committed) if oid}
        self.store.keep(self.store.empty_tree, [self.store.edit(self.store.empty_tree, blobs)])
        rows = [*self.untracked, *map(" ".join, self.edits)]
        return self.store.write_list(rows) if rows else None

    def screen(self, changes: Sequence[Change]) -> Screened:
        """The changes without private content. A file that cannot be separated from a hidden edit is left out."""
        edits, left_off = as_edits(changes), []
        written = [(change, change.new) for change in changes if change.new and change.new.mode != SUBMODULE]
        # Two links can point to one place without either being a copy.
        sizes = self.store.sizes({new.oid for _, new in written if new.mode != LINK} & self.untracked)
        copied = {oid for oid, size in sizes.items() if size >= _MIN_LENGTH and oid not in self._public_blobs}
        for change in (change for change, new in written if new.oid in copied):
            edits[change.path] = self._public_entry(change.path)
            left_off.append(change)
        others = [(change, new) for change, new in written if self.edits and new.oid not in copied]
        for (change, new), content in zip(others, self._read([new.oid for _, new in others]), strict=True):
            oid = self._without_hidden_edits(change.path, new.oid, content)
            if oid is None:
                del edits[change.path]
            else:
                edits[change.path] = Entry(new.mode, oid)
            if oid is None or (oid != new.oid and change.path not in self.hidden_paths):
                left_off.append(change)
        return Screened(edits, left_off)

    def untracked_in(self, changes: Sequence[Change]) -> list[str]:
        """The untracked files that these changes to a branch add to it, under their own names or by likeness."""
        added = {change.path: change.new for change in changes if change.new and not change.old}
        if not (added and self.untracked):
            return []
        loose = as_edits(c for c in self.store.changes(self.public, self.seen) if c.new and c.new.oid in self.untracked)
        others = {path: new for path, new in added.items() if path not in loose and new.oid not in self.untracked}
        found = [path for path in added if path in loose]
        return found + [f"{old} (as {new})" for old, new in _alike(self.store, loose, others)]

    def with_copied_edits(self, uncommitted: Sequence[Change], work: Iterable[Change]) -> Self:
        """Treat as hidden those ordinary uncommitted edits whose files the work has copied."""
        edited = {change.path: change for change in uncommitted if is_file(change.old) and is_file(change.new)}
        added = {new.oid: new for _, old, new in work if new and is_file(new) and not old}
        copied = {edited[path] for path, _ in _alike(self.store, as_edits(edited.values()), added)}
        return replace(self, edits=self.edits.union(_as_hidden(copied))) if copied else self

    def words_in(self, text: str) -> set[str]:
        """The words of a text that come from hidden edits, and may be secrets."""
        words = set(_WORD.findall(text.encode(errors="replace")))
        return {word.decode() for signatures in self._signatures.values() for word in self._private(signatures & words)}

    @functools.cached_property
    def hidden_paths(self) -> dict[str, HiddenEdit]:
        """The edits that are still in the user's folder, and still not committed."""
        paths = {edit.path for edit in self.edits}
        seen, public = (
            {(entry.oid, path) for path, entry in self.store.lookup(tree, paths).items()}
            for tree in (self.seen, self.public)
        )
        return {edit.path: edit for edit in sorted(self.edits) if (edit.local, edit.path) in seen - public}

    def _without_hidden_edits(self, path: str, oid: str, content: bytes) -> str | None:
        own = self.hidden_paths.get(path)
        parts = _parts(content)
        for edit in sorted(self.edits, key=lambda edit: (edit != own, edit)):
            if edit == own or self._comes_from(edit, path, oid, parts):
                trees = (self._as_tree(one) for one in (edit.local, edit.committed, oid))
                merged = merge(self.store, *trees)
                if merged.conflicts or merged.tree == self.store.empty_tree:
                    return None
                oid = self.store.entries(merged.tree)["file"].oid
                (parts,) = map(_parts, self._read([oid]))
        return None if any(self._private(signatures & parts) for signatures in self._signatures.values()) else oid

    def _comes_from(self, edit: HiddenEdit, path: str, oid: str, parts: set[bytes]) -> bool:
        if self._private(self._signatures[edit] & parts) or (oid == edit.local and oid not in self._public_blobs):
            return True
        # A copy that was then changed may have lost every signature, and yet hold some of the edit.
        source = self._local_parts[edit]
        alike = 2 * len(source & parts) >= max(len(source), len(parts), 1)
        return alike and self.hidden_paths.get(edit.path) == edit and not self._public_entry(path)

    @functools.cached_property
    def _local_parts(self) -> dict[HiddenEdit, set[bytes]]:
        return dict(zip(self.edits, map(_parts, self._read([edit.local for edit in self.edits])), strict=True))

    @functools.cached_property
    def _signatures(self) -> dict[HiddenEdit, set[bytes]]:
        """The lines and words that identify each edit in another file."""
        signatures = {}
        for edit in self.edits:
            local, *committed = self._read([oid for oid in (edit.local, edit.committed) if oid])
            distinctive = {line for line in _lines(local) if _WORD.search(line)} | secret_words(local)
            signatures[edit] = distinctive.difference(*map(_parts, committed))
        return signatures

    def _private(self, signatures: Collection[bytes]) -> set[bytes]:
        """The signatures that `public` lacks. This reads the whole tree, so pass only those found somewhere."""
        if asked := [
            signature for signature in signatures if signature not in self._is_public and b"\0" not in signature
        ]:
            search = ("grep", "--fixed-strings", "--text", "-h", "-f", "-", self.public)
            found = self.store.git.call(*search, stdin=b"\n".join(asked)).stdout
            self._is_public.update((signature, signature in found) for signature in asked)
        return {signature for signature in signatures if not self._is_public.get(signature)}

    @functools.cached_property
    def _public_blobs(self) -> set[str]:
        return set(self.store.git.text("ls-tree", "-r", "--object-only", self.public).split())

    def _public_entry(self, path: str) -> Entry | None:
        return self.store.lookup(self.public, [path]).get(path)

    def _as_tree(self, oid: str) -> str:
        return self.store.edit(self.store.empty_tree, {"file": Entry(FILE, oid)} if oid else {})

    def _read(self, oids: Sequence[str]) -> Iterator[bytes]:
        return (b"".join(itertools.islice(pieces, _MEBIBYTES_READ)) for pieces in self.store.contents(oids))


def find_private(
    store: Store, snapshot: Snapshot, earlier: Iterable[HiddenEdit] = (), own: Collection[str] = ()
) -> Private:
    """The result's `public` is HEAD plus the ordinary uncommitted work, including the untracked files in `own`."""
    changes = store.changes(snapshot.head_tree, snapshot.tree)
    unlisted = snapshot.untracked.difference(own)
    untracked = [change for change in changes if change.path in unlisted and not change.old]
    # A file that `git rm --cached` has left behind is untracked, and yet in HEAD.
    hidden = [c for c in changes if c.path in snapshot.unchecked or (c.path in unlisted and c.old)]
    private = Private(store, snapshot.tree, snapshot.head_tree, edits=frozenset([*earlier, *_as_hidden(hidden)]))
    # An apply may have put a copy of a hidden edit into an ordinary file.
    screened = private.screen([c for c in changes if c.path not in unlisted and c.path not in snapshot.unchecked])
    alike = not (untracked or hidden or screened.left_off)
    return replace(
        private,
        public=snapshot.tree if alike else store.edit(snapshot.head_tree, screened.edits),
        untracked=frozenset(change.new.oid for change in untracked if change.new),
    )


def secret_words(content: bytes) -> set[bytes]:
    """The words that mix letters with digits, and those that are assigned to a name such as `password`."""
    mixed = {word for word in _WORD.findall(content) if len(word) > 5 and _LETTER.search(word) and _DIGIT.search(word)}
    return mixed.union(*(_WORD.findall(b"".join(groups)) for groups in _SECRET_VALUE.findall(content)))


def _alike(store: Store, sources: Edits, others: Edits) -> list[tuple[str, str]]:
    """The pairs of paths in which git takes the second for a copy of the first."""
    if not (sources and others):
        return []
    trees = (store.edit(store.empty_tree, side) for side in (sources, others))
    rows = store.git.fields("diff-tree", "-r", "-z", "-C", "--diff-filter=RC", "--name-status", *trees)
    return [*zip(rows[1::3], rows[2::3], strict=True)]


def _as_hidden(changes: Iterable[Change]) -> list[HiddenEdit]:
    return [HiddenEdit(new.oid, old.oid if old else "", path) for path, old, new in changes if new]


def _lines(content: bytes) -> set[bytes]:
    return {line.strip() for line in content.splitlines()} - {b""}


def _parts(content: bytes) -> set[bytes]:
    return _lines(content).union(_WORD.findall(content))
