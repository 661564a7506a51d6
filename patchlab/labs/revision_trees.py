"""One repository's files at a revision, with the changes that its host has brought since."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from msgspec import structs

from patchlab.errors import PatchlabError
from patchlab.labs.base_branch import conversion_host
from patchlab.labs.lab import Lab
from patchlab.records.lab import Repository, Session, Step
from patchlab.records.revisions import Entry
from patchlab.workspace.conversion import to_working
from patchlab.workspace.fan_out import stored_result
from patchlab.workspace.git import GitError
from patchlab.workspace.host import Host
from patchlab.workspace.merge import Merge, merge_keeping_both
from patchlab.workspace.paths import collides_with
from patchlab.workspace.store import Edits, as_edits


@dataclass(frozen=True)
class _State:
    tree: str
    merges: int  # How many of the lab's merges of the hosts' changes it has.


@dataclass(frozen=True)
class RevisionTrees:
    lab: Lab
    repository: Repository
    entry: Entry
    host: Host

    def working_files(self) -> Merge:
        """The repository's `raw` tree at the revision, and the files in which the host's later changes conflict."""
        store, repository, state = self.lab.store, self.repository, self._state()
        merged, is_hidden = self._with_host_changes(state), collides_with(store.read_list(repository.hidden))
        edits = as_edits(one for one in store.changes(repository.result, merged.tree) if not is_hidden(one.path))
        files = self.entry.files.get(repository.root)
        written = [*([(state.tree, files.edited)] if files else []), *self._written()]
        present = store.sizes({tree for pair in written for tree in pair})  # A fresh clone may lack older trees.
        working = to_working(store, self.host, edits, (pair for pair in written if {*pair} <= present.keys()))
        return Merge(store.edit(repository.raw, working), merged.conflicts)

    def on_base(self, earlier: Sequence[Entry], later: Sequence[Entry]) -> str:
        """The stored tree at the revision, except that the work of `later` revisions stays where it is applied."""
        store, base, state = self.lab.store, self.repository.base, self._state()
        tree, following = self._with_host_changes(state).tree, [*self._later_steps(), *self._checkpoints(later)]
        if not following or any(one.kind == "rewind" for one in later):
            return tree
        start = self._with_host_changes(self._before_unapplied() or self._before_session() or state).tree
        moved = set(store.changed_paths(start, base))
        applied: Edits = as_edits(change for change in store.changes(tree, base) if change.path in moved)
        # A version that the lab had both before and after the revision counts as the earlier one.
        applied = self._in_none_of(self._unapplied_trees(earlier), applied)
        unknown = self._in_none_of([self.repository.result, *following], applied)
        return store.edit(tree, {path: entry for path, entry in applied.items() if path not in unknown})

    def _in_none_of(self, trees: Iterable[str], versions: Edits) -> Edits:
        for tree in trees:
            found = self.lab.store.lookup(tree, versions)
            versions = {path: entry for path, entry in versions.items() if found.get(path) != entry}
        return versions

    def _checkpoints(self, entries: Iterable[Entry]) -> list[str]:
        return [one.files[self.repository.root].edited for one in entries if self.repository.root in one.files]

    def _unapplied_trees(self, earlier: Sequence[Entry]) -> list[str]:
        """The states before the revision, in the sessions that are not wholly applied."""
        numbers, own = self.repository.unapplied, self.entry.session
        whole = [number for number in numbers if number < own or (number == own and self.entry.kind == "session")]
        steps = [step for number in whole for step in self._steps_of(self.lab.sessions[number - 1])]
        steps += self._steps_so_far() if own in numbers else []
        return [*(step.after for step in steps), *self._checkpoints(one for one in earlier if one.session in numbers)]

    def _state(self) -> _State:
        entry, root = self.entry, self.repository.root
        if files := entry.files.get(root):
            then = structs.replace(self.repository, result=files.result, raw=files.raw)
            edited = self.lab.store.changes(files.raw, files.edited)
            return _State(stored_result(self.lab.store, self.host, then, edited), entry.merges)
        if steps := self._steps_so_far():
            return _State(steps[-1].after, self._before(entry.session).merges)
        return self._before_session() or self._before(entry.session + 1)

    def _before(self, number: int) -> _State:
        """Before the first work that was recorded in this session or a later one."""
        root, merges = self.repository.root, 0
        for session in self.lab.sessions:
            if session.number >= number and root in session.contributions:
                return _State(session.contributions[root].before, merges + sum(one.is_early for one in session.merges))
            merges += len(session.merges)
        return _State(self.repository.result, merges)

    def _before_session(self) -> _State | None:
        """For a revision in the middle of a session."""
        return self._before(self.entry.session) if self.entry.kind in ("commit", "checkpoint") else None

    def _before_unapplied(self) -> _State | None:
        first = min(self.repository.unapplied, default=None)
        return self._before(first) if first and first <= self.entry.session else None

    def _with_host_changes(self, state: _State) -> Merge:
        tree, conflicts = state.tree, set[str]()
        for one in [one for session in self.lab.sessions for one in session.merges][state.merges :]:
            if one.root == self.repository.root:
                merged = merge_keeping_both(self.lab.store, self.host, one.old, one.new, tree)
                tree, conflicts = merged.tree, conflicts.union(merged.conflicts)
        return Merge(tree, sorted(conflicts))

    def _steps_of(self, session: Session) -> tuple[Step, ...]:
        done = session.contributions.get(self.repository.root)
        return done.all_steps if done else ()

    def _steps_so_far(self) -> list[Step]:
        """For a commit, its session's steps up to that one."""
        if self.entry.origin is None:
            return []
        session = self.lab.sessions[self.entry.session - 1]
        origins = [*session.subjects]
        reached = origins[: origins.index(self.entry.origin) + 1]
        return [step for step in self._steps_of(session) if step.origin in reached]

    def _later_steps(self) -> list[str]:
        entry, sessions = self.entry, self.lab.sessions
        own = [step for session in sessions if session.number == entry.session for step in self._steps_of(session)]
        # It is not known which of its own session's commits came after a checkpoint.
        rest = {"commit": own[len(self._steps_so_far()) :], "checkpoint": own[-1:]}.get(entry.kind, [])
        return [step.after for step in (*rest, *(one for s in sessions[entry.session :] for one in self._steps_of(s)))]

    def _written(self) -> Iterator[tuple[str, str]]:
        """Stored trees with the bytes that they were made from. The nearest before the revision come first."""
        entry, sessions = self.entry, self.lab.sessions
        yield from ((step.after, step.raw) for step in self._steps_so_far()[-1:])
        earlier = entry.session - (entry.kind in ("commit", "checkpoint"))
        for session in [*sessions[earlier : earlier + 1], *reversed(sessions[:earlier]), *sessions[earlier + 1 :]]:
            if session.number <= earlier:
                yield from ((step.after, step.raw) for step in self._steps_of(session)[-1:])
            if pair := session.began_with.get(self.repository.root):
                yield pair


@contextmanager
def revision_trees(lab: Lab, repository: Repository, entry: Entry) -> Iterator[RevisionTrees]:
    try:
        with conversion_host(lab.store, repository) as host:
            yield RevisionTrees(lab, repository, entry, host)
    except GitError as error:
        raise PatchlabError(
            "revision_unreadable",
            f"That revision's files in {repository.root} cannot be read. {error.message}",
            "If the repository was cloned afresh, or its history rewritten, choose a later revision.",
        ) from error
