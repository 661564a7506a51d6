"""One call of a tool. It works in a thread, while the server reports its progress and may cancel it."""

import threading
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from patchlab import events
from patchlab.api.delegation import DelegatedClient
from patchlab.api.jobs import Job

T = TypeVar("T")

_MOST_KEPT = 20


class Call:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.client = DelegatedClient(folders, self._note)
        self.progress: deque[str] = deque(maxlen=_MOST_KEPT)  # What has not been reported yet.
        self.warnings: deque[str] = deque(maxlen=_MOST_KEPT)
        self._lock = threading.Lock()
        self._job: Job[Any] | None = None
        self._is_cancelled = False

    def finish(self, job: Job[T]) -> T:
        with self._lock:
            self._job = job
            if self._is_cancelled:
                job.cancel()
        return job.result()

    def cancel(self) -> None:
        with self._lock:
            self._is_cancelled = True
            if self._job and not self._job.done():
                self._job.cancel()

    def _note(self, event: events.Event) -> None:
        if isinstance(event, events.Warning):
            self.warnings.append(event.message)
        if not isinstance(event, events.Output | events.BuildOutput):
            self.progress.append(str(event))
