"""The user's uncommitted work lies in the sandbox's first commit. A tool that leaves that commit has not undone it."""

from patchlab.settings.configuration import ReturnLimits
from patchlab.workspace.incoming import check_tree
from patchlab.workspace.merge import merge
from patchlab.workspace.store import FOLDER, Store


def with_uncommitted_work(store: Store, departure: str, baseline: str, tree: str, limits: ReturnLimits) -> str:
    """The workspace `tree` as if that work had been stashed and popped. `departure` is what sandbox.sh wrote.

    In a conflict the tool's version wins, if the tool wrote one.
    """
    if len(trees := departure.split()) != 3 or trees[0] == trees[1]:
        return tree
    for one in trees:
        check_tree(store, baseline, one, limits)
    start, committed, fork = trees
    merged, paths = merge(store, committed, start, tree), store.changed_paths(committed, start)
    mine, now, older, joint = (
        {path: entry for path, entry in store.lookup(one, paths).items() if entry.mode != FOLDER}
        for one in (start, tree, fork, merged.tree)
    )
    if 2 * sum(now.get(path) == mine.get(path) for path in paths) >= len(paths):
        return tree  # An amend or a soft reset has carried the work along, so what is missing was removed on purpose.
    clashing = set(merged.conflicts)
    edits = {
        path: (mine if now.get(path) == older.get(path) else now if path in clashing else joint).get(path)
        for path in paths
    }
    return store.edit(tree, {path: entry for path, entry in edits.items() if entry != now.get(path)})
