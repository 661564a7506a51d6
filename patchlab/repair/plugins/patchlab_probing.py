"""What `search` needs of a test runner: each test's lines, and a quick trial of one candidate after another.

A *survey* traces the tests. A *warm* server has them loaded, and forks to try new code in live functions. A *cold*
server forks before anything of the project is imported, for edits that take effect on import.
"""

from __future__ import annotations

import atexit
import gc
import importlib.machinery
import json
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any, NoReturn

import patchlab_record as record
from patchlab_behaviour import observed

PASSED = 100  # A child's exit code. One more than this, and so on, says which of the tests failed.
MODE = record.SETTINGS["mode"]

_ROOT = f"{Path.cwd()}/"
_clock = time.perf_counter
_seen: set[tuple[str, int]] = set()
_paths: dict[str, str] = {}
_spawned: set[str] = set()
request: dict[str, Any] = {}


def _path(code: CodeType) -> str:
    """From the project's root, or empty for a file from elsewhere."""
    if code.co_filename not in _paths:
        whole = os.path.realpath(os.path.join(_ROOT, code.co_filename))
        own = whole.startswith(_ROOT) and whole.endswith(".py") and "-packages/" not in whole
        _paths[code.co_filename] = whole[len(_ROOT) :] if own else ""
    return _paths[code.co_filename]


def _on_call(frame: FrameType, event: str, argument: object) -> Any:
    return _on_line if _path(frame.f_code) else None


def _on_line(frame: FrameType, event: str, argument: object) -> Any:
    _seen.add((frame.f_code.co_filename, frame.f_lineno))
    return _on_line


def _on_audit(event: str, arguments: object) -> None:
    if event in ("subprocess.Popen", "os.system", "os.posix_spawn", "os.forkpty"):
        _spawned.add(event)


def _trace() -> None:
    threading.settrace(_on_call)
    sys.settrace(_on_call)


def _write_lines(test: str, passed: bool, seconds: float) -> None:
    sys.settrace(None)
    lines: dict[str, list[int]] = {}
    while _seen:
        name, line = _seen.pop()
        lines.setdefault(_paths[name], []).append(line or 0)
    record.write(id=test, passed=passed, seconds=seconds, lines=lines, spawned=bool(_spawned))


def begin() -> None:
    """Called before the project is imported. In a cold server, only the children return."""
    if MODE == "cold":
        _serve()
        _substitute(_ROOT + request["path"], request["source"])
        _limit(request["loading"])
        return
    record.arm(record.LOADING / 10)
    if MODE == "survey":
        request.update(json.loads(Path(record.SETTINGS["folder"], "survey.json").read_text()))
        atexit.register(_write_lines, "", True, 0)  # If the import fails, its lines are all there is to go by.
        _trace()
    if MODE == "warm" or not request["hung_on_import"]:
        record.arm(0)


def finish(names: list[str], run: Callable[[str, str | None], bool]) -> NoReturn:
    """Called once the tests are loaded. `run` is given a test and the one after it, and says whether it passed."""
    if MODE == "survey":
        _survey(names, run)
    if MODE == "warm":
        live = _live_functions()
        gc.freeze()
        _serve()
        try:
            _swap(live, request["path"], request["old"], request["source"])
        except BaseException:
            os._exit(1)
    known = set(names)
    tests = [(name, seconds) for name, seconds in request["tests"] if name in known]
    if request["observe"]:
        _observe(tests, run)
    if MODE == "cold":
        tests += [(name, request["loading"]) for name in known.difference(dict(tests), request["untold"])]
    for number, (name, seconds) in enumerate(tests, 1):
        _limit(seconds)
        if not run(name, tests[number][0] if number < len(tests) else None):
            os._exit(min(PASSED + number, 255))
    os._exit(PASSED if tests else 1)


def _survey(names: list[str], run: Callable[[str, str | None], bool]) -> NoReturn:
    """The failing tests come first, and then the others, nearest first, for as long as there is time."""
    _write_lines("", True, 0)
    sys.addaudithook(_on_audit)
    failing, slow, started = set(request["failing"]), set(request["slow"]), _clock()
    places = [place for place, name in enumerate(names) if name in failing][:50] or [0]
    distance = {name: min(abs(place - other) for other in places) for place, name in enumerate(names)}
    ordered = sorted(names, key=lambda name: (name in slow, distance[name]))
    for name, following in zip(ordered, [*ordered[1:], None]):
        if (began := _clock()) - started > request["seconds"]:
            break
        passed = False
        with suppress(record.Hung), record.watching(request["each"]):
            _trace()
            passed = run(name, following)
        if passed or name in failing or (record.hangs and request["cut_short"]):
            _write_lines(name, passed, _clock() - began)
        _seen.clear()
        _spawned.clear()
        record.hangs.clear()
    os._exit(0)


def _observe(tests: list[tuple[str, float]], run: Callable[[str, str | None], bool]) -> NoReturn:
    for number, (name, seconds) in enumerate(tests, 1):
        _limit(seconds)
        with observed(_path) as events:
            run(name, tests[number][0] if number < len(tests) else None)
        record.write(id=name, events=[*events])
    os._exit(PASSED)


def _serve() -> None:
    """Returns only in a child, with its request."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"{record.SETTINGS['folder']}/{MODE}")
        for line in connection.makefile("rb"):
            if not (child := os.fork()):
                request.update(json.loads(line))
                return
            status = os.waitpid(child, 0)[1]
            connection.sendall(bytes([os.WEXITSTATUS(status) if os.WIFEXITED(status) else 1]))
    os._exit(0)


def _limit(seconds: float) -> None:
    """The kernel does the killing, so it works inside C too. A busy machine gets more time by the clock."""
    for number, timer, most in ((signal.SIGPROF, signal.ITIMER_PROF, 0), (signal.SIGALRM, signal.ITIMER_REAL, 1)):
        signal.signal(number, signal.SIG_DFL)
        signal.setitimer(timer, seconds + most * (1 + 2 * seconds))


def _substitute(path: str, source: str) -> None:
    loader: Any = importlib.machinery.SourceFileLoader
    usual = loader.get_code

    def get_code(self: Any, name: str) -> Any:
        if os.path.realpath(self.path) == path:
            return compile(source, self.path, "exec", dont_inherit=True)
        return usual(self, name)

    loader.get_code = get_code


def _live_functions() -> dict[tuple[str, int, str], list[FunctionType]]:
    live: dict[tuple[str, int, str], list[FunctionType]] = {}
    for one in gc.get_objects():
        if type(one) is FunctionType and (path := _path(one.__code__)):
            live.setdefault((path, one.__code__.co_firstlineno, one.__code__.co_name), []).append(one)
    return live


def _swap(live: dict[tuple[str, int, str], list[FunctionType]], path: str, old: str, new: str) -> None:
    """Both sources hold just the one function, on its own lines."""
    before, after = (_inside(compile(source, _ROOT + path, "exec", dont_inherit=True)) for source in (old, new))
    for was, now in zip(before, after):
        for function in live.get((path, was.co_firstlineno, was.co_name), ()):
            if now.co_name == was.co_name:
                function.__code__ = now


def _inside(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _inside(constant)
