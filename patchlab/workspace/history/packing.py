"""The repositories' recent commits as packs for a sandbox, with nothing in them that the workspace may not hold."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from patchlab.errors import name_some
from patchlab.records.lab import Mount
from patchlab.records.storage import cache_key, read_cached, write_record
from patchlab.workspace import secret_names as names
from patchlab.workspace.file_index import files_among
from patchlab.workspace.git import GitError, lines
from patchlab.workspace.history.removals import Examiner, Removal, Secret
from patchlab.workspace.history.rewriting import rewrite, write_refs
from patchlab.workspace.history.window import Graph, Ref, find_window, shallow_commits
from patchlab.workspace.layout import graft
from patchlab.workspace.paths import ancestors
from patchlab.workspace.snapshot import Snapshot, excluded_paths
from patchlab.workspace.store import FOLDER, Store, blob_id
from patchlab.workspace.workspace_input import WorkspaceInput

_FORMAT = 1
_PACKS_KEPT = 3  # For each repository.


class Part(Struct, frozen=True):
    """One repository's history."""

    head: str
    tree: str
    shallow: list[str]
    refs: dict[str, str]


@dataclass(frozen=True)
class History:
    branch: str = "main"
    parts: Sequence[Part] = field(default_factory=list)

    @property
    def refs(self) -> dict[str, str]:
        return {name: target for part in self.parts for name, target in part.refs.items()}


def pack_history(store: Store, workspace: WorkspaceInput, folder: Path) -> History:
    """The packs go in `folder`. They lack the objects of the workspace's own tree."""
    inner = {str(one.host.root / path) for one in workspace.snapshots for path in one.submodules}
    snapshots = [one for one in workspace.snapshots if str(one.host.root) not in inner]
    recorded, branches, parts = {one.root: one for one in workspace.repositories}, [], []
    for snapshot in snapshots:
        repository = recorded.get(str(snapshot.host.root))
        branches.append(branch := repository.branch if repository else snapshot.host.head_ref())
        # A lab that has work goes on from its own branch, where the tool finds its earlier commits.
        has_work = repository and repository.unapplied
        head, files = (repository.tip, repository.result) if repository and has_work else (snapshot.head, snapshot.tree)
        if not (head and snapshot.options.history):
            continue
        try:
            with store.scratch() as scratch:
                packer = _Packer(store, snapshot, Store(store.context, scratch), alone=len(snapshots) == 1)
                parts += packer.pack(head, files, branch, workspace.tree, folder)
        except GitError as error:
            store.context.warn("history_failed", f"The sandbox gets no history of {snapshot.host.root}: {error.reason}")
    named = [branch.removeprefix("refs/heads/") for branch in branches if branch and branch.startswith("refs/heads/")]
    return History(named[0] if named else "work", parts)


@dataclass(frozen=True)
class _Packer:
    store: Store
    snapshot: Snapshot
    scratch: Store
    alone: bool  # Whether it is the workspace's only repository.

    @property
    def cache(self) -> Path:
        """The start of the names of this repository's cached files."""
        key = cache_key(ascii((self.snapshot.host.root, self.snapshot.mounts)))
        return self.store.context.state_subfolder("cache") / f"index-of-history-{key}"

    def pack(self, head: str, files: str, branch: str | None, workspace: str, folder: Path) -> list[Part]:
        host, mounts = self.snapshot.host, self.snapshot.mounts
        examiner = Examiner(self.store, [mount.prefix for mount in mounts])
        window = find_window(host, head, self.snapshot.options.history, branch)
        window, removals = examiner.of_window(host, window, self.cache)
        removals.append(examiner.of_uncommitted(head, files))
        secrets = [secret for removal in removals for secret in removal.secrets]
        dropped = self._dropped(head, removals, secrets)
        secrets = [one for one in secrets if all(_is_among(path, dropped) for path in one.still_in)]
        secrets = [one for one in secrets if not _is_among(one.path, dropped | self.snapshot.admitted)]
        graph = window.graph({secret.commit for secret in secrets})
        if secrets:
            self._report(secrets[-1] if secrets[-1].commit == head else secrets[0], len(graph))
        if not graph:
            return []

        self.scratch.create().use_hashing(self.store.hashing)
        self.scratch.borrow(self.store.path / "objects")
        refs = self._named([ref for ref in window.refs if ref.commit in graph])
        part = self._cached(graph, shallow_commits(host, window, graph), refs, sorted(dropped))
        for path in (self.scratch.path / "objects/pack").glob("pack-history.*"):
            (folder / f"pack-{self.cache.name}{path.suffix}").hardlink_to(path)
        if part.tree != workspace:
            own = workspace if self.alone else graft(self.scratch, ((workspace, Mount(m.at, m.at)) for m in mounts))
            self.scratch.pack(self.scratch.new_objects(own, part.tree), folder)
        return [part]

    def _dropped(self, head: str, removals: Sequence[Removal], secrets: Sequence[Secret]) -> set[str]:
        """The paths in the history that are kept out of the workspace, or that would be if they were still there."""
        snapshot, store = self.snapshot, self.store
        hidden = snapshot.hidden - snapshot.submodules - snapshot.clones - snapshot.admitted
        tracked = store.lookup(head, hidden)
        blobs = {entry.oid for entry in tracked.values()} - {blob_id(b"", store.hashing)}
        deleted = {path for removal in removals for path in removal.deleted}
        dropped = {path for path in deleted if _is_among(path, hidden)} | tracked.keys()
        dropped |= excluded_paths(deleted, set(), snapshot.mounts, snapshot.options)
        if not snapshot.options.include_secrets:
            gone = set(filter(_has_name_of_secret, deleted)) | {one.path for one in secrets if one.whole}
            gone |= files_among(snapshot.host.root, deleted)  # As after `git rm --cached`, if they are ignored now.
            gone |= {path for removal in removals for path, oid in removal.deleted.items() if oid in blobs}
            dropped |= gone - store.lookup(snapshot.raw, gone).keys()
        return dropped

    def _report(self, secret: Secret, count: int) -> None:
        place = f"{name_some([secret.path])} in" if secret.path else "the message of"
        extent = f"only the {count:,} later commit{'s' * (count > 1)}" if count else "no history"
        reason = f"{place} {secret.commit[:12]} holds a secret"
        self.store.context.warn("history_cut", f"The sandbox gets {extent} of {self.snapshot.host.root}: {reason}.")

    def _named(self, refs: list[Ref]) -> list[Ref]:
        """Among several repositories, tags go under their mount's name."""
        if self.alone:
            return refs
        prefix = "refs/tags/" + re.sub(r"[^\w]+", "-", self.snapshot.mounts[0].at) + "/"
        return [ref._replace(name=prefix + ref.name[10:]) for ref in refs if ref.name.startswith("refs/tags/")]

    def _cached(self, graph: Graph, shallow: list[str], refs: list[Ref], dropped: list[str]) -> Part:
        """Put the pack into the scratch store, as pack-history."""
        record = self.cache.with_name(f"{self.cache.name}-{cache_key(ascii((graph, shallow, refs, dropped)))}.json")
        if (part := read_cached(record, Part, _FORMAT)) and self._link(record, "history"):
            return part
        earlier = sorted(self.cache.parent.glob(f"{self.cache.name}-*.json"), key=_modified, reverse=True)
        if earlier:  # Git takes most of its compression from there.
            self._link(earlier[0], "earlier")
        part, pack = self._build(graph, shallow, refs, dropped)
        for suffix in (".pack", ".idx"):
            with suppress(FileExistsError):
                record.with_suffix(suffix).hardlink_to(pack.with_suffix(suffix))
            pack.with_suffix(suffix).replace(self.scratch.path / f"objects/pack/pack-history{suffix}")
        write_record(record, part, _FORMAT)
        for path in (
            old.with_suffix(suffix) for old in earlier[_PACKS_KEPT - 1 :] for suffix in (".json", ".idx", ".pack")
        ):
            path.unlink(missing_ok=True)
        return part

    def _link(self, record: Path, name: str) -> bool:
        """Another command may remove the cached files at any time."""
        with suppress(FileNotFoundError):
            for suffix in (".pack", ".idx"):
                (self.scratch.path / f"objects/pack/pack-{name}{suffix}").hardlink_to(record.with_suffix(suffix))
            return True
        return False

    def _build(self, graph: Graph, shallow: list[str], refs: list[Ref], dropped: list[str]) -> tuple[Part, Path]:
        store, head, folders = self.scratch, next(iter(graph)), set[str]()
        if dropped or self.snapshot.mounts != [Mount("", "")]:
            copies = rewrite(store, graph, self.snapshot.mounts, set(dropped))
            new, old = (store.git.text("ls-tree", "-r", "-d", one).splitlines() for one in (copies[head], head))
            folders = {row.split()[2] for row in {*new} - {*old} if row.startswith(FOLDER)}
            head, shallow, refs = copies[head], [], [ref._replace(commit=copies[ref.commit]) for ref in refs]
        part = Part(head, store.tree_of(head), shallow, write_refs(store, refs))
        (store.path / "shallow").write_bytes(lines(shallow))
        objects = store.git.run(
            "rev-list", "--objects", "--stdin", stdin=lines([head, *part.refs.values(), f"^{part.tree}"])
        )
        objects += lines([part.tree, *folders])
        name = store.git.text("pack-objects", "--quiet", "--delta-base-offset", str(store.path / "new"), stdin=objects)
        return part, store.path / f"new-{name}.pack"


def _has_name_of_secret(path: str) -> bool:
    return names.has_secret_name(path) or (names.is_store(path) and not names.is_fixture(path))


def _is_among(path: str, paths: Collection[str]) -> bool:
    return path in paths or any(above in paths for above in ancestors(path))


def _modified(path: Path) -> float:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0
