"""Packing the chosen commits. A pack is cached, and a start that follows a few more commits adds only those."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from patchlab.records.lab import Mount
from patchlab.records.storage import cache_key, read_cached, write_record
from patchlab.workspace.git import lines
from patchlab.workspace.history.rewriting import rewrite, write_tags
from patchlab.workspace.history.window import Graph, Ref
from patchlab.workspace.store import FOLDER, Store

_FORMAT = 1
_PACKS_KEPT = 3  # For each repository.
_MOST_ADDED = 50  # Commits on top of a cached pack.
_SUFFIXES = (".pack", ".idx")


@dataclass(frozen=True)
class Selection:
    graph: Graph
    shallow: list[str]
    refs: list[Ref]
    mounts: Sequence[Mount]
    dropped: list[str]

    @property
    def head(self) -> str:
        return next(iter(self.graph))

    @property
    def keeps_ids(self) -> bool:
        return not self.dropped and [*self.mounts] == [Mount("", "")]


@dataclass(frozen=True)
class Part:
    """One repository's history, by the ids that it has in the sandbox."""

    head: str
    tree: str
    shallow: list[str]
    refs: dict[str, str]


class _Packed(Struct, frozen=True):
    """Its pack has these commits and tags with all their objects, except for the files of `tree`."""

    head: str  # By the host's id.
    tree: str
    copies: dict[str, str]  # Each commit's id in the sandbox.
    shallow: list[str]
    tags: dict[str, str]


@dataclass(frozen=True)
class PackCache:
    store: Store
    scratch: Path
    prefix: Path  # The start of the names of this repository's cached files.
    family: str  # Only a pack of the same family is added to.

    @property
    def work(self) -> Store:
        return Store(self.store.context, self.scratch)

    def pack(self, selection: Selection, workspace: str, folder: Path) -> Part:
        """Put packs into `folder` that give the history to a holder of the tree `workspace`."""
        work, tagged = self.work, [ref for ref in selection.refs if ref.tagged]
        work.create().use_hashing(self.store.hashing)
        work.borrow(self.store.path / "objects")
        name = f"{self.prefix.name}-{cache_key(ascii((self.family, selection.dropped, tagged)))}"
        packed = self._find(name, selection) or self._build(name, selection)
        for suffix in _SUFFIXES:
            (folder / f"pack-{self.prefix.name}{suffix}").hardlink_to(self._own_pack(suffix))

        added = {commit: parents for commit, parents in selection.graph.items() if commit not in packed.copies}
        copies = self._copies(selection, added, packed.copies)
        head, objects = copies[selection.head], b""
        if added:
            (work.path / "shallow").write_bytes(lines(packed.shallow))
            objects = work.git.run("rev-list", "--objects", head, f"^{packed.copies[packed.head]}")
        if packed.tree != workspace:
            objects += lines(work.new_objects(workspace, packed.tree))
        if objects:
            work.git.run("pack-objects", "--quiet", "--window=0", str(folder / "pack"), stdin=objects)
        refs = {ref.name: packed.tags.get(ref.name, copies[ref.commit]) for ref in selection.refs}
        return Part(head, work.tree_of(head) if added else packed.tree, packed.shallow, refs)

    def _find(self, name: str, selection: Selection) -> _Packed | None:
        for record in self._records(name):
            if (packed := read_cached(record, _Packed, _FORMAT)) and packed.head in selection.graph:
                added = [parents for commit, parents in selection.graph.items() if commit not in packed.copies]
                if len(added) <= _MOST_ADDED and all(added) and self._link(record, "history"):
                    return packed
        return None

    def _build(self, name: str, selection: Selection) -> _Packed:
        work, earlier = self.work, self._records(self.prefix.name)
        if earlier:  # Git takes most of its compression from there.
            self._link(earlier[0], "earlier")
        copies = self._copies(selection, selection.graph, {})
        head, shallow = copies[selection.head], selection.shallow if selection.keeps_ids else []
        tags = write_tags(work, [ref._replace(commit=copies[ref.commit]) for ref in selection.refs if ref.tagged])
        packed = _Packed(selection.head, work.tree_of(head), copies, shallow, tags)

        (work.path / "shallow").write_bytes(lines(shallow))
        objects = work.git.run(
            "rev-list", "--objects", "--stdin", stdin=lines([head, *tags.values(), f"^{packed.tree}"])
        )
        objects += lines([packed.tree, *self._new_folders(selection.head, head)])
        made = work.git.text("pack-objects", "--quiet", "--delta-base-offset", str(work.path / "new"), stdin=objects)
        record = self.prefix.with_name(f"{name}-{made}.json")
        for suffix in _SUFFIXES:
            (work.path / f"new-{made}{suffix}").replace(self._own_pack(suffix))
            with suppress(FileExistsError):
                record.with_suffix(suffix).hardlink_to(self._own_pack(suffix))
        write_record(record, packed, _FORMAT)
        for old in (one for one in earlier[_PACKS_KEPT - 1 :] if one != record):
            for suffix in (".json", *_SUFFIXES):
                old.with_suffix(suffix).unlink(missing_ok=True)
        return packed

    def _copies(self, selection: Selection, graph: Graph, known: Mapping[str, str]) -> dict[str, str]:
        if selection.keeps_ids or not graph:
            return {**known, **{commit: commit for commit in graph}}
        return {**known, **rewrite(self.work, graph, known, selection.mounts, set(selection.dropped))}

    def _new_folders(self, original: str, copy: str) -> set[str]:
        """Those of a rewritten commit that the host lacks."""
        if original == copy:
            return set()
        old, new = ({*self.work.git.text("ls-tree", "-r", "-d", one).splitlines()} for one in (original, copy))
        return {row.split()[2] for row in new - old if row.startswith(FOLDER)}

    def _records(self, start: str) -> list[Path]:
        return sorted(self.prefix.parent.glob(f"{start}-*.json"), key=_modified, reverse=True)

    def _own_pack(self, suffix: str, name: str = "history") -> Path:
        return self.scratch / f"objects/pack/pack-{name}{suffix}"

    def _link(self, record: Path, name: str) -> bool:
        """Another command may remove the cached files at any time."""
        with suppress(FileNotFoundError):
            for suffix in _SUFFIXES:
                self._own_pack(suffix, name).unlink(missing_ok=True)
                self._own_pack(suffix, name).hardlink_to(record.with_suffix(suffix))
            return True
        return False


def _modified(path: Path) -> float:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0
