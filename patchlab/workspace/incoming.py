"""Checking the objects that come back from a sandbox. Nothing about them is trusted."""

import re
import shutil
from collections.abc import Sequence
from typing import IO

from patchlab.errors import PatchlabError
from patchlab.settings.configuration import ReturnLimits
from patchlab.settings.values import format_size
from patchlab.workspace.git import joined
from patchlab.workspace.store import SUBMODULE, Change, Store

# These faults lie in one path each, so `refused_by_git` looks for them and the other paths still return.
_PER_PATH = "hasDotgit gitmodulesBlob gitmodulesLarge gitmodulesName gitmodulesPath gitmodulesSymlink"
_PER_PATH += " gitmodulesUpdate gitmodulesUrl"
_STRICT = "--strict=" + ",".join(f"{fault}=ignore" for fault in _PER_PATH.split())


def limit_error(what: str) -> PatchlabError:
    return PatchlabError(
        "return_limit",
        f"The sandbox's changes come to more than {what}, the most that may return. They are still in it.",
        "Delete or ignore the excess with `patchlab shell`, or raise return_limits in your "
        "configuration.yaml; then run `patchlab extract`.",
    )


def receive(store: Store, pack: IO[bytes], size: int, limits: ReturnLimits) -> None:
    if size > limits.bytes.value + 2**20:
        raise limit_error(format_size(limits.bytes.value))
    with store.scratch() as scratch, (scratch / "incoming").open("w+b") as file:
        shutil.copyfileobj(pack, file, 2**20)
        file.seek(0)
        store.git.run("index-pack", "--stdin", _STRICT, stdin=file)


def check_tree(store: Store, baseline: str, tree: str, limits: ReturnLimits) -> None:
    """A few small objects can describe billions of files, so count them as they come."""
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", tree) or store.git.attempt("cat-file", "-t", tree) != "tree":
        raise PatchlabError("bad_result", "The sandbox returned something other than a tree.", "Try again.")
    oids = []
    with store.git.stream("diff-tree", "-r", baseline, tree) as rows:
        for number, row in enumerate(rows, 1):
            if number > limits.files:
                raise limit_error(f"{limits.files:,} files")
            oids.append(row.split()[3].decode())
    sizes = store.sizes(set(oids))
    if sum(sizes.get(oid, 0) for oid in oids) > limits.bytes.value:
        raise limit_error(format_size(limits.bytes.value))


def refused_by_git(store: Store, changes: Sequence[Change]) -> set[str]:
    """The new files that git would not check out, or that a server would not let be pushed."""
    entries = {change.path: change.new for change in changes if change.new}
    doubtful = {path: entry for path, entry in entries.items() if _may_mean_something_to_git(path)}
    refused = {path for path, entry in entries.items() if entry.mode == SUBMODULE}
    if not doubtful:
        return refused
    with store.scratch() as scratch:
        git = store.git.using(GIT_INDEX_FILE=str(scratch / "index"))
        rows = (f"{entry.mode} {entry.oid}\t{path}" for path, entry in doubtful.items())
        git.run("update-index", "-z", "--index-info", stdin=joined(rows))
        accepted = set(git.fields("ls-files", "-z"))
        for path in accepted:
            if "gitmod" in path.lower() or "gi7eba" in path.lower():
                tree = store.edit(store.empty_tree, {path: doubtful[path]})
                pack = store.pack(store.new_objects(store.empty_tree, tree), scratch)
                if store.git.call("index-pack", "--strict", str(pack)).returncode:
                    refused.add(path)
    return refused | (doubtful.keys() - accepted)


def _may_mean_something_to_git(path: str) -> bool:
    # macOS ignores some Unicode characters in names, and Windows has short names such as GIT~1.
    return not path.isascii() or "~" in path or ".git" in path.lower()
