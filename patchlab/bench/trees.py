"""A task's patches as trees, and the tree on which somebody's work is graded."""

import posixpath
import re
from dataclasses import replace
from pathlib import Path

from patchlab.bench.task import PATCH_BYTES, Bundle, InvalidTask, Task
from patchlab.errors import PatchlabError
from patchlab.verify.commands import read_command
from patchlab.verify.file_roles import Split, split
from patchlab.workspace.patches import patched_tree
from patchlab.workspace.paths import below, join
from patchlab.workspace.store import FOLDER, SUBMODULE, Entry, Store

_EXPECTED = re.compile(r"(?i)(?<![\w./-])[\w./-]*(?:expected|golden)[\w./-]*")


def apply(store: Store, tree: str, patch: bytes, name: str, within: str = "") -> str:
    """`within` is the prefix that the patch's paths have and the tree's lack."""
    if len(patch) > PATCH_BYTES:
        raise InvalidTask(f"{name} is over 16 MiB.")
    with store.scratch() as scratch:
        (scratch / name).write_bytes(patch)
        whole = store.edit(store.empty_tree, {within: Entry(FOLDER, tree)}) if within else tree
        try:
            return store.subtree(patched_tree(store, whole, Path("the base"), scratch / name), within)
        except PatchlabError as error:
            if error.code != "patch_does_not_apply":
                raise
            raise InvalidTask(
                error.message + (f" {error.hint}" if error.hint.startswith("The file") else "")
            ) from error


def difference(store: Store, old: str, new: str, within: str = "") -> bytes:
    """A patch, with its paths under the folder `within`."""
    prefixes = [f"--src-prefix={join('a', within)}/", f"--dst-prefix={join('b', within)}/"]
    with store.git.stream("diff-tree", "-r", "--patch", "--binary", *prefixes, old, new) as stream:
        if len(patch := stream.read(PATCH_BYTES + 1)) > PATCH_BYTES:
            raise InvalidTask("Its patch is over 16 MiB.")
    return patch


def bundle_of(store: Store, task: Task, prompt: str, hidden: str, oracle: str) -> Bundle:
    return Bundle(task, prompt, difference(store, task.base, hidden), difference(store, task.base, oracle))


def of_folder(store: Store, folder: Path) -> str:
    """Symbolic links are not followed."""
    if folder.is_symlink() or not folder.is_dir():
        raise InvalidTask(f"It has no folder {folder.name}.")
    with store.scratch() as scratch:
        git = replace(store.git, folder=folder).using(
            GIT_INDEX_FILE=str(scratch / "index"), GIT_WORK_TREE=str(folder.resolve())
        )
        git.run("add", "--all", "--force")
        tree = git.text("write-tree")
    return store.edit(
        tree, {c.path: None for c in store.changes(store.empty_tree, tree) if c.new and c.new.mode == SUBMODULE}
    )


def require_files(store: Store, task: Task) -> None:
    if store.git.attempt("rev-list", "--quiet", "--objects", task.base, task.setup.tree) is None:
        raise InvalidTask("The suite's `objects` folder lacks files that the task starts from.")


def with_hidden_tests(store: Store, bundle: Bundle) -> str:
    return apply(store, bundle.task.base, bundle.hidden_tests, "hidden_tests.patch")


def with_oracle(store: Store, bundle: Bundle) -> str:
    return apply(store, bundle.task.base, bundle.oracle, "oracle.patch")


def command_files(store: Store, task: Task, tree: str) -> tuple[set[str], list[str]]:
    """The paths that are part of the commands, and the texts of the commands and their scripts."""
    paths, texts = set[str](), list[str]()
    for command in task.commands:
        reading = read_command(store, tree, command)
        paths, texts = paths | reading.scripts, texts + reading.texts
        # An issue is often shown by comparing some output with a file, which lies in no test folder.
        if task.issue and (names := _EXPECTED.findall("\n".join(reading.texts))):
            places = {posixpath.normpath(join(command.folder, name)) for name in names}
            paths |= {path for path in store.paths(tree) for place in places if below(path, place) is not None}
    return paths, texts


def split_changes(store: Store, task: Task, before: str, after: str) -> Split:
    paths, texts = command_files(store, task, before)
    return split(store, before, after, paths, task.code, texts)


def to_grade(store: Store, task: Task, hidden: str, work: str) -> tuple[str, list[str]]:
    """The tree with the work's code and the hidden tests, and the paths whose changes it ignores."""
    parts = split_changes(store, task, hidden, work)
    # An imported task's tests can have any name. split() has already handled Rust's inline tests.
    forced = {
        change.path: change.new
        for change in store.changes(task.base, hidden)
        if parts.roles.get(change.path) == "code" and not change.path.endswith(".rs")
    }
    changed = [change.path for change in store.changes(task.base, work)]
    set_aside = [path for path in changed if path in forced or parts.roles.get(path) in ("test", "runner")]
    return store.edit(parts.judged, forced), set_aside
