"""Finds the tests that never call what a patch changes, and knows which tests the host wants left out of a run."""

from __future__ import annotations

import json
import sys
from contextlib import suppress
from typing import Any

SHARED = ""  # In place of a test's name: a set-up that many tests may use.

_TOOL = 4  # Of the ids that sys.monitoring has not assigned.
# What another process runs cannot be seen, so a test that starts one or talks to one may be affected.
_OUTWARD = {"subprocess.py:Popen.__init__", "process.py:BaseProcess.start", "socket.py:socket.__init__"}


class _Selection:
    def __init__(self, file: str) -> None:
        request: dict[str, list[str]] = {}
        with suppress(FileNotFoundError), open(file, "rb") as stream:
            request = json.load(stream)
        self.leave_out, self._changed = (set(request.get(name, ())) for name in ("leave_out", "watch"))
        self.running: str | None = None
        self._seen: dict[str, bool] = {}  # Whether each test is affected.
        self._all_affected = self._disabled = False
        self._faults = 0
        self._monitoring: Any = getattr(sys, "monitoring", None) if self._changed else None
        if self._monitoring and self._monitoring.get_tool(_TOOL):
            self._monitoring = None
        if self._monitoring:
            from resource import RUSAGE_CHILDREN, getrusage

            self._faults_of_children: Any = lambda: getrusage(RUSAGE_CHILDREN).ru_minflt
            self._monitoring.use_tool_id(_TOOL, "patchlab")
            self._monitoring.register_callback(_TOOL, self._monitoring.events.PY_START, self._note_call)
            self._monitoring.set_events(_TOOL, self._monitoring.events.PY_START)

    def switch(self, running: str | None) -> str | None:
        """Say which test runs now, or None for the runner's own work. Returns the one that ran."""
        previous = self.running
        if self._monitoring:
            faults = self._faults_of_children()
            if faults != self._faults and previous is not None:  # As after os.system, which is no Python function.
                self._affect()
            if running:
                self._seen.setdefault(running, False)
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
            lists["unaffected"] = [name for name, affected in self._seen.items() if known and not affected]
        for name, tests in lists.items():
            with open(f"{folder}/{name}", "w") as stream:
                json.dump(tests, stream)

    def _note_call(self, code: Any, _offset: int) -> Any:
        """Each function is reported once, until a test has called a watched one. So the tests keep their speed."""
        file = code.co_filename.rpartition("/")[2]
        name = f"{file}:{code.co_qualname.partition('.<locals>')[0]}"
        changed = name in self._changed or (self.running and f"{file}:*" in self._changed)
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


selection = _Selection(f"{__file__.rpartition('/')[0]}/../selection")
