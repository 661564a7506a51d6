"""A pool on a Dask cluster. Workers share no filesystem with the client."""

import asyncio
import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from distributed import Client, Worker, WorkerPlugin, get_worker

from patchlab import __version__
from patchlab.bench.environments import TaskEnvironments
from patchlab.bench.pool import Pool
from patchlab.cancellation import Cancelled
from patchlab.context import Context
from patchlab.errors import PatchlabError

_CONNECT_SECONDS = 15


class _WorkerPlugin(WorkerPlugin):
    """The scheduler hands this to each worker, also to one that joins later."""

    def __init__(self, name: str, packs: dict[str, bytes]) -> None:
        self.name, self._packs, self._version = name, packs, __version__

    async def setup(self, worker: Worker) -> None:
        self._folder = Path(worker.local_directory, str(self.name))
        try:
            await asyncio.to_thread(self._unpack)
        except PatchlabError as error:  # It would not survive pickling.
            raise RuntimeError(f"{worker.address}: {error.message} {error.hint}") from None

    def _unpack(self) -> None:
        if self._version != __version__:
            message = f"It has Patchlab {__version__}, and the client has {self._version}."
            raise PatchlabError("cluster", message, "Install the same on all.")
        (self._folder / "pack").mkdir(mode=0o700, parents=True, exist_ok=True)
        while self._packs:
            name, content = self._packs.popitem()
            (self._folder / "pack" / name).write_bytes(content)
        self.environments, self.running = TaskEnvironments(Context.of_process(), self._folder), set[object]()

    async def teardown(self, worker: Worker) -> None:
        if hasattr(self, "environments"):
            with self.environments.context as context:
                await asyncio.to_thread(context.cancellation.cancel)
                while self.running:
                    await asyncio.sleep(0.2)
        shutil.rmtree(self._folder, ignore_errors=True)


def _perform(name: str, work: Callable[[TaskEnvironments, Any], Any], item: Any) -> Any:
    plugin = get_worker().plugins[name]
    assert isinstance(plugin, _WorkerPlugin)
    plugin.running.add(token := object())
    try:
        return work(plugin.environments, item)
    except Cancelled:
        raise RuntimeError("The worker is leaving.") from None
    finally:
        plugin.running.discard(token)


@contextmanager
def cluster_pool(context: Context, address: str, name: str, objects: Path, jobs: int | None) -> Iterator[Pool]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # Dask gives it a handler that prints.
    certificates = " With tls://, this machine needs ~/.config/dask/tls.yaml too." * address.startswith("tls://")
    hint = f"Check the address, and that `dask scheduler` runs.{certificates}"
    with _as_cluster_error(f"No Dask scheduler answers at {address}", hint):
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        if url.scheme != "tls" and url.hostname not in ("localhost", "127.0.0.1", "::1"):
            context.warn(
                "cluster_unencrypted",
                "Without tls://, whoever can reach the scheduler can read the tasks and run code on the workers.",
            )
        client: Any = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]

    def capacity() -> int:
        with _as_cluster_error("The cluster has gone", "The same command goes on with the run."):
            threads = sum(client.nthreads().values())
        if not threads:
            context.info("waiting_for_worker", f"Waiting for a worker to join {address}.")
        return jobs or max(threads, 1)

    try:
        packs = {path.name: path.read_bytes() for path in objects.glob("pack/pack-*")}
        with _as_cluster_error("A worker cannot take part", "Each needs Patchlab, git and Podman."):
            client.register_plugin(_WorkerPlugin(name, packs), name=name)
        del packs
        executor = client.get_executor(pure=False)
        yield Pool(context.cancellation, lambda work, item: executor.submit(_perform, name, work, item), capacity)
    finally:
        with suppress(Exception):
            client.unregister_worker_plugin(name)
        client.close()


@contextmanager
def _as_cluster_error(problem: str, hint: str) -> Iterator[None]:
    """Dask passes on whatever a socket or a worker has raised."""
    try:
        yield
    except Exception as error:
        raise PatchlabError("cluster", f"{problem}: {str(error).rstrip('.') or type(error).__name__}.", hint) from error
