"""Making and removing spare checkouts. They are made in the background, with this module as the program."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec

from patchlab import events
from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.locks import locked_if_free, try_lock
from patchlab.package import start_module
from patchlab.records import checkouts
from patchlab.records.checkouts import PREFIX, Checkout, Spare
from patchlab.records.lab import SandboxRecord
from patchlab.sandbox import spares
from patchlab.sandbox.sandbox import Sandbox, remove_sandbox
from patchlab.sandbox.spec import CacheRequest, SandboxSpec
from patchlab.workspace.host import open_host
from patchlab.workspace.sources import Source
from patchlab.workspace.store import Store
from patchlab.workspace.workspace_input import WorkspaceInput, hosts_tree, snapshot_sources

_LABEL = "patchlab.checkout"
_STARTING_SECONDS = 10


@contextmanager
def refilling_cache(context: Context, request: CacheRequest | None) -> Iterator[None]:
    """Start a process that makes spares, after the block or once the sandbox in it has had time to start."""
    if request is None:
        yield
        return
    timer = threading.Timer(_STARTING_SECONDS, refill_cache, [context, request])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
    refill_cache(context, request)


def refill_cache(context: Context, request: CacheRequest | None) -> None:
    if request is None:
        return
    with checkouts.lock_path(context, request.key).open("ab") as lock:
        if try_lock(lock):
            lock.truncate(0)  # It is the log too.
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": lock}
            start_module(__name__, json.dumps(msgspec.to_builtins(request)), context.environment, lock, **streams)


def drop_failed_checkout(context: Context, sandbox: SandboxRecord | None) -> bool:
    """After a sandbox has failed to start, say whether to try again because a cached checkout may be to blame."""
    if not (sandbox and sandbox.spare and checkouts.load(context, key := checkouts.key_in(sandbox.spare))):
        return False
    context.info("cache_dropped", "Starting again without the cached checkout.")
    checkouts.forget(context, key)
    return True


def size_of(context: Context, checkout: Checkout) -> int:
    return checkout.size * len(checkouts.spares(context, checkout.key))


def fill(context: Context, request: CacheRequest) -> None:
    """Make spares from a fresh snapshot, so that they hold no lab's edits and depend on no lab."""
    key, limit = request.key, context.configuration.checkout_cache.bytes.value

    def lacks_spare() -> bool:
        """One checkout's further spares may take a quarter of the room."""
        ready, size = len(checkouts.spares(context, key)), (known := checkouts.load(context, key)) and known.size
        return ready < checkouts.wanted(context, key) and (ready + 1) * (size or 0) <= (limit / 4 if ready else limit)

    _remove_unneeded(context, key)
    if lacks_spare():
        sources = [Source(open_host(context, root), mount) for root, mount in request.sources]
        with tempfile.TemporaryDirectory(dir=context.state_subfolder("cache"), prefix=f"fill-{key}-") as folder:
            store = Store(context, Path(folder)).create()
            tree = hosts_tree(store, snapshot_sources(store, sources, request.options))
            while lacks_spare():
                spare = Spare(f"{PREFIX}{key}-{time.time_ns():x}", tree)
                try:
                    checkout = Checkout(key, [str(one.path) for one in sources], _write(store, request, spare))
                    checkouts.save(context, checkout, spare if checkout.size <= limit else None)
                finally:
                    _remove_unneeded(context, key)
                _keep_within(context, limit)
    [*remove_unused(context)]


def _write(store: Store, request: CacheRequest, spare: Spare) -> int:
    """Returns its size."""
    for volume in spares.volumes(spare.name):
        store.context.engine.volumes.create(volume, {_LABEL: request.key})
    spec = SandboxSpec(
        name=f"{PREFIX}{request.key}",
        owner="",
        image=request.image,
        user=request.user,
        home=request.home,
        mode="fill",
        command=["true"],
        workspace=WorkspaceInput(spare.tree),
        volumes=spares.mounts(spare.name, f"{request.home}/workspace"),
    )
    sandbox = Sandbox.create(store, spec)
    sandbox.start()
    store.save_trees(spare.tree, checkouts.folder(store.context, spare.name))
    sandbox.wait()
    printed, state = b"".join(sandbox.output()), sandbox.state()
    if not state or state.exit_code:
        raise PatchlabError("fill_failed", "The checkout was not cached.", printed.decode(errors="replace"))
    sandbox.remove()
    return sum(int(line.split()[0]) for line in printed.splitlines()[-2:]) * 1024


def _keep_within(context: Context, limit: float) -> None:
    """The checkouts that were used least recently go."""
    kept = [(checkout.key, size_of(context, checkout)) for _, checkout in checkouts.load_all(context)]
    while sum(size for _, size in kept) > limit:
        remove(context, kept.pop(0)[0])


def remove(context: Context, key: str) -> bool:
    """Forget a checkout and remove its spares, unless some are being made."""
    with locked_if_free(checkouts.lock_path(context, key)) as free:
        if free:
            checkouts.forget(context, key)
            _remove_unneeded(context, key)
    return free


def remove_unused(context: Context) -> Iterator[str]:
    """Remove the spares of sandboxes that are gone, and what killed fills have left, and name the volumes."""
    keys = {labels[_LABEL] for labels in context.engine.volumes.listing().values() if _LABEL in labels}
    keys |= {path.name.split("-")[1] for path in context.state.glob("cache/fill-*")}
    for key in keys:
        with locked_if_free(checkouts.lock_path(context, key)) as free:
            if free:
                yield from _remove_unneeded(context, key)
                for folder in context.state.glob(f"cache/fill-{key}-*"):
                    shutil.rmtree(folder, ignore_errors=True)


def _remove_unneeded(context: Context, key: str) -> list[str]:
    """Podman refuses to remove a volume that a container has."""
    remove_sandbox(context.engine, f"{PREFIX}{key}")
    volumes, removed = context.engine.volumes, list[str]()
    present = [name for name in volumes.listing() if name.startswith(f"{PREFIX}{key}-")]
    names = {name.rpartition("-")[0] for name in present}
    for name in names | {path.name for path in checkouts.folder(context).glob(f"{PREFIX}{key}-*")}:
        if checkouts.is_needed(context, name):
            continue
        gone = [volume for volume in spares.volumes(name) if volumes.remove(volume)]
        removed += [volume for volume in gone if volume in present]
        if len(gone) == len(spares.volumes(name)):
            shutil.rmtree(checkouts.folder(context, name), ignore_errors=True)
    return removed


if __name__ == "__main__":
    os.nice(19)
    process = replace(
        Context.of_process(),
        emit=lambda event: print(event, file=sys.stderr) if isinstance(event, events.Warning) else None,
    )
    fill(process, msgspec.convert(json.loads(sys.argv[1]), CacheRequest))
