"""What each commit took out of its parents: files, and secrets. The answers are remembered by commit.

Whatever an old commit holds and the workspace lacks was taken out by some later commit. So this finds all that
history would add to a sandbox, at a cost that follows the changes.
"""

import itertools
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from patchlab.records.storage import read_cached, write_record
from patchlab.workspace.git import GitError, split
from patchlab.workspace.history import partial_clones
from patchlab.workspace.history.window import Window
from patchlab.workspace.host import Host
from patchlab.workspace.scanner import may_hold_key
from patchlab.workspace.secret_content import plain_secrets_in, secrets_in, sure_secrets, texts
from patchlab.workspace.secret_scans import Suspect, holding_secrets, missing_from, rules_version
from patchlab.workspace.secrets import stored_secrets
from patchlab.workspace.store import Change, Store, is_file

MAX_BYTES = 32 * 2**20  # Of old files, as git stores them.
_FORMAT = 1
_BATCH = 200
_FEW_FILES, _SMALL_BYTES = 100, 2**19
_MAX_REMEMBERED = 10_000
_REFETCH_SECONDS = 3600


class Secret(Struct, frozen=True, array_like=True):
    commit: str  # The newest that holds it.
    path: str  # "" for the commit's message.
    whole: bool = False  # Whether that version of the file would be withheld.
    still_in: tuple[str, ...] = ()  # The files that hold it afterwards.


class Removal(Struct, frozen=True, omit_defaults=True):
    size: int = 0
    deleted: Mapping[str, str] = {}  # Path to object id.
    secrets: Sequence[Secret] = ()


class _Memory(Struct):
    rules: list[int]
    commits: dict[str, Removal] = {}
    fetch_failed: float = 0


@dataclass(frozen=True)
class Examiner:
    store: Store
    prefixes: Sequence[str]
    _found: dict[tuple[str, str], tuple[bool, set[str]]] = field(default_factory=dict)  # By path and blob.

    def of_window(self, host: Host, window: Window, cache: Path) -> tuple[Window, list[Removal]]:
        """As much of the window as is at hand and within MAX_BYTES, and what its commits removed."""
        memory, rules = read_cached(cache, _Memory, _FORMAT), rules_version()
        memory = memory if memory and memory.rules == rules else _Memory(rules)
        known, before = memory.commits, (len(memory.commits), memory.fetch_failed)
        if (remote := partial_clones.promisor_of(host)) and _unknown(window, known):
            asking = time.time() - memory.fetch_failed > _REFETCH_SECONDS
            whole, window = window, partial_clones.at_hand(self.store, host, window, remote if asking else None)
            memory.fetch_failed = time.time() if asking and window is not whole else memory.fetch_failed
        if (count := len(_unknown(window, known))) > 2 * _BATCH:
            self.store.context.info("scanning_history", f"Looking for secrets in {count:,} commits, once.")
        try:
            window = self._examine(window, known)
        except GitError as error:  # What cannot be read cannot be scanned, so it stays out with all before it.
            if (complete := partial_clones.at_hand(self.store, host, window, None)) is window:
                raise
            window = self._examine(complete, known)
            message = f"The sandbox gets only the complete commits of {host.root}: {error.reason}."
            self.store.context.warn("history_cut", message)
        if (len(known), memory.fetch_failed) != before:
            memory.commits = dict([*known.items()][-_MAX_REMEMBERED:])
            with suppress(OSError):
                write_record(cache, memory, _FORMAT)
        return window, [known[key] for key in _keys(window).values()]

    def of_uncommitted(self, head: str, tree: str) -> Removal:
        """The files as they stand are one more commit."""
        changes = self.store.changes(head, tree, self.prefixes)
        suspects = [Suspect(c.path, c.old.oid, "committed") for c in self._worth_scanning(changes) if c.old]
        holding = holding_secrets(self.store, suspects)  # It remembers, and the same edits come at every start.
        self._found.update({(one.path, one.oid): (False, set()) for one in suspects if one.path not in holding})
        return self._removals([[(head, tree, changes)]])[0]

    def _examine(self, window: Window, known: dict[str, Removal]) -> Window:
        graph, keys, total = window.graph(), _keys(window), 0
        for place, commit in enumerate(graph):
            if keys[commit] not in known:
                self.store.context.cancellation.check()
                batch = [*itertools.islice((one for one in graph if keys[one] not in known), _BATCH)]
                found = self._of_commits({one: graph[one] for one in batch}, MAX_BYTES - total)
                known.update(zip((keys[one] for one in batch), found, strict=False))
            if keys[commit] not in known or (total := total + known[keys[commit]].size) > MAX_BYTES:
                return self._examine(window.first(min(place + 1, len(window.commits) - 1)), known)
        return window

    def _of_commits(self, graph: Mapping[str, list[str]], room: int) -> list[Removal]:
        """It stops before the commit that would pass `room`."""
        pairs = [(parent, commit) for commit, parents in graph.items() for parent in parents]
        changes = iter(self.store.changes_between(pairs, self.prefixes))
        edges = [[(parent, commit, next(changes)) for parent in parents] for commit, parents in graph.items()]
        lost = [{c.old.oid for _, _, some in own for c in some if c.old} if len(own) == 1 else set() for own in edges]
        stored = self.store.sizes(set().union(*lost), on_disk=True)
        sizes = [sum(stored.get(oid, 0) for oid in some) for some in lost]
        fitting = sum(total <= room for total in itertools.accumulate(sizes))
        return [
            Removal(size, one.deleted, [*one.secrets, *[Secret(commit, "")] * in_message])
            for commit, size, one, in_message in zip(
                graph, sizes, self._removals(edges[:fitting]), self._in_messages([*graph]), strict=False
            )
        ]

    def _in_messages(self, commits: Sequence[str]) -> list[bool]:
        messages = [
            b"".join(pieces).partition(b"\n\n")[2].decode(errors="replace") for pieces in self.store.contents(commits)
        ]
        found = [*sure_secrets(self.store.context, "\n\n".join(messages))]
        return [any(value in text for value in found) for text in messages]

    def _removals(self, commits: Sequence[Sequence[tuple[str, str, list[Change]]]]) -> list[Removal]:
        """Each commit is given as its parents, each with the commit again and the changes between the two."""
        changes = self._worth_scanning({change for own in commits for _, _, some in own for change in some})
        new = sorted({(change.path, change.old.oid) for change in changes if change.old} - self._found.keys())
        for (path, oid), pieces in zip(new, self.store.contents([oid for _, oid in new]), strict=True):
            values = {one.value for one in secrets_in(self.store.context, path, pieces, "committed")}
            self._found[path, oid] = (bool(values and stored_secrets(self.store, {path: oid})), values)
        return [
            Removal(
                deleted={c.path: c.old.oid for _, _, some in own for c in some if c.old and not c.new},
                secrets=[secret for edge in own for secret in self._secrets(*edge)],
            )
            for own in commits
        ]

    def _worth_scanning(self, changes: Collection[Change]) -> list[Change]:
        """Loading the scanner would double a warm start, and most edits take out no line that could be a key."""
        files = [change for change in changes if is_file(change.old)]
        if len(files) > _FEW_FILES:
            return files
        blobs = [*{entry.oid for change in files for entry in (change.old, change.new) if entry and is_file(entry)}]
        small = [oid for oid, size in self.store.sizes(blobs).items() if size < _SMALL_BYTES]
        content = {oid: "".join(texts(pieces)) for oid, pieces in zip(small, self.store.contents(small), strict=True)}

        def is_harmless(change: Change) -> bool:
            old, new = (content.get(entry.oid) if entry else None for entry in (change.old, change.new))
            if old is None or any(plain_secrets_in(change.path, old, "committed")):
                return False
            return not may_hold_key("\n".join({*old.split("\n")} - {*(new or "").split("\n")}))

        return [change for change in files if not is_harmless(change)]

    def _secrets(self, parent: str, commit: str, changes: list[Change]) -> Iterator[Secret]:
        for path, old, new in changes:
            whole, values = self._found.get((path, old.oid if old else ""), (False, set()))
            if values and new and is_file(new):
                kept = self._found.get((path, new.oid), (False, set()))[1]
                values = missing_from(self.store, new.oid, values - kept)
            yield from {Secret(parent, path, whole, self._holders(commit, value)) for value in values}

    def _holders(self, commit: str, value: str) -> tuple[str, ...]:
        line = max(value.splitlines(), key=len).encode(errors="replace") + b"\n"
        search = (
            "grep",
            "-l",
            "-z",
            "--fixed-strings",
            "-f",
            "-",
            commit,
            "--",
            *(one or "." for one in self.prefixes),
        )
        rows = split(self.store.git.call(*search, stdin=line).stdout)
        return tuple(row.partition(":")[2] for row in rows[:20])


def _keys(window: Window) -> dict[str, str]:
    """Of the oldest commits only the messages are read, so their answers are kept apart."""
    return {commit: commit if parents else f"{commit} alone" for commit, parents in window.graph().items()}


def _unknown(window: Window, known: Mapping[str, Removal]) -> list[str]:
    return [key for key in _keys(window).values() if key not in known]
