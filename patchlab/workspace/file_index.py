"""Hashing working-tree files as they are, without reading again those that have not changed."""

import functools
import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from patchlab.workspace.git import Git, GitError, joined
from patchlab.workspace.host import Host
from patchlab.workspace.store import Store


@dataclass(frozen=True)
class FileIndex:
    """A git index of Patchlab's own over a host's files. It holds ids and file times, and no content."""

    root: Path
    git: Git

    def status(self) -> tuple[set[str], set[str]]:
        """The paths that it knows, and those of them that may have changed since."""
        try:
            return set(self.git.fields("ls-files", "-z")), set(self.git.fields("diff-files", "-z", "--name-only"))
        except GitError:  # It is only a cache.
            Path(self.git.environment["GIT_INDEX_FILE"]).unlink(missing_ok=True)
            return set(), set()

    def update(self, *, forget: Collection[str], read: Collection[str]) -> str:
        """Drop some paths, hash those of the others that are files or links, and return the tree."""
        present = files_among(self.root, read)
        if gone := {*forget, *read} - present:
            self.forget(gone)
        if present:
            self.git.run(
                "update-index", "-z", "--add", "--remove", "--replace", "--stdin", stdin=joined(sorted(present))
            )
        return self.git.text("write-tree", "--missing-ok")

    def forget(self, paths: Collection[str]) -> None:
        self.git.run("update-index", "-z", "--force-remove", "--stdin", stdin=joined(paths))


@contextmanager
def cached_index(store: Store, host: Host, prefixes: Sequence[str]) -> Iterator[FileIndex]:
    """A copy of the index from the last snapshot of these folders. It is saved for the next one."""
    key = hashlib.sha256(joined([str(host.root), *sorted(prefixes)])).hexdigest()[:32]
    cached = store.context.state_subfolder("cache") / f"index-{key}"
    with store.scratch() as scratch:
        with suppress(FileNotFoundError), cached.open("rb") as source:
            with (scratch / "index").open("wb") as copy:
                shutil.copyfileobj(source, copy)
            # Git distrusts files that are no older than the index, so the index keeps its time.
            written = os.fstat(source.fileno()).st_mtime_ns
            os.utime(scratch / "index", ns=(written, written))
        git = store.git.using(
            "core.protectNTFS=false",
            "core.protectHFS=false",
            GIT_WORK_TREE=str(host.root),
            GIT_INDEX_FILE=str(scratch / "index"),
        )
        yield FileIndex(host.root, replace(git, folder=host.root))
        with suppress(FileNotFoundError):
            (scratch / "index").replace(cached)


def files_among(root: Path, paths: Collection[str]) -> set[str]:
    """Those paths that are files or links, and can be reached without following a link."""

    def mode(path: str) -> int:
        try:
            return os.lstat(os.path.join(root, path)).st_mode if is_folder(path.rpartition("/")[0]) else 0
        except FileNotFoundError:
            return 0

    @functools.cache
    def is_folder(path: str) -> bool:
        return not path or stat.S_ISDIR(mode(path))

    return {path for path in paths if stat.S_IFMT(mode(path)) in (stat.S_IFREG, stat.S_IFLNK)}
