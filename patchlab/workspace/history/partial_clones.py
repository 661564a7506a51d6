"""History in a clone that leaves old files on its remote."""

import bisect
import subprocess
from contextlib import suppress

from patchlab.workspace.git import lines
from patchlab.workspace.history.window import Window
from patchlab.workspace.host import Host
from patchlab.workspace.store import Store

_FETCH_SECONDS = 60
# What git passes when it fetches a missing object itself. It adds objects, and changes no ref.
_FETCH = (
    "--no-tags",
    "--no-write-fetch-head",
    "--recurse-submodules=no",
    "--no-auto-gc",
    "--filter=blob:none",
    "--stdin",
)


def promisor_of(host: Host) -> str | None:
    settings = [name for name in host.configuration if name.startswith("remote.") and name.endswith(".promisor")]
    remotes = [name.removeprefix("remote.").removesuffix(".promisor") for name in settings if host.enabled(name, False)]
    return next(iter(remotes), host.configuration.get("extensions.partialclone"))


def at_hand(store: Store, host: Host, window: Window, remote: str | None) -> Window:
    """As much of the window as the host has every object of, after asking `remote` for the others."""
    missing = _missing(store, window)
    for _ in ("trees", "files"):
        if missing and remote and _fetch(host, remote, missing):
            missing = _missing(store, window)
        else:
            break
    if not missing:
        return window
    counts = range(1, len(window.commits) + 1)
    return window.first(bisect.bisect(counts, False, key=lambda count: bool(_missing(store, window.first(count)))))


def _missing(store: Store, window: Window) -> list[str]:
    """A sparse checkout may lack files of the newest commit. They are not needed."""
    graph = window.graph()
    with store.scratch() as scratch:
        (scratch / "shallow").write_bytes(lines(commit for commit, parents in graph.items() if not parents))
        git = store.git.using(GIT_SHALLOW_FILE=str(scratch / "shallow"))
        rows = git.text("rev-list", "--objects", "--quiet", "--missing=print", window.head, f"^{window.head}^{{tree}}")
    return [row[1:] for row in rows.splitlines() if row.startswith("?")]


def _fetch(host: Host, remote: str, objects: list[str]) -> bool:
    git = host.git.using("fetch.negotiationAlgorithm=noop", GIT_TERMINAL_PROMPT="0", SSH_ASKPASS_REQUIRE="never")
    with suppress(subprocess.TimeoutExpired):
        return not git.call(
            "fetch", "--quiet", *_FETCH, "--", remote, stdin=lines(objects), timeout=_FETCH_SECONDS
        ).returncode
    return False
