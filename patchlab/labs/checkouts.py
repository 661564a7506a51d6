"""Filling and clearing the cached checkouts. Filling runs in the background: `python -m patchlab.labs.checkouts`."""

import json
import logging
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
from msgspec import Struct, structs

from patchlab.engine import containers, volumes
from patchlab.errors import PatchlabError
from patchlab.labs.refresh import hosts_tree, snapshots_of
from patchlab.records import checkouts
from patchlab.records.checkouts import Checkout
from patchlab.records.folders import state_folder, state_subfolder
from patchlab.records.lab import Lab, Mount, Options, Sandbox
from patchlab.records.locks import locked_if_free, try_lock
from patchlab.sandbox import overlay
from patchlab.sandbox.lifecycle import entry_command, remove_container
from patchlab.sandbox.payload import sending
from patchlab.sandbox.result import Collector
from patchlab.settings.configuration import ReturnLimits, load_configuration
from patchlab.workspace.host import open_host
from patchlab.workspace.sources import Source
from patchlab.workspace.store import Store

log = logging.getLogger(__name__)

_LABEL = "patchlab.checkout"


class Job(Struct, frozen=True):
    key: str
    sources: list[tuple[str, Mount]]
    options: Options
    image: str
    user: str
    home: str


@contextmanager
def filling_afterwards(job: Job | None) -> Iterator[None]:
    """Once the session needs the machine no more, hand the job and its lock to a process that outlives this one."""
    yield
    if job is None:
        return
    with checkouts.lock_path(job.key).open("ab") as lock:
        if try_lock(lock):
            lock.truncate(0)  # It is the log too.
            subprocess.Popen(
                [sys.executable, "-P", "-m", "patchlab.labs.checkouts", json.dumps(msgspec.to_builtins(job))],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=lock,
                pass_fds=[lock.fileno()],
                cwd="/",
                env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                start_new_session=True,
            )


def forget_failed(lab: Lab) -> bool:
    """After a sandbox has failed to start, say whether to try again because a cached checkout may be to blame."""
    blamed = [one for _, one in checkouts.load_all() if lab.sandbox and one.name and one.name == lab.sandbox.checkout]
    for checkout in blamed:
        log.info("Starting again without the cached checkout.")
        checkouts.forget(checkout.key)
    return bool(blamed)


def fill(job: Job) -> None:
    """It takes a snapshot of its own, so no lab's edits can reach the cache, and no lab needs to outlast it."""
    _remove_unrecorded(job.key)
    sources = [Source(open_host(root), mount) for root, mount in job.sources]
    with tempfile.TemporaryDirectory(dir=state_subfolder("cache"), prefix=f"fill-{job.key}-") as folder:
        store = Store(Path(folder))
        store.create()
        tree = hosts_tree(store, [snapshot for snapshot, _ in snapshots_of(store, sources, job.options)])
        name = f"patchlab-checkout-{job.key}-{os.urandom(3).hex()}"
        checkout = Checkout(job.key, name, tree, [str(source.path) for source in sources])
        sandbox = Sandbox(
            container=f"patchlab-checkout-{job.key}",
            image=job.image,
            home=job.home,
            state="attached",
            launched=False,
            terminal=False,
            baseline=tree,
            fetched=tree,
            recorded=tree,
            rules=store.write_blob(b"# Nothing is to come back.\n*\n"),
        )
        request = containers.Request(sandbox.container, "", job.image, entry_command(["true"]), job.user)
        try:
            size = _write_volumes(store, sandbox, request, name, job.key)
            store.save_trees(tree, checkout.trees)
            limit = load_configuration().checkout_cache.bytes.value
            usable = size <= limit and _works(store, structs.replace(sandbox, checkout=name), request, checkout)
            checkouts.save(structs.replace(checkout, size=size) if usable else structs.replace(checkout, name=None))
        finally:
            _remove_unrecorded(job.key)
    kept = [checkout for _, checkout in checkouts.load_all()]
    while sum(one.size for one in kept) > limit:
        remove(kept.pop(0).key)


def _write_volumes(store: Store, sandbox: Sandbox, request: containers.Request, name: str, key: str) -> int:
    """Returns their size."""
    names = overlay.shared_volumes(name)
    for volume in names:
        volumes.create(volume, {_LABEL: key})
    places = zip(names, (sandbox.workspace, overlay.CACHE), strict=True)
    containers.create(replace(request, volumes=[containers.Volume(*place) for place in places]))
    with sending(store, sandbox) as payload:
        payload.add_baseline()
        payload.instruct("fill", ReturnLimits(), known=sandbox.baseline)
    containers.start(request.name)
    containers.wait(request.name)
    printed, state = b"".join(containers.output(request.name)), containers.state(request.name)
    if not state or state.exit_code:
        raise PatchlabError("fill_failed", "The checkout was not cached.", printed.decode(errors="replace"))
    containers.remove(request.name)
    return sum(int(line.split()[0]) for line in printed.splitlines()[-2:]) * 1024


def _works(store: Store, sandbox: Sandbox, request: containers.Request, checkout: Checkout) -> bool:
    """Overlays cannot be mounted everywhere, so try a whole session on it."""
    try:
        containers.create(replace(request, volumes=overlay.mounts(sandbox, "")))
        with sending(store, sandbox) as payload:
            payload.add_baseline(delta=overlay.Delta(checkout, [checkout.tree], []))
            payload.instruct("launch", ReturnLimits(), known=sandbox.baseline)
        containers.start(request.name)
        containers.wait(request.name)
        result = Collector(store, sandbox, "", ReturnLimits(), sandbox.baseline, None).from_stopped(afresh=False)
    except PatchlabError as error:
        log.warning("%s", error.message)
        return False
    return bool(result and result.orderly and result.tree == checkout.tree)


def remove(key: str) -> bool:
    """Forget a checkout, unless it is being filled. Its volumes go as soon as no sandbox has them."""
    with locked_if_free(checkouts.lock_path(key)) as free:
        if free:
            checkouts.forget(key)
            _remove_unrecorded(key)
    return free


def sweep() -> Iterator[str]:
    """Remove what replaced checkouts and killed fills have left, and name it."""
    keys = {labels[_LABEL] for labels in volumes.listing().values() if _LABEL in labels}
    keys |= {path.name.split("-")[1] for path in state_folder().glob("cache/fill-*")}
    for key in keys:
        with locked_if_free(checkouts.lock_path(key)) as free:
            if free:
                yield from _remove_unrecorded(key)
                for folder in state_folder().glob(f"cache/fill-{key}-*"):
                    shutil.rmtree(folder, ignore_errors=True)


def _remove_unrecorded(key: str) -> list[str]:
    remove_container(f"patchlab-checkout-{key}")
    recorded = checkouts.load(key)
    current = recorded.name if recorded else None
    for folder in state_folder().glob(f"cache/checkouts/patchlab-checkout-{key}-*"):
        if folder.name != current:
            shutil.rmtree(folder, ignore_errors=True)
    found = [name for name in volumes.listing() if name.startswith(f"patchlab-checkout-{key}-")]
    return [name for name in found if name not in overlay.shared_volumes(str(current)) and volumes.remove(name)]


if __name__ == "__main__":
    os.nice(19)
    fill(msgspec.convert(json.loads(sys.argv[1]), Job))
