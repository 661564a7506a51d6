"""Naming and saving what a workspace held that cannot go on a branch."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from patchlab.records.lab import Leftover, Repository
from patchlab.sandbox.archives import defused, save_file
from patchlab.sandbox.result import UNMERGED_PATCH, Result
from patchlab.workspace.fan_out import OUTSIDE, REJECTED
from patchlab.workspace.layout import owner
from patchlab.workspace.paths import ancestors
from patchlab.workspace.store import SUBMODULE, Change, Store

IGNORED = "ignored"
DEPENDENCIES = "dependencies or a cache"
UNMERGED = "a stash or another branch in the tool's git"
UNREACHABLE = "a folder that cannot be opened, as when its path is too long"
UNSTORABLE = "an empty folder, a pipe or a socket, which git cannot hold"

MOST_NAMED = 500
_NOT_WORTH_SAVING = """
    .git node_modules bower_components .pnpm-store .yarn .next .turbo .parcel-cache vendor .bundle target .gradle
    .venv venv .tox .nox __pycache__ *.pyc *.egg-info .pytest_cache .mypy_cache .ruff_cache .hypothesis .cache
"""


def unsaved_patterns(guests: Sequence[str], litter: Sequence[str]) -> list[str]:
    literal = ["./" + re.sub(r"([\\*?\[])", r"\\\1", path) for path in guests]
    anywhere = [f"*/{name.strip('/')}" for name in (*_NOT_WORTH_SAVING.split(), *litter)]
    # A folder that ignores itself from within is listed by its entries.
    return [*anywhere, *(f"{pattern}/*" for pattern in anywhere), *literal]


def save_refused(store: Store, refused: Sequence[tuple[Change, str]], folder: Path) -> list[Leftover]:
    """A link is saved as a file that holds its target."""
    files = {change.path: change.new for change, _ in refused if change.new and change.new.mode != SUBMODULE}
    contents = zip(files.items(), store.contents([entry.oid for entry in files.values()]), strict=True)
    saved = {path for (path, entry), data in contents if save_file(folder, defused(path), data, int(entry.mode, 8))}
    return [Leftover(change.path, reason, change.path in saved) for change, reason in refused]


def describe_leftovers(
    result: Result, repositories: Sequence[Repository], guests: Sequence[str], deleted: Collection[str]
) -> list[Leftover]:
    """What the sandbox left out of its tree. `deleted` explains the folders that are empty now."""
    rejected = [Leftover(path, REJECTED, path in result.saved) for path in result.paths("rejected")]
    rejected += [Leftover(name, UNMERGED, UNMERGED_PATCH in result.saved) for name in result.word("unmerged").split()]
    rejected += [Leftover(path, UNREACHABLE, False) for path in result.paths("unreachable")]
    ignored = set(result.paths("ignored"))
    emptied = {folder for path in deleted for folder in ancestors(path)}
    odd = [
        Leftover(path, UNSTORABLE, False)
        for path in result.paths("odd")
        if path not in emptied and ignored.isdisjoint([path, *ancestors(path)])
    ]
    expected = {path for guest in guests for path in (guest, *ancestors(guest))} | set(result.paths("installed"))
    ignored -= expected - _holders(result)
    return [*rejected, *_ignored(result, repositories, ignored), *odd][:MOST_NAMED]


def _holders(result: Result) -> set[str]:
    return {folder for path in result.paths("files") for folder in (path, *ancestors(path))}


def _ignored(result: Result, repositories: Sequence[Repository], roots: set[str]) -> Iterator[Leftover]:
    files = defaultdict(list)
    for path in result.paths("files"):
        if root := next((one for one in (path, *ancestors(path)) if one in roots), None):
            files[root].append(path)
    for root in sorted(roots, key=lambda root: (root not in files, root)):
        if root in files:
            yield Leftover(root, IGNORED if owner(repositories, root) else OUTSIDE, result.saved >= set(files[root]))
        else:
            yield Leftover(root, DEPENDENCIES, False)
