"""Writing a history's tags into a scratch store, and copies of its commits where it has to differ from the host's."""

import graphlib
import os
from collections.abc import Collection, Iterator, Mapping, Sequence

from patchlab.records.lab import Mount
from patchlab.workspace.git import lines, quoted
from patchlab.workspace.history.window import Graph, Ref
from patchlab.workspace.layout import graft
from patchlab.workspace.paths import ancestors, below
from patchlab.workspace.snapshot import workspace_path
from patchlab.workspace.store import FOLDER, Store

_SCRATCH_REF = "refs/scratch"


def write_tags(store: Store, tags: Sequence[Ref]) -> dict[str, str]:
    """Each annotated tag's object. It is made anew without its message, which nothing has scanned."""
    if not tags:
        return {}
    script = (
        f"tag {name.removeprefix('refs/tags/')}\nfrom {commit}\ntagger Patchlab <> {tagged} +0000\ndata 0"
        for name, commit, tagged in tags
    )
    store.git.run("fast-import", "--quiet", stdin=lines(script))
    rows = store.git.text("for-each-ref", "--format=%(refname) %(objectname)", "refs/tags").split("\n")
    return dict(row.split(" ") for row in rows)


def rewrite(
    store: Store, graph: Graph, known: Mapping[str, str], mounts: Sequence[Mount], dropped: Collection[str]
) -> dict[str, str]:
    """The copy of each commit. It holds only the mounted folders, where the workspace has them, and nothing dropped.

    A commit that then changes nothing gets its parent's copy. `known` has the copies of parents outside the graph.
    """
    order = [commit for commit in graphlib.TopologicalSorter(graph).static_order() if commit in graph]
    prefixes = [mount.prefix for mount in mounts]
    changes = iter(store.changes_between([(graph[one][0], one) for one in order if graph[one]], prefixes))
    originals = [b"".join(pieces) for pieces in store.contents(order)]
    marks, script = dict[str, str](), list[bytes]()
    for number, (commit, original) in enumerate(zip(order, originals, strict=True), 1):
        parents = [*dict.fromkeys(marks.get(parent) or known[parent] for parent in graph[commit])]
        if parents:
            own = [c for c in next(changes) if not any(one in dropped for one in (c.path, *ancestors(c.path)))]
            own = [c for c in own if any(below(c.path, prefix) for prefix in prefixes)]
            edits = [f"D {quoted(workspace_path(c.path, mounts))}" for c in own if not c.new]
            edits += [f"M {c.new.mode} {c.new.oid} {quoted(workspace_path(c.path, mounts))}" for c in own if c.new]
        else:
            whole = store.edit(store.tree_of(commit), dict.fromkeys(dropped))
            edits = [f'M {FOLDER} {graft(store, ((whole, mount) for mount in mounts))} ""']
        if len(parents) == 1 and not edits and prefixes != [""]:
            marks[commit] = parents[0]
        else:
            marks[commit] = f":{number}"
            script += _commit(original, marks[commit], parents, edits)
    made = [mark for mark in marks.values() if mark.startswith(":")]
    script.append(lines([*(f"get-mark {mark}" for mark in made), "done"]))
    options = ("--quiet", "--done", "--force", "--date-format=raw-permissive")
    copies = dict(zip(made, store.git.text("fast-import", *options, stdin=b"".join(script)).split(), strict=True))
    return {commit: copies.get(mark, mark) for commit, mark in marks.items()}


def _commit(original: bytes, mark: str, parents: Sequence[str], edits: Sequence[str]) -> Iterator[bytes]:
    headers, _, message = original.partition(b"\n\n")
    kept = [
        os.fsdecode(row) for row in headers.split(b"\n") if row.startswith((b"author ", b"committer ", b"encoding "))
    ]
    yield lines([f"reset {_SCRATCH_REF}", f"commit {_SCRATCH_REF}", f"mark {mark}", *kept, f"data {len(message)}"])
    yield message
    yield lines(["", *(f"{'merge' if place else 'from'} {one}" for place, one in enumerate(parents)), *edits, ""])
