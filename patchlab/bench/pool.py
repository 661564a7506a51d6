"""Running jobs in parallel, with only a few in memory at once."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from patchlab.bench.environments import TaskEnvironments
from patchlab.cancellation import Cancellation
from patchlab.context import Context

Item = TypeVar("Item")
Answer = TypeVar("Answer")


_MAX_BY_DEFAULT = 4


@dataclass(frozen=True)
class Pool:
    cancellation: Cancellation
    submit: Callable[[Callable[[TaskEnvironments, Any], Any], Any], Future[Any]]
    capacity: Callable[[], int]

    def each(
        self, work: Callable[[TaskEnvironments, Item], Answer], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Future[Answer]]]:
        """Yield each item when it finishes. Items are read only as workers become free."""
        waiting, pending = iter(items), dict[Future[Answer], Item]()
        capacity, measured = self.capacity(), time.monotonic()
        while True:
            if time.monotonic() > measured + 5:  # A cluster may have gained or lost workers.
                capacity, measured = self.capacity(), time.monotonic()
            while len(pending) < capacity and (item := next(waiting, None)) is not None:
                pending[self.submit(work, item)] = item
            if not pending:
                return
            done = wait(pending, timeout=0.5, return_when=FIRST_COMPLETED).done
            self.cancellation.check()
            for future in done:
                yield pending.pop(future), future


@contextmanager
def local_pool(context: Context, objects: Path, jobs: int | None) -> Iterator[Pool]:
    capacity = jobs or min(context.engine.machine.cpus, _MAX_BY_DEFAULT)
    with replace(context, cancellation=Cancellation()) as own, ThreadPoolExecutor(capacity) as threads:
        environments = TaskEnvironments(own, objects)
        try:
            yield Pool(
                context.cancellation, lambda work, item: threads.submit(work, environments, item), lambda: capacity
            )
        finally:
            own.cancellation.cancel()  # Ends any work that is still under way.
