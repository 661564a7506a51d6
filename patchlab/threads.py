"""Doing two things at once."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


@contextmanager
def meanwhile(work: Callable[[], T]) -> Iterator[Future[T]]:
    """Do some work in a thread during the block, and wait for it. Its error is raised unless the block has one."""
    with ThreadPoolExecutor(1) as pool:
        yield (future := pool.submit(work))
    future.result()
