"""Finding each repository's own git hooks, and setting the sandbox's git to run them. The host runs none."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from patchlab.sandbox.payload import STATE, Payload
from patchlab.workspace.host import Host
from patchlab.workspace.paths import below, join
from patchlab.workspace.snapshot import Snapshot
from patchlab.workspace.store import FOLDER, Entry, Store, is_file
from patchlab.workspace.workspace_input import WorkspaceInput

# All that git calls in a repository that nobody pushes to, since the tool may install any of them in .git/hooks.
_EVENTS = """
    pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit applypatch-msg pre-applypatch post-applypatch
    pre-rebase post-rewrite post-checkout post-merge pre-push pre-auto-gc reference-transaction post-index-change
"""
# One manager often calls another, so only the first that a repository has is used.
_MANAGERS = {
    "husky": [".husky"],
    "lefthook": [
        f"{stem}.{kind}"
        for stem in ("lefthook", ".lefthook", ".config/lefthook")
        for kind in ("yml", "yaml", "toml", "json", "jsonc")
    ],
    "simple-git-hooks": [
        *(f"{dot}simple-git-hooks.{kind}" for kind in ("cjs", "js", "mjs", "json") for dot in (".", "")),
        "package.json",
    ],
    "pre-commit": [".pre-commit-config.yaml"],
}
_PACKAGE_BYTES = 2**20


class Hooks(NamedTuple):
    top: str  # Where the repository's root is in the workspace.
    kind: str  # A manager, or `folder` for plain executables.
    path: str  # Their folder or configuration, from `top`.


def add_git_hooks(payload: Payload, store: Store, workspace: WorkspaceInput) -> None:
    if not (found := find_hooks(store, workspace)):
        return
    with store.scratch() as scratch:
        scratch.chmod(0o755)
        (scratch / "bin").mkdir()
        programs = {event: f'#!/bin/sh\nexec sh {STATE}/hooks/run.sh {event} "$@"\n' for event in _EVENTS.split()}
        for name, text in (programs | {"bin/git": _script("hook_git.sh")}).items():
            (scratch / name).write_text(text)
            (scratch / name).chmod(0o755)
        payload.copy(scratch, f"{STATE}/hooks")
    payload.write(f"{STATE}/hooks/run.sh", _script("hooks.sh"))
    payload.write(f"{STATE}/hooks/repositories", "".join(f'repository {shlex.join(one)} "$@"\n' for one in found))
    payload.write(f"{STATE}/git-settings", f"[core]\nhooksPath = {STATE}/hooks\n")


def find_hooks(store: Store, workspace: WorkspaceInput) -> list[Hooks]:
    candidates = [[*_candidates(snapshot)] for snapshot in workspace.snapshots]
    entries = store.lookup(workspace.tree, {join(one.top, one.path) for group in candidates for one in group})
    firsts = (next((one for one in group if _is_there(store, one, entries)), None) for group in candidates)
    return [one for one in firsts if one]


def _candidates(snapshot: Snapshot) -> Iterator[Hooks]:
    named = _named_folder(snapshot.host)
    for mount in snapshot.mounts:
        # Hooks expect the repository's own layout, which a subfolder under another name does not have.
        if mount.prefix and not f"/{mount.at}".endswith(f"/{mount.prefix}"):
            continue
        top = mount.at.removesuffix(mount.prefix).removesuffix("/")
        if named and below(named, mount.prefix) is not None:
            is_husky = named.endswith("/_") or named.rpartition("/")[2] == ".husky"
            yield Hooks(top, "husky", named.removesuffix("/_")) if is_husky else Hooks(top, "folder", named)
        if not mount.prefix:
            yield from (Hooks(top, kind, path) for kind, paths in _MANAGERS.items() for path in paths)


def _named_folder(host: Host) -> str | None:
    """The host's core.hooksPath, if that is inside the repository."""
    # Patchlab's usual settings would answer in the user's place. `git config` runs no hook.
    if not (setting := replace(host.git, settings=()).attempt("config", "--path", "core.hooksPath")):
        return None
    path = os.path.realpath(setting) if setting.startswith("/") else os.path.normpath(host.root / setting)
    return below(path, str(host.root))


def _is_there(store: Store, hooks: Hooks, entries: Mapping[str, Entry]) -> bool:
    if not (entry := entries.get(join(hooks.top, hooks.path))):
        return False
    if hooks.kind in ("husky", "folder"):
        return not is_file(entry)
    if hooks.path != "package.json" or entry.mode == FOLDER:
        return entry.mode != FOLDER
    try:
        package = json.loads(store.read_start(entry.oid, _PACKAGE_BYTES))
    except (ValueError, RecursionError):
        return False
    return isinstance(package, dict) and hooks.kind in package


def _script(name: str) -> str:
    return (Path(__file__).parents[1] / "sandbox" / name).read_text()
