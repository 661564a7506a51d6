"""The repositories' recent commits as packs for a sandbox, with nothing in them that the workspace may not hold."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchlab.errors import name_some
from patchlab.records.lab import HISTORY_DEPTH, Mount
from patchlab.records.storage import cache_key
from patchlab.workspace import secret_names as names
from patchlab.workspace.file_index import files_among
from patchlab.workspace.git import GitError
from patchlab.workspace.history.pack_cache import PackCache, Part, Selection
from patchlab.workspace.history.removals import Examiner, Removal, Secret
from patchlab.workspace.history.window import Ref, find_window, shallow_commits
from patchlab.workspace.layout import graft
from patchlab.workspace.paths import ancestors
from patchlab.workspace.snapshot import Snapshot, excluded_paths
from patchlab.workspace.store import Store, blob_id
from patchlab.workspace.workspace_input import WorkspaceInput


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
                packer = _Packer(store, snapshot, scratch, alone=len(snapshots) == 1)
                parts += packer.pack(head, files, branch, workspace.tree, folder)
        except GitError as error:
            store.context.warn("history_failed", f"The sandbox gets no history of {snapshot.host.root}: {error.reason}")
    named = [branch.removeprefix("refs/heads/") for branch in branches if branch and branch.startswith("refs/heads/")]
    return History(named[0] if named else "work", parts)


@dataclass(frozen=True)
class _Packer:
    store: Store
    snapshot: Snapshot
    scratch: Path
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

        refs, options = self._named([ref for ref in window.refs if ref.commit in graph]), self.snapshot.options
        # A cached pack reaches further back than the window, so all that decided its content must be as it was.
        terms = (options.history, options.history < HISTORY_DEPTH and head, options.include, options.exclude)
        hidden = (sorted(self.snapshot.hidden), sorted(self.snapshot.admitted), options.include_secrets)
        family = cache_key(ascii((terms, hidden, sorted({one.commit for one in secrets}))))
        selection = Selection(graph, shallow_commits(host, window, graph), refs, mounts, sorted(dropped))
        own = workspace if self.alone else graft(self.store, ((workspace, Mount(m.at, m.at)) for m in mounts))
        return [PackCache(self.store, self.scratch, self.cache, family).pack(selection, own, folder)]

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


def _has_name_of_secret(path: str) -> bool:
    return names.has_secret_name(path) or (names.is_store(path) and not names.is_fixture(path))


def _is_among(path: str, paths: Collection[str]) -> bool:
    return path in paths or any(above in paths for above in ancestors(path))
