"""Writing patches, and applying patch files."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.workspace.git import Git, split
from patchlab.workspace.host import find_host
from patchlab.workspace.paths import join
from patchlab.workspace.store import Change, Store

# Git would apply every repository's part to one. It stops at a hunk with no file, and quotes the line.
MULTI_REPOSITORY = b"@@ -0,0 +0,0 @@ This patch spans several repositories. Use `patchlab apply FOLDER FILE`.\n"

_HEADER = re.compile(rb"# === Patch for (.*) ===\r?\n")
_FAULTS = {
    rb"\A(\xff\xfe|\xfe\xff)": "is in UTF-16",
    rb"(?m)^\x1b\[[0-9;]*m(diff|---) ": "has colour codes",
    rb"(?m)^\+\+\+ .*\r\n@@": "has had its line endings changed to CRLF",
    rb"(?m)^diff --git (\S+) \1$": "has no a/ and b/ before its paths",
}


def header(root: str) -> bytes:
    return os.fsencode(f"# === Patch for {root} ===\n")


def write_patch(store: Store, old: str, new: str, file: IO[bytes], within: str = "") -> None:
    """`within` is the folder that the trees lie in, for a submodule in its parent's patch."""
    prefixes = [f"--src-prefix={join('a', within)}/", f"--dst-prefix={join('b', within)}/"]
    # "rename from" lines take no prefix.
    renames = [] if within else ["--find-renames"]
    with store.git.stream("diff-tree", "-r", "--patch", "--binary", *renames, *prefixes, old, new) as patch:
        shutil.copyfileobj(patch, file)


def find_renames(store: Store, changes: Sequence[Change]) -> dict[str, str]:
    """The old path of each added file that git takes for a deleted one, as `git diff` does."""
    deleted = {change.path: change.old for change in changes if not change.new}
    added = {change.path: change.new for change in changes if not change.old}
    if not (deleted and added):
        return {}
    trees = (store.edit(store.empty_tree, side) for side in (deleted, added))
    rows = store.git.fields("diff-tree", "-r", "-z", "--find-renames", "--diff-filter=R", "--name-status", *trees)
    return dict(zip(rows[2::3], rows[1::3], strict=True))


def line_counts(store: Store, old: str, new: str) -> dict[str, tuple[int, int] | None]:
    """Lines added and removed in each changed file; None for a binary one. A rename's are counted at its new path."""
    counts = dict[str, tuple[int, int] | None]()
    fields = iter(store.git.fields("diff-tree", "-r", "-z", "--find-renames", "--numstat", old, new))
    for added, removed, name in (row.split("\t", 2) for row in fields):
        if not name:
            counts[next(fields)] = None if added == "-" else (0, 0)
        counts[name or next(fields)] = None if added == "-" else (int(added), int(removed))
    return counts


def apply_patch_file(
    context: Context, target: Path, patch: Path, scratch: IO[bytes], *, dry_run: bool
) -> tuple[Path, list[str]]:
    """Apply all of a patch or none of it. Returns the folder that its paths start from, and the paths."""
    host = find_host(context, target)
    # From a subfolder, git apply would skip the files outside it and report success.
    git = host.git if host else Git.as_user(context, target.resolve())
    git = git.using("apply.ignoreWhitespace=no")
    _copy_section(patch, git.folder, scratch)
    if not scratch.tell():
        return git.folder, []
    scratch.seek(0)
    flags = ["--check"] if dry_run else ["--apply"]
    done = git.call("apply", "--whitespace=nowarn", "--numstat", "-z", *flags, stdin=scratch)
    if done.returncode:
        raise PatchlabError(
            "patch_does_not_apply",
            f"{patch} does not apply to {git.folder}, so nothing was changed.",
            format_hint(scratch) or "If it came from a lab, `patchlab apply LAB` merges instead.",
            details=os.fsdecode(done.stderr[-4000:]).strip(),
        )
    return git.folder, [row.split("\t", 2)[2] for row in split(done.stdout)]


def patched_tree(store: Store, tree: str, root: Path, patch: Path) -> str:
    """A repository's stored tree with a patch file applied."""
    with store.scratch() as scratch, (scratch / "patch").open("w+b") as section:
        _copy_section(patch, root, section)
        if not section.tell():
            return tree
        section.seek(0)
        git = store.git.using(GIT_INDEX_FILE=str(scratch / "index"))
        git.run("read-tree", tree)
        done = git.call("apply", "--cached", "--whitespace=nowarn", stdin=section)
        if done.returncode:
            reason = " ".join(os.fsdecode(done.stderr[-500:]).replace(' (allow with "--allow-empty")', "").split())
            hint = format_hint(section) or "Check out the commit that the patch was made for, or make the patch again."
            section.seek(0)
            if not git.call("apply", "--cached", "--reverse", "--check", stdin=section).returncode:
                hint = "Your files have this patch already. `patchlab verify . --base HEAD` judges uncommitted work."
            raise PatchlabError("patch_does_not_apply", f"{patch.name} does not apply to {root.name}: {reason}.", hint)
        return git.text("write-tree")


def format_hint(patch: IO[bytes]) -> str | None:
    """What the way a patch was saved has done to it, if anything."""
    patch.seek(0)
    start = patch.read(2**16)
    patch.seek(-1, os.SEEK_END)
    faults = [fault for sign, fault in _FAULTS.items() if re.search(sign, start)]
    faults += [] if patch.read(1) == b"\n" else ["lacks its last line ending"]
    return f"The file {faults[0]}. `git diff --binary --output=FILE` writes one that git can read." if faults else None


def _copy_section(patch: Path, root: Path, destination: IO[bytes]) -> None:
    """Of a patch for several repositories, only the part for this one."""
    roots: list[str] = []
    with patch.open("rb") as file:
        for line in file:
            if match := _HEADER.fullmatch(line):
                roots.append(os.fsdecode(match[1]))
            elif line != MULTI_REPOSITORY and (not roots or roots[-1] == str(root)):
                destination.write(line)
    if roots and str(root) not in roots:
        raise PatchlabError(
            "patch_does_not_apply",
            f"{patch} holds patches for {', '.join(roots)}, and none for {root}.",
            "Write one repository's patch with `patchlab patch LAB --repository PATH`.",
        )
