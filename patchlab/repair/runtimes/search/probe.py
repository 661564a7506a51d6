"""The client of `plugins/patchlab_probing.py`, which screens candidates without writing them to disk."""

import json
import socket
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import Popen
from typing import TypeVar

import msgspec
from msgspec import Struct

from patchlab.repair.processes import exit_code, running
from patchlab.repair.runtimes.interface import RepairTask
from patchlab.repair.validation import with_plugin

Result = TypeVar("Result")

_PASSED = 100
_SURVEY_SECONDS = 6
_START_SECONDS = 120
_MAX_FAILING = 50
_SLOW_SECONDS = 0.05


class Coverage(Struct, eq=False):
    id: str  # Empty for the imports.
    passed: bool
    seconds: float
    lines: dict[str, list[int]]
    spawned: bool


class _Behaviour(Struct):
    id: str
    events: frozenset[int]


class Probe:
    def __init__(self, task: RepairTask, stack: ExitStack) -> None:
        self._task, self._stack = task, stack
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))  # A socket's path is short.
        self._servers: dict[str, socket.socket | None] = {}
        passing = [case.seconds for case in task.before.cases.values() if case.outcome == "passed"]
        self._slowest, self._loading = max(passing, default=0), 0.0
        self.failing = sorted(task.before.failed, key=lambda name: task.before.cases[name].seconds)

    def _start(self, mode: str, stack: ExitStack) -> Popen[bytes]:
        task, results = self._task, self._folder / "results"
        results.touch()
        settings = {"PATCHLAB_MODE": mode, "PATCHLAB_FOLDER": str(self._folder), "PATCHLAB_RESULTS": str(results)}
        words, variables = with_plugin(task.command, task.job, "patchlab_probe", **settings)
        return stack.enter_context(running(words, task.workspace.root, variables, megabytes=task.job.test_memory))

    def survey(self) -> list[Coverage]:
        """Empty if the command is neither pytest nor unittest, or if no failure can be seen from inside it."""
        before, hung = self._task.before, self._task.before.named("hung")
        slow = {case.id for case in before.cases.values() if case.seconds > _SLOW_SECONDS}
        request = {
            "failing": (hung + self.failing)[:_MAX_FAILING],
            "slow": [*slow.difference(hung, self.failing[:5])],
            "seconds": _SURVEY_SECONDS,
            "each": 1 + 5 * self._slowest,
            "cut_short": before.was_cut_short,
            "hung_on_import": "Hung: " in before.output and not any(before.cases[name].seconds for name in hung),
        }
        (self._folder / "survey.json").write_text(json.dumps(request))
        started = time.monotonic()
        with ExitStack() as stack:
            seconds = _SURVEY_SECONDS + 5 * min(before.seconds, 10) + 10
            exit_code(self._start("survey", stack), min(seconds, self._task.budget.seconds_left()))
        survey = self._results(Coverage)
        self._loading = min(time.monotonic() - started - sum(one.seconds for one in survey), 10)
        # A candidate is only in memory, where a process that a test starts does not see it.
        is_test = self._task.workspace.is_test
        outside = {one.id for one in survey if one.spawned and all(map(is_test, one.lines))}
        survey = [one for one in survey if one.id not in outside]
        failed = [one.id for one in sorted(survey, key=lambda one: one.seconds) if not one.passed]
        if not failed and outside.intersection(self.failing):
            return []
        self.failing = failed or self.failing[:_MAX_FAILING]
        return survey

    def passes(self, mode: str, edit: Mapping[str, str], passing: Sequence[Coverage]) -> bool:
        """Also true if screening is unavailable, since the real tests run afterwards."""
        # A test that failed early may take as long as any other, once it is mended.
        tests = [(name, 0.25 + 3 * self._slowest) for name in self.failing]
        tests += [(one.id, 0.25 + 3 * one.seconds) for one in passing]
        untold = self._task.before.failed if mode == "cold" else []
        code = self._ask(mode, {**edit, "tests": tests, "untold": untold, "observe": False})
        if mode == "warm" and 0 < code - _PASSED <= len(self.failing):  # Run the test that failed first next time.
            self.failing.insert(0, self.failing.pop(code - _PASSED - 1))
        return code == _PASSED

    def behaviour(self, edit: Mapping[str, str], tests: Sequence[Coverage]) -> dict[str, frozenset[int]]:
        """What the code does in each test, with an edit inside a function. A test that does not end is left out."""
        (self._folder / "results").write_bytes(b"")
        self._ask("warm", {**edit, "tests": [(one.id, 0.25 + 10 * one.seconds) for one in tests], "observe": True})
        return {one.id: one.events for one in self._results(_Behaviour)}

    def _results(self, kind: type[Result]) -> list[Result]:
        return msgspec.json.Decoder(kind).decode_lines((self._folder / "results").read_bytes().rpartition(b"\n")[0])

    def _ask(self, mode: str, request: Mapping[str, object]) -> int:
        """The exit code of the process that took the request."""
        if mode not in self._servers:
            self._servers[mode] = self._connect(mode)
        if not (server := self._servers[mode]):
            return _PASSED
        try:
            server.sendall(json.dumps({**request, "loading": 1 + 2 * self._loading}).encode() + b"\n")
            server.settimeout(min(self._task.budget.seconds_left(), self._task.job.test_timeout))
            (code,) = server.recv(1)
        except (OSError, ValueError):
            server.close()
            del self._servers[mode]
            return 1
        return code

    def _connect(self, mode: str) -> socket.socket | None:
        (self._folder / mode).unlink(missing_ok=True)
        with socket.create_server(str(self._folder / mode), family=socket.AF_UNIX) as listener:
            listener.settimeout(0.1)
            process, deadline = self._start(mode, self._stack), time.monotonic() + _START_SECONDS
            while process.poll() is None and time.monotonic() < deadline and self._task.budget.seconds_left():
                with suppress(TimeoutError):
                    return self._stack.enter_context(listener.accept()[0])
        return None
