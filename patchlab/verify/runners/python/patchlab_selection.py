"""Finds the tests that never call what a patch changes, and knows which tests the host wants left out of a run."""

from __future__ import annotations

import functools
import gc
import json
import os
import sys
from contextlib import suppress
from typing import Any

SHARED = ""  # In place of a test's name: a set-up that many tests may use.

_TOOL = 4  # Of the ids that sys.monitoring has not assigned.
# What another process runs cannot be seen, so a test that starts one or talks to one may be affected.
_OUTWARD = {"subprocess.py:Popen.__init__", "process.py:BaseProcess.start", "socket.py:socket.__init__"}
_RUNNERS_OWN = ("/_pytest/", "/pytest/", "/pluggy/", "/iniconfig/", "/pygments/", "/packaging/", "/_distutils_hack/")


class _Selection:
    def __init__(self, file: str) -> None:
        request: dict[str, list[str]] = {}
        with suppress(FileNotFoundError), open(file, "rb") as stream:
            request = json.load(stream)
        self.leave_out, self._changed = (set(request.get(name, ())) for name in ("leave_out", "watch"))
        self.running: str | None = None
        self._seen: dict[str, bool] = {}  # Whether each test is affected.
        self._callers: set[Any] = set()  # The code on the way to a changed function.
        self._disabled = False
        # A script may have imported the project before the runner, and what it called then is unknown.
        files = {name.partition(":")[0] for name in self._changed}
        self._all_affected = bool(files) and any(_is_project_file(one, files) for one in [*sys.modules.values()])
        self._faults = 0
        self._monitoring: Any = getattr(sys, "monitoring", None) if self._changed else None
        if self._monitoring and self._monitoring.get_tool(_TOOL):
            self._monitoring = None
        if self._monitoring:
            from resource import RUSAGE_CHILDREN, getrusage

            self._faults_of_children: Any = lambda: getrusage(RUSAGE_CHILDREN).ru_minflt
            self._monitoring.use_tool_id(_TOOL, "patchlab")
            events = self._monitoring.events
            for event in (events.PY_START, events.PY_RESUME):  # An earlier test may have started a generator.
                self._monitoring.register_callback(_TOOL, event, self._note_call)
            self._monitoring.set_events(_TOOL, events.PY_START | events.PY_RESUME)

    def switch(self, running: str | None) -> str | None:
        """Say which test runs now, or None for the runner's own work. Returns the one that ran."""
        previous = self.running
        if self._monitoring:
            faults = self._faults_of_children()
            if faults != self._faults and previous is not None:  # As after os.system, which is no Python function.
                self._affect()
            if running:
                self._seen[running] = self._seen.get(running, False) or _has_children()
            if self._disabled:
                self._monitoring.restart_events()
            self._faults, self._disabled = faults, False
        self.running = running
        return previous

    def write(self, folder: str, left_out: list[str], *, selectable: bool = True) -> None:
        self.switch(None)
        lists = {"left-out": left_out} if left_out else {}
        if self._monitoring:
            known = selectable and not self._all_affected and self._monitoring.get_events(_TOOL)
            known = known and not _any_cached(self._callers)
            lists["unaffected"] = [name for name, affected in self._seen.items() if known and not affected]
        for name, tests in lists.items():
            with open(f"{folder}/{name}", "w") as stream:
                json.dump(tests, stream)

    def _note_call(self, code: Any, _offset: int) -> Any:
        """Each function is reported once, until a test has called a watched one. So the tests keep their speed."""
        file = code.co_filename.rpartition("/")[2]
        name = f"{file}:{code.co_qualname.partition('.<locals>')[0]}"
        changed = name in self._changed or (self.running and f"{file}:*" in self._changed)
        frame: Any = sys._getframe(1) if name in self._changed else None
        while frame:
            self._callers.add(frame.f_code)
            frame = frame.f_back
        if changed or name in _OUTWARD:
            if changed or self.running is not None:
                self._affect()
            self._disabled = True
        elif f"{file}:*" in self._changed:
            self._disabled = True
        return self._monitoring.DISABLE

    def _affect(self) -> None:
        if self.running:
            self._seen[self.running] = True
        else:
            self._all_affected = True


def _is_project_file(module: Any, files: set[str]) -> bool:
    path = str(getattr(module, "__dict__", {}).get("__file__"))
    is_library = path.startswith(os.path.dirname(os.__file__)) or any(one in path for one in _RUNNERS_OWN)
    return path.rpartition("/")[2] in files and not is_library


def _has_children() -> bool:
    """A pool's workers, which an earlier test has started, would run the patch's code unseen."""
    with suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False


def _any_cached(codes: set[Any]) -> bool:
    """A later test gets a cached function's result without calling it."""
    cached = [one for one in gc.get_objects() if type(one) is functools._lru_cache_wrapper] if codes else []
    return any(getattr(one.__wrapped__, "__code__", None) in codes for one in cached) or any(
        code.co_qualname == "cached_property.__get__" for code in codes
    )


selection = _Selection(f"{__file__.rpartition('/')[0]}/../selection")
