"""Doing many pieces of work side by side, with only a few of them in memory."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from patchlab.bench.workshop import Workshop, clear_up
from patchlab.engine import capacity

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# Told how many are done, of how many, and of the latest its name, whether it went well, and a line about it.
Progress = Callable[[int, int, str, bool, str], None]

_MOST_BY_DEFAULT = 4


@dataclass(frozen=True)
class Pool:
    submit: Callable[[Callable[[Workshop, Any], Any], Any], Future[Any]]
    width: Callable[[], int]

    def each(
        self, work: Callable[[Workshop, Item], Answer], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Future[Answer]]]:
        """The items as they are done. The next is taken only when there is room for it."""
        waiting, pending = iter(items), dict[Future[Answer], Item]()
        while True:
            width = self.width()
            while len(pending) < width and (item := next(waiting, None)) is not None:
                pending[self.submit(work, item)] = item
            if not pending:
                return
            for future in wait(pending, timeout=5, return_when=FIRST_COMPLETED).done:
                yield pending.pop(future), future


@contextmanager
def local_pool(objects: Path, jobs: int | None) -> Iterator[Pool]:
    clear_up()
    workshop, width = Workshop(objects), jobs or min(capacity.machine().cpus, _MOST_BY_DEFAULT)
    with ThreadPoolExecutor(width) as threads:
        try:
            yield Pool(lambda work, item: threads.submit(work, workshop, item), lambda: width)
        except BaseException:
            logging.disable()  # The work in hand would complain of its containers' going.
            while workshop.abort():
                time.sleep(0.2)
            logging.disable(logging.NOTSET)
            raise
