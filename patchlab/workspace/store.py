"""A lab's own bare repository, and the operations on trees that are done in it."""

import hashlib
import itertools
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, Self

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.workspace.git import Git, GitError, joined, lines, quoted, split
from patchlab.workspace.host import Host

HASHINGS = ("sha1", "sha256")
_EMPTY_TREES = {hashing: hashlib.new(hashing, b"tree 0\0", usedforsecurity=False).hexdigest() for hashing in HASHINGS}
FOLDER, FILE, EXECUTABLE, LINK, SUBMODULE = "040000", "100644", "100755", "120000", "160000"
IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Patchlab"), ("EMAIL", "patchlab@localhost"))
}
RAW_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding\n"

_FILES = {
    "HEAD": "ref: refs/heads/unused\n",
    "config": "[core]\nbare = true\ncompression = 1\nbigFileThreshold = 64m\nfsync = objects\nfsyncMethod = batch\n"
    "attributesFile = /dev/null\nprotectHFS = true\n[merge]\ndirectoryRenames = false\n"
    "[fastimport]\nunpackLimit = 0\n",
    "info/attributes": RAW_ATTRIBUTES,
}


class Entry(NamedTuple):
    mode: str
    oid: str


class Change(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


Edits = Mapping[str, Entry | None]


def is_file(entry: Entry | None) -> bool:
    return entry is not None and entry.mode in (FILE, EXECUTABLE)


def blob_id(content: bytes, hashing: str) -> str:
    return hashlib.new(hashing, b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def format_config(hashing: str) -> str:
    """The lines of a repository's config that say how its objects are named."""
    return "" if hashing == "sha1" else f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectFormat = {hashing}\n"


def as_edits(changes: Iterable[Change]) -> dict[str, Entry | None]:
    return {change.path: change.new for change in changes}


@dataclass(frozen=True)
class Store:
    """It reads the hosts' objects as alternates, but not their configuration, so no bytes are converted."""

    context: Context
    path: Path

    @property
    def git(self) -> Git:
        environment = {
            "PATH": self.context.environment.get("PATH", os.defpath),
            "GIT_DIR": str(self.path),
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_LITERAL_PATHSPECS": "1",
        }
        return Git(self.path, environment | IDENTITY)

    def create(self) -> Self:
        for folder in ("objects/info", "objects/pack", "refs", "info"):
            (self.path / folder).mkdir(parents=True)
        for name, content in _FILES.items():
            (self.path / name).write_text(content)
        return self

    @property
    def hashing(self) -> str:
        return "sha256" if format_config("sha256") in (self.path / "config").read_text() else "sha1"

    @property
    def empty_tree(self) -> str:
        return _EMPTY_TREES[self.hashing]

    def use_hashing(self, hashing: str) -> None:
        """Only for a store that has no objects yet."""
        (self.path / "config").write_text(_FILES["config"] + format_config(hashing))

    def borrow_from(self, host: Host) -> None:
        """The store takes on the hashing of its first host."""
        if host.hashing != self.hashing:
            if (self.path / "objects/info/alternates").exists():
                raise PatchlabError(
                    "unsupported_repository",
                    f"{host.root} names its objects with {host.hashing}, and the other sources with {self.hashing}.",
                    "Git cannot mix the two, so give each a lab of its own.",
                )
            self.use_hashing(host.hashing)
        self.borrow(host.common_folder / "objects")

    def borrow(self, objects: Path) -> None:
        line = lines([quoted(str(objects))])
        with (self.path / "objects/info/alternates").open("a+b") as alternates:
            alternates.seek(0)
            if line not in alternates.readlines():
                alternates.write(line)

    def adopt(self, other: "Store") -> None:
        """Hold another store's objects too, even once that is gone. Both must be on one file system."""
        if other.hashing != self.hashing:
            self.use_hashing(other.hashing)
        for path in (other.path / "objects").glob("*/*"):
            mine = self.path / path.relative_to(other.path)
            if path.parent.name != "info" and path.is_file() and not mine.exists():
                mine.parent.mkdir(exist_ok=True)
                mine.hardlink_to(path)

    def keep(self, held: str, trees: Iterable[str]) -> None:
        """Copy in the objects that these trees have beyond `held`, which a host's `git gc` might remove."""
        objects = self.path / "objects"
        wanted = {oid for tree in set(trees) - {held} for oid in self.new_objects(held, tree)}
        if not (unseen := [oid for oid in wanted if not (objects / oid[:2] / oid[2:]).exists()]):
            return
        with self.scratch() as scratch:
            (scratch / "pack").symlink_to(objects / "pack")
            alone = self.git.using(GIT_OBJECT_DIRECTORY=str(scratch))
            rows = alone.text("cat-file", "--buffer", "--batch-check", stdin=lines(unseen)).splitlines()
        if borrowed := [row.split()[0] for row in rows if row.endswith("missing")]:
            self.pack(borrowed, objects / "pack")

    def shared_with(self, host: Host) -> Git:
        """The host's git, able to read this store's objects as well."""
        return host.git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted(str(self.path / "objects")))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.path, prefix="scratch-") as folder:
            yield Path(folder)

    def changes(self, old: str, new: str, within: Iterable[str] = ()) -> list[Change]:
        if old == new:
            return []
        folders = [folder or "." for folder in within]
        return list(_parse_changes(self.git.fields("diff-tree", "-r", "-z", old, new, "--", *folders)))

    def changed_paths(self, old: str, new: str) -> list[str]:
        return [change.path for change in self.changes(old, new)]

    def changes_by(self, commits: Collection[str]) -> dict[str, list[Change]]:
        """What each commit changes in its one parent."""
        fields = iter(self.git.fields("diff-tree", "--stdin", "--root", "-r", "-z", stdin=lines(commits)))
        found, own = dict[str, list[Change]](), list[Change]()
        for field in fields:
            if field.startswith(":"):
                own += _parse_changes([field, next(fields)])
            else:
                own = found[field] = []
        return found

    def changes_between(self, pairs: Collection[tuple[str, str]], within: Iterable[str] = ()) -> list[list[Change]]:
        """For each pair of commits, the changes from the first to the second."""
        asked, folders = lines(f"{new} {old}" for old, new in pairs), [folder or "." for folder in within]
        fields = iter(self.git.fields("diff-tree", "--stdin", "--always", "-r", "-z", "--", *folders, stdin=asked))
        found: list[list[Change]] = []
        for field in fields:
            if field.startswith(":"):
                found[-1] += _parse_changes([field, next(fields)])
            else:
                found.append([])
        return found

    def new_objects(self, old: str, new: str) -> list[str]:
        """What a holder of the tree `old` needs in order to hold `new`."""
        changes = _parse_changes(self.git.fields("diff-tree", "-r", "-t", "-z", old, new))
        return list(dict.fromkeys([new, *(c.new.oid for c in changes if c.new and c.new.mode != SUBMODULE)]))

    def object_delta(self, old: str, new: str, old_trees: Path) -> tuple[list[str], list[str]]:
        """The objects that a holder of `old` must gain and lose to hold just `new`. `save_trees` made `old_trees`."""
        git = self.git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=quoted(str(old_trees)))
        changes = list(_parse_changes(git.fields("diff-tree", "-r", "-t", "-z", old, new)))
        lost = {old, *(change.old.oid for change in changes if change.old)} - {new}
        if lost:  # Another path may have the same content.
            lost.difference_update(self.git.text("ls-tree", "-r", "-t", "--object-only", new).split())
        return list(dict.fromkeys([new, *(change.new.oid for change in changes if change.new)])), sorted(lost)

    def save_trees(self, tree: str, folder: Path) -> None:
        """Make a folder of git objects with a tree's listings, and none of its files."""
        (folder / "pack").mkdir(parents=True)
        self.pack([tree, *self.git.text("ls-tree", "-r", "-d", "--object-only", tree).split()], folder / "pack")

    def lookup(self, tree: str, paths: Collection[str]) -> dict[str, Entry]:
        """The entries of a tree, files or folders, at these paths."""
        if not paths:
            return {}
        # Git matches each path against every other, so past a few hundred it is quicker to list all.
        if len(paths) > 500:
            listed = self.git.fields("ls-tree", "-z", "-r", "-t", tree)
        else:
            listed = self.git.fields("ls-tree", "-z", "-t", tree, "--", *paths)
        wanted = set(paths)
        rows = (row.split("\t", 1) for row in listed)
        return {path: Entry(*fields.split()[::2]) for fields, path in rows if path in wanted}

    def entries(self, tree: str) -> dict[str, Entry]:
        rows = (row.split("\t", 1) for row in self.git.fields("ls-tree", "-z", tree))
        return {name: Entry(*fields.split()[::2]) for fields, name in rows}

    def paths(self, tree: str) -> list[str]:
        return self.git.fields("ls-tree", "-r", "-z", "--name-only", tree)

    def tree_of(self, commit: str) -> str:
        return self.git.text("rev-parse", "--verify", f"{commit}^{{tree}}")

    def subtree(self, tree: str, folder: str) -> str:
        if not folder:
            return tree
        entry = self.lookup(tree, [folder]).get(folder)
        return entry.oid if entry and entry.mode == FOLDER else self.empty_tree

    def edit(self, tree: str, edits: Edits) -> str:
        """The tree with these files or folders removed and set. It reads only the folders on the way to them."""
        if not edits:
            return tree
        script = ["commit refs/edit", "committer Patchlab <> 0 +0000", "data 0", f'M {FOLDER} {tree} ""']
        script += [f"D {quoted(path)}" for path, entry in edits.items() if entry is None]
        script += [f"M {entry.mode} {entry.oid} {quoted(path)}" for path, entry in edits.items() if entry]
        script += ['ls ""', "", "reset refs/edit", "done"]
        root = self.git.text("fast-import", "--quiet", "--done", stdin=lines(script)).split()
        return root[2] if root[0] == FOLDER else self.empty_tree

    def commit(self, tree: str, *parents: str) -> str:
        return self.git.text("commit-tree", tree, *(f"-p{parent}" for parent in parents))

    def write_blob(self, content: bytes | IO[bytes]) -> str:
        return self.git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)

    def write_list(self, paths: Iterable[str]) -> str:
        # The heading keeps the blob from being one that a host happens to have, and might lose.
        return self.write_blob(joined(["Patchlab's list", *sorted(paths)]))

    def read_list(self, oid: str) -> set[str]:
        return set(split(self.git.run("cat-file", "blob", oid))[1:])

    def read_start(self, oid: str, size: int) -> bytes:
        (start,) = (b"".join(itertools.islice(pieces, size // 2**20 + 1)) for pieces in self.contents([oid]))
        return start[:size]

    def sizes(self, oids: Collection[str], *, on_disk: bool = False) -> dict[str, int]:
        """The sizes of those of the objects that exist."""
        if not oids:
            return {}
        request = f"--batch-check=%(objectname) %(objectsize{':disk' * on_disk})"
        rows = self.git.text("cat-file", "--buffer", request, stdin=lines(oids)).splitlines()
        return {row[0]: int(row[1]) for row in map(str.split, rows) if row[-1] != "missing"}

    def contents(self, oids: Collection[str]) -> Iterator[Iterator[bytes]]:
        """Each blob in turn, in pieces. A blob's pieces are good only until the next blob is asked for."""
        if not oids:
            return
        with self.git.stream("cat-file", "--batch", stdin=lines(oids)) as output:
            for oid in oids:
                if len(header := output.readline().split()) != 3:
                    raise GitError("cat-file", self.git.folder, f"the object {oid} is missing or damaged".encode())
                pieces = _pieces(output, int(header[2]))
                yield pieces
                for _ in pieces:
                    pass
                output.read(1)

    def pack(self, objects: Iterable[str], folder: Path) -> Path:
        """Write a pack and its index into a folder, and return the pack."""
        name = self.git.text("pack-objects", "--quiet", "--window=0", str(folder / "pack"), stdin=lines(objects))
        return folder / f"pack-{name}.pack"


def _pieces(stream: IO[bytes], size: int) -> Iterator[bytes]:
    while size:
        piece = stream.read(min(size, 2**20))
        if not piece:
            raise EOFError("git stopped in the middle of a file")
        size -= len(piece)
        yield piece


def _parse_changes(fields: list[str]) -> Iterator[Change]:
    for header, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old, new, _ = header[1:].split()
        yield Change(
            path,
            Entry(old_mode, old) if old_mode != "000000" else None,
            Entry(new_mode, new) if new_mode != "000000" else None,
        )
