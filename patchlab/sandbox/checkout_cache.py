"""Filling and clearing the cached checkouts. Filling runs in the background, with this module as the program."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec
from msgspec import structs

from patchlab import events
from patchlab.context import Context
from patchlab.engine.container_request import VolumeMount
from patchlab.errors import PatchlabError
from patchlab.locks import locked_if_free, try_lock
from patchlab.package import start_module
from patchlab.records import checkouts
from patchlab.records.checkouts import Checkout
from patchlab.records.lab import SandboxRecord
from patchlab.sandbox import overlay
from patchlab.sandbox.overlay import Delta
from patchlab.sandbox.sandbox import Sandbox, remove_sandbox
from patchlab.sandbox.spec import CacheRequest, SandboxSpec
from patchlab.workspace.host import open_host
from patchlab.workspace.sources import Source
from patchlab.workspace.store import Store
from patchlab.workspace.workspace_input import WorkspaceInput, hosts_tree, snapshot_sources

_LABEL = "patchlab.checkout"


@contextmanager
def warm_cache_on_exit(context: Context, request: CacheRequest | None) -> Iterator[None]:
    """After the block, when the machine is free again, start a process that fills the cache."""
    yield
    if request is None:
        return
    with checkouts.lock_path(context, request.key).open("ab") as lock:
        if try_lock(lock):
            lock.truncate(0)  # It is the log too.
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": lock}
            start_module(__name__, json.dumps(msgspec.to_builtins(request)), context.environment, lock, **streams)


def drop_failed_checkout(context: Context, sandbox: SandboxRecord | None) -> bool:
    """After a sandbox has failed to start, say whether to try again because a cached checkout may be to blame."""
    suspects = [one for _, one in checkouts.load_all(context) if sandbox and one.name and one.name == sandbox.checkout]
    for checkout in suspects:
        context.info("cache_dropped", "Starting again without the cached checkout.")
        checkouts.forget(context, checkout.key)
    return bool(suspects)


def fill(context: Context, request: CacheRequest) -> None:
    """Cache a checkout from a fresh snapshot, so that it holds no lab's edits and depends on no lab."""
    key, limit = request.key, context.configuration.checkout_cache.bytes.value
    _remove_unrecorded(context, key)
    sources = [Source(open_host(context, root), mount) for root, mount in request.sources]
    with tempfile.TemporaryDirectory(dir=context.state_subfolder("cache"), prefix=f"fill-{key}-") as folder:
        store = Store(context, Path(folder)).create()
        tree = hosts_tree(store, snapshot_sources(store, sources, request.options))
        name = f"patchlab-checkout-{key}-{os.urandom(3).hex()}"
        checkout = Checkout(key, name, tree, [str(source.path) for source in sources])
        spec = SandboxSpec(
            name=f"patchlab-checkout-{key}",
            owner="",
            image=request.image,
            user=request.user,
            home=request.home,
            command=["true"],
            workspace=WorkspaceInput(tree, rules=["*"]),  # Nothing is to come back.
        )
        try:
            size = _write_volumes(store, spec, name, key)
            store.save_trees(tree, checkouts.trees_folder(context, checkout))
            usable = size <= limit and _works(store, replace(spec, delta=Delta(checkout, [tree], [])))
            checkouts.save(context, structs.replace(checkout, size=size * usable, name=name if usable else None))
        finally:
            _remove_unrecorded(context, key)
    kept = [checkout for _, checkout in checkouts.load_all(context)]
    while sum(one.size for one in kept) > limit:
        remove(context, kept.pop(0).key)


def _write_volumes(store: Store, spec: SandboxSpec, name: str, key: str) -> int:
    """Returns the volumes' size."""
    files, objects = overlay.shared_volumes(name)
    for volume in (files, objects):
        store.context.engine.volumes.create(volume, {_LABEL: key})
    volumes = [VolumeMount(files, f"{spec.home}/workspace"), VolumeMount(objects, overlay.CACHE)]
    sandbox = Sandbox.create(store, replace(spec, mode="fill", volumes=volumes))
    sandbox.start()
    sandbox.wait()
    printed, state = b"".join(sandbox.output()), sandbox.state()
    if not state or state.exit_code:
        raise PatchlabError("fill_failed", "The checkout was not cached.", printed.decode(errors="replace"))
    sandbox.remove()
    return sum(int(line.split()[0]) for line in printed.splitlines()[-2:]) * 1024


def _works(store: Store, spec: SandboxSpec) -> bool:
    """Overlays cannot be mounted everywhere, so try a whole session on it."""
    try:
        sandbox = Sandbox.create(store, spec)
        sandbox.start()
        sandbox.wait()
        result = sandbox.collect()
    except PatchlabError as error:
        store.context.warn("cache_unusable", error.message)
        return False
    return bool(result and result.clean_exit and result.tree == spec.workspace.tree)


def remove(context: Context, key: str) -> bool:
    """Forget a checkout, unless it is being filled. Its volumes go as soon as no sandbox has them."""
    with locked_if_free(checkouts.lock_path(context, key)) as free:
        if free:
            checkouts.forget(context, key)
            _remove_unrecorded(context, key)
    return free


def remove_unused(context: Context) -> Iterator[str]:
    """Remove what replaced checkouts and killed fills have left, and name it."""
    keys = {labels[_LABEL] for labels in context.engine.volumes.listing().values() if _LABEL in labels}
    keys |= {path.name.split("-")[1] for path in context.state.glob("cache/fill-*")}
    for key in keys:
        with locked_if_free(checkouts.lock_path(context, key)) as free:
            if free:
                yield from _remove_unrecorded(context, key)
                for folder in context.state.glob(f"cache/fill-{key}-*"):
                    shutil.rmtree(folder, ignore_errors=True)


def _remove_unrecorded(context: Context, key: str) -> list[str]:
    remove_sandbox(context.engine, f"patchlab-checkout-{key}")
    recorded = checkouts.load(context, key)
    current = recorded.name if recorded else None
    for folder in context.state.glob(f"cache/checkouts/patchlab-checkout-{key}-*"):
        if folder.name != current:
            shutil.rmtree(folder, ignore_errors=True)
    found = [name for name in context.engine.volumes.listing() if name.startswith(f"patchlab-checkout-{key}-")]
    in_use = overlay.shared_volumes(str(current))
    return [name for name in found if name not in in_use and context.engine.volumes.remove(name)]


if __name__ == "__main__":
    os.nice(19)
    process = replace(
        Context.of_process(),
        emit=lambda event: print(event, file=sys.stderr) if isinstance(event, events.Warning) else None,
    )
    fill(process, msgspec.convert(json.loads(sys.argv[1]), CacheRequest))
