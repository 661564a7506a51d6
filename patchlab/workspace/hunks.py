"""Dividing the change between two trees into parts that can be taken one at a time."""

import hashlib
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from patchlab.errors import PatchlabError, name_some
from patchlab.workspace.patches import find_renames
from patchlab.workspace.store import FILE, LINK, SUBMODULE, Change, Entry, Store, as_edits, is_file

Kind = Literal["text", "mode", "added", "deleted", "renamed", "binary", "link", "submodule"]

_FILE_HEADER = re.compile(rb"diff --git a/(\d+) ")
_OLD_RANGE = re.compile(rb"@@ -(\d+)(?:,(\d+))? ")


@dataclass(frozen=True)
class Hunk:
    """Some neighbouring lines of a file if its kind is `text`, a file's mode if `mode`, and else a whole file."""

    kind: Kind
    change: Change  # Of the whole file. A renamed file's old side lies at `renamed_from`.
    renamed_from: str | None
    text: bytes | None  # As in a patch, from the first @@. None for a binary file.

    def id_in(self, root: str) -> str:
        """The same for as long as taking the hunk would do the same. Other hunks of the file may change."""
        path, old, new = self.change
        content: object = (old, new)
        if old and new and self.kind == "mode":
            content = (old.mode, new.mode)
        elif old and self.kind == "text":
            heading, _, body = (self.text or b"").partition(b"\n")
            content = (old.oid, _old_lines(heading), body)
        return hashlib.sha256(ascii((root, self.kind, self.renamed_from, path, content)).encode()).hexdigest()[:20]


def find_hunks(store: Store, old: str, new: str) -> list[Hunk]:
    return [hunk for hunks in hunks_by_file(store, changed_files(store, old, new)) for hunk in hunks]


def changed_files(store: Store, old: str, new: str) -> list[tuple[Change, str | None]]:
    """Each with the path that it was renamed from, which is also where its old side lies."""
    changes = store.changes(old, new)
    renames, before = find_renames(store, changes), {change.path: change.old for change in changes}
    sources = set(renames.values())
    files = [c._replace(old=before[renames.get(c.path, c.path)]) for c in changes if c.path not in sources]
    return [(change, renames.get(change.path)) for change in files]


def hunks_by_file(store: Store, files: Sequence[tuple[Change, str | None]]) -> list[list[Hunk]]:
    pairs = zip(files, _differences(store, [change for change, _ in files]), strict=True)
    return [[*_hunks_of(change, source, parts)] for (change, source), parts in pairs]


def with_hunks(store: Store, tree: str, hunks: Sequence[Hunk]) -> str:
    """The tree with some of the hunks that `find_hunks` found from it, given in their order."""
    by_path = defaultdict[str, list[Hunk]](list)
    for hunk in hunks:
        by_path[hunk.change.path].append(hunk)
    edits: dict[str, Entry | None] = {hunk.renamed_from: None for hunk in hunks if hunk.renamed_from}
    edits |= {path: _entry_with(store, own) for path, own in by_path.items()}
    edited = store.edit(tree, edits)
    if displaced := as_edits(store.changes(tree, edited)).keys() - edits.keys():
        raise PatchlabError(
            "hunks_incomplete",
            f"A file and a folder change places, so the chosen hunks would also remove {name_some(displaced)}.",
            "Choose those changes too, or leave out what takes their place.",
        )
    return edited


def _hunks_of(change: Change, renamed_from: str | None, parts: list[bytes] | None) -> Iterator[Hunk]:
    _, old, new = change
    whole = None if parts is None else b"".join(parts)
    if renamed_from:
        yield Hunk("renamed", change, renamed_from, whole)
    elif not old or not new:
        yield Hunk("added" if new else "deleted", change, None, whole)
    elif not (is_file(old) and is_file(new)):
        yield Hunk("link" if LINK in (old.mode, new.mode) else "submodule", change, None, whole)
    elif parts is None:
        yield Hunk("binary", change, None, None)
    else:
        if old.mode != new.mode:
            yield Hunk("mode", change, None, b"")
        yield from (Hunk("text", change, None, part) for part in parts)


def _differences(store: Store, files: Sequence[Change]) -> list[list[bytes] | None]:
    """Each file's hunks, or None if it is binary. Git gets numbers for names, so that no path has to be parsed."""

    def numbered(entries: list[Entry | None]) -> str:
        blobs = {str(n): Entry(FILE, one.oid) for n, one in enumerate(entries) if one and one.mode != SUBMODULE}
        return store.edit(store.empty_tree, blobs)

    trees = numbered([one.old for one in files]), numbered([one.new for one in files])
    found, binary, number = defaultdict[int, list[bytearray]](list), set[int](), 0
    with store.git.stream("diff-tree", "--patch", "--unified=3", *trees) as patch:
        for line in patch:
            if match := _FILE_HEADER.match(line):
                number = int(match[1])
            elif line.startswith(b"Binary files "):
                binary.add(number)
            elif line.startswith(b"@@"):
                found[number].append(bytearray(line))
            elif found[number]:
                found[number][-1] += line
    return [None if n in binary else [*map(bytes, found[n])] for n in range(len(files))]


def _entry_with(store: Store, hunks: Sequence[Hunk]) -> Entry | None:
    """One file with these of its hunks."""
    _, old, new = hunks[0].change
    if not old or not new or hunks[0].kind not in ("text", "mode"):
        return new
    mode = new.mode if hunks[0].kind == "mode" else old.mode
    if not (texts := [hunk.text for hunk in hunks if hunk.text]):
        return Entry(mode, old.oid)
    lines = io.BytesIO(store.git.run("cat-file", "blob", old.oid)).readlines()
    for text in reversed(texts):
        heading, *body = io.BytesIO(text).readlines()
        lines[slice(*_old_lines(heading))] = _new_lines(body)
    return Entry(mode, store.write_blob(b"".join(lines)))


def _old_lines(heading: bytes) -> tuple[int, int]:
    """The start and the end, counted from 0, of the lines that a hunk replaces."""
    match = _OLD_RANGE.match(heading)
    assert match
    first, count = int(match[1]), int(match[2] or 1)
    start = first - 1 if count else first
    return start, start + count


def _new_lines(body: Sequence[bytes]) -> list[bytes]:
    # A line that starts with a backslash says that the one before it has no newline.
    pairs = zip(body, [*body[1:], b""], strict=True)
    return [line[1:-1] if after.startswith(b"\\") else line[1:] for line, after in pairs if line[:1] in b" +"]
