"""The queue. There is no daemon: each run has a worker process, which waits for its turn and holds a lock.

That keeps each run's keys in the environment that it was queued from, and so off the disk. Workers' locks are tried
only under the queue's. So one that is held has a live holder, and the process id in it is good.
"""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.locks import try_lock
from patchlab.package import start_module
from patchlab.records import runs
from patchlab.records.lab import lab_folder
from patchlab.records.runs import Run

MAX_QUEUED = 100
_GRACE_SECONDS = 5


def _queue_lock(context: Context) -> AbstractContextManager[None]:
    return context.lock(context.state_subfolder("queue") / ".lock", "changing the queue of runs")


def _worker_lock(context: Context, lab_id: str) -> IO[bytes]:
    return (lab_folder(context.state, lab_id) / "worker").open("a+b", buffering=0)


def add(context: Context, run: Run, variables: Mapping[str, str | None]) -> None:
    with _queue_lock(context), _worker_lock(context, run.id) as lock:
        last = max((int(path.name[:-9]) for path in runs.tickets(context).values()), default=0)
        (context.state_subfolder("queue") / f"{last + 1:012}-{run.id}").touch()
        runs.save(context, run)
        try_lock(lock)
        _start_worker(context, run, lock, variables)


def leave(context: Context, lab_id: str) -> None:
    if ticket := runs.tickets(context).get(lab_id):
        ticket.unlink(missing_ok=True)


def restart_dead_workers(context: Context, most: int | None = None) -> None:
    """Start a new worker for each run whose worker died, among the first `most` runs."""
    with _queue_lock(context):
        for lab_id in list(runs.tickets(context))[:most]:
            try:
                with _worker_lock(context, lab_id) as lock:
                    if try_lock(lock):
                        _restart(context, lab_id, lock)
            except FileNotFoundError:
                leave(context, lab_id)
            except (PatchlabError, OSError) as error:
                context.warn("run_lost", f"Run {lab_id} cannot go on. {error}")
                leave(context, lab_id)


def _restart(context: Context, lab_id: str, lock: IO[bytes]) -> None:
    if not (run := runs.find(context, lab_id)) or run.is_over:
        leave(context, lab_id)
        return
    context.info("run_restarted", f"Run {run.id} was cut off while {run.state}, and is being taken up again.")
    run.restarts += 1
    runs.save(context, run)
    _start_worker(context, run, lock, {})


def _start_worker(context: Context, run: Run, lock: IO[bytes], variables: Mapping[str, str | None]) -> None:
    """The worker inherits the lock, so the run never appears to have no worker."""
    lock.truncate(0)
    with runs.log_file(context, run.id).open("ab") as output:
        worker = start_module(
            "patchlab.pipeline.worker",
            run.id,
            context.environment,
            lock,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
        )
    lock.write(b"%d" % worker.pid)
    assert worker.stdin
    with suppress(BrokenPipeError), worker.stdin:
        worker.stdin.write(json.dumps(variables).encode())


def await_turn(context: Context, lab_id: str, limit: int) -> bool:
    """Return True when it is this run's turn, or False if the queue changes first."""
    ids = [*runs.tickets(context)]
    if lab_id not in ids:
        raise PatchlabError("not_queued", "Its ticket was deleted from the queue.", "Queue the task again.")
    ahead = ids[: ids.index(lab_id)]
    while ids[: len(ahead) + 1] == [*ahead, lab_id]:
        if len(ahead) < limit and all(runs.state_of(context, one) != "queued" for one in ahead):
            return True
        restart_dead_workers(context, limit)
        time.sleep(0.1 if len(ahead) <= limit else 1)
        ids = [*runs.tickets(context)]
    return False


@contextmanager
def replacing_worker(context: Context, lab_id: str) -> Iterator[None]:
    """End the run's worker, and keep others from starting. A run is safe to kill at any moment."""
    import psutil

    asked: dict[int, float] = {}
    with _worker_lock(context, lab_id) as lock:
        while True:
            with _queue_lock(context), suppress(psutil.NoSuchProcess, ProcessLookupError):
                if try_lock(lock):
                    lock.truncate(0)
                    break
                worker = int(os.pread(lock.fileno(), 20, 0) or 0)  # Empty while another command holds the lock.
                if worker and worker not in asked:
                    asked[worker] = time.monotonic()
                    psutil.Process(worker).terminate()
                elif worker and time.monotonic() > asked[worker] + _GRACE_SECONDS:
                    os.killpg(worker, signal.SIGKILL)  # The group spares the Podman service, which it may have started.
            time.sleep(0.05)
        yield
