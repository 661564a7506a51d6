"""The queue. There is no daemon: each run has a worker process, which waits for its turn and holds a lock.

That keeps each run's keys in the environment that it was queued from, and so off the disk. Workers' locks are tried
only under the queue's. So one that is held has a live holder, and the process id in it is good.
"""

import json
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import IO

from patchlab.errors import PatchlabError
from patchlab.records import runs
from patchlab.records.catalogue import lab_folder
from patchlab.records.folders import state_subfolder
from patchlab.records.locks import locked, try_lock
from patchlab.records.runs import Run

log = logging.getLogger(__name__)

MOST_QUEUED = 100
_GRACE_SECONDS = 5


def _queue_lock() -> AbstractContextManager[None]:
    return locked(state_subfolder("queue") / ".lock", holder="changing the queue of runs")


def _worker_lock(lab_id: str) -> IO[bytes]:
    return (lab_folder(lab_id) / "worker").open("a+b", buffering=0)


def add(run: Run, variables: Mapping[str, str | None]) -> None:
    with _queue_lock(), _worker_lock(run.id) as lock:
        last = max((int(path.name[:-9]) for path in runs.tickets().values()), default=0)
        (state_subfolder("queue") / f"{last + 1:012}-{run.id}").touch()
        run.save()
        try_lock(lock)
        _start_worker(run, lock, variables)


def leave(lab_id: str) -> None:
    if ticket := runs.tickets().get(lab_id):
        ticket.unlink(missing_ok=True)


def tend(most: int | None = None) -> None:
    """Give a new worker to each run, or each of the first few, that has lost its own."""
    with _queue_lock():
        for lab_id in list(runs.tickets())[:most]:
            try:
                with _worker_lock(lab_id) as lock:
                    if try_lock(lock):
                        _revive(lab_id, lock)
            except FileNotFoundError:
                leave(lab_id)
            except PatchlabError as error:
                log.warning("Run %s cannot go on. %s", lab_id, error.message)
                leave(lab_id)
            except OSError as error:
                log.warning("Run %s cannot go on. %s", lab_id, error)
                leave(lab_id)


def _revive(lab_id: str, lock: IO[bytes]) -> None:
    if not (run := runs.find(lab_id)) or run.is_over:
        leave(lab_id)
        return
    log.info("Run %s was cut off while %s, and is being taken up again.", run.id, run.state)
    run.restarts += 1
    run.save()
    _start_worker(run, lock, {})


def _start_worker(run: Run, lock: IO[bytes], variables: Mapping[str, str | None]) -> None:
    """It inherits the lock, so there is no moment at which the run seems to have none."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    lock.truncate(0)
    with run.log.open("ab") as output:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "patchlab.pipeline.worker", run.id],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[lock.fileno()],
            cwd="/",
            env=environment,
            start_new_session=True,
        )
    lock.write(b"%d" % worker.pid)
    assert worker.stdin
    with suppress(BrokenPipeError), worker.stdin:
        worker.stdin.write(json.dumps(variables).encode())


def await_turn(lab_id: str, limit: int) -> bool:
    """Wait until it is this run's turn, and say so, or until the queue has changed."""
    ids = [*runs.tickets()]
    if lab_id not in ids:
        raise PatchlabError("not_queued", "Its ticket was deleted from the queue.", "Queue the task again.")
    ahead = ids[: ids.index(lab_id)]
    while ids[: len(ahead) + 1] == [*ahead, lab_id]:
        if len(ahead) < limit and "queued" not in map(runs.state_of, ahead):
            return True
        tend(limit)
        time.sleep(0.1 if len(ahead) <= limit else 1)
        ids = [*runs.tickets()]
    return False


@contextmanager
def in_place_of_worker(lab_id: str) -> Iterator[None]:
    """End the run's worker, and keep others from starting. A run is safe to kill at any moment."""
    asked: dict[int, float] = {}
    with _worker_lock(lab_id) as lock:
        while True:
            with _queue_lock(), suppress(ProcessLookupError):
                if try_lock(lock):
                    lock.truncate(0)
                    break
                worker = int(os.pread(lock.fileno(), 20, 0) or 0)  # None is named while another command is here.
                if worker and worker not in asked:
                    asked[worker] = time.monotonic()
                    os.kill(worker, signal.SIGTERM)
                elif worker and time.monotonic() > asked[worker] + _GRACE_SECONDS:
                    os.killpg(worker, signal.SIGKILL)
            time.sleep(0.05)
        yield
