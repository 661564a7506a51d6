"""The tool's commits as a series of workspace trees. They are an untrusted account of how the files came to be."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from patchlab.settings.configuration import ReturnLimits
from patchlab.workspace.incoming import check_tree
from patchlab.workspace.merge import merge
from patchlab.workspace.paths import collides_with
from patchlab.workspace.secrets import scan_changes
from patchlab.workspace.store import FOLDER, Change, Store, as_edits

MAX_COMMITS = 500  # As many as sandbox.sh lists.
_MESSAGE_LENGTH = 2**16


@dataclass(frozen=True)
class ToolCommit:
    id: str
    tree: str
    parent_tree: str | None  # None if it has no parent.
    is_merge: bool
    author: tuple[str, str] | None  # Only if that is not the committer.
    message: str

    @property
    def subject(self) -> str:
        return " ".join(self.message.strip().partition("\n\n")[0].split("\n"))[:200]


@dataclass(frozen=True)
class Replayed:
    commit: ToolCommit
    tree: str
    paths: list[str]  # Those that the commit changes in the sandbox.


def parse_commits(listing: str) -> list[ToolCommit]:
    """What sandbox.sh wrote, oldest first. Patchlab's own commits there are left out."""
    rows = [row for text in listing.split("\0")[:-1] if len(row := text.split("\n", 8)) == 9]
    trees = {commit: tree for _, commit, tree, *_ in rows}
    commits = []
    for side, commit, tree, parents, name, address, *committer, message in rows:
        if side != "-" and message.strip() != "Patchlab sync":
            author = (name, address) if [name, address] != committer else None
            before = trees.get(parents.partition(" ")[0])
            commits.append(ToolCommit(commit[:64], tree, before, " " in parents, author, message[:_MESSAGE_LENGTH]))
    return commits[:MAX_COMMITS]


def check_commits(store: Store, commits: Sequence[ToolCommit], baseline: str, limits: ReturnLimits) -> None:
    for tree in {tree for one in commits for tree in (one.tree, one.parent_tree) if tree} - {baseline}:
        check_tree(store, baseline, tree, limits)


def replay(
    store: Store, commits: Sequence[ToolCommit], start: str, final: str, external: Collection[str]
) -> Iterator[Replayed]:
    """Make each commit's change to the files, which begin as `start` and now stand as `final`.

    A change that the files already have is not made twice, which is what an amend, a rebase or a merge needs.
    `external` are the paths of the user's copies and mounts.
    """
    tree, shown, is_external, clashed = start, start, collides_with(external), set[str]()
    for commit in commits:
        # Of too many commits, the first that is listed stands for the earlier ones as well.
        is_first_of_many = len(commits) == MAX_COMMITS and commit is commits[0]
        parent = start if is_first_of_many else commit.parent_tree or store.empty_tree
        own = store.changes(parent, commit.tree)
        merged = merge(store, parent, tree, commit.tree)
        reached = (
            _settled(store, own, merged.tree, merged.conflicts, tree, commits[-1].tree)
            if merged.conflicts
            else merged.tree
        )
        clashed.update(merged.conflicts)
        if commit.is_merge:  # It has the answer to the conflicts between its sides.
            reached, clashed = _with_files_of(store, reached, commit.tree, clashed), set()
        tree = reached
        # The check of the final files never sees a key that a later commit took out again, nor a copy of the user's.
        passing = store.changes(final, tree)
        held = {change.path for change in passing if is_external(change.path)}.union(scan_changes(store, passing, ()))
        shown = _with_files_of(store, tree, shown, held)
        yield Replayed(commit, shown, [change.path for change in own])


def _settled(store: Store, own: list[Change], merged: str, conflicts: list[str], tree: str, last: str) -> str:
    """In a conflict the commit's version wins, unless the file already is as the last commit has it."""
    clashing = {change.path for change in own}.intersection(conflicts)
    present, ending = store.lookup(tree, clashing), store.lookup(last, clashing)
    winning = [
        change for change in own if change.path in clashing and present.get(change.path) != ending.get(change.path)
    ]
    clean = _with_files_of(store, tree, merged, {change.path for change in own} - clashing)
    return store.edit(clean, as_edits(winning))


def _with_files_of(store: Store, tree: str, other: str, paths: Collection[str]) -> str:
    ours, theirs = ({p: e for p, e in store.lookup(one, paths).items() if e.mode != FOLDER} for one in (tree, other))
    return store.edit(tree, dict.fromkeys(ours) | theirs)
