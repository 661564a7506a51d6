"""Has each run of unittest write JUnit XML."""

from __future__ import annotations

import re
import sys
from typing import Any

from patchlab_runners import Run, is_wanted  # type: ignore[import-not-found]


def adapt(unittest: Any) -> None:
    load, run, start = unittest.TestProgram.createTests, unittest.TextTestRunner.run, unittest.TestResult.startTest

    def load_recording(program: Any, *arguments: Any, **keywords: Any) -> None:
        try:
            load(program, *arguments, **keywords)
        except BaseException:
            if is_wanted():
                _begin().end(1)
            raise

    def start_noting(result: Any, test: Any) -> None:
        vars(result).setdefault("patchlab_started", []).append(test.id())
        start(result, test)

    def run_recording(runner: Any, tests: Any) -> Any:
        if not is_wanted():
            return run(runner, tests)
        record, runner.failfast = _begin(), False
        try:
            result = run(runner, tests)
        except BaseException:
            record.end(1)
            raise
        _write(result, f"{record.folder}/results.xml")
        if not record.end(int(not result.wasSuccessful())):
            result.errors, result.failures, result.unexpectedSuccesses = [], [], []
        return result

    unittest.TestProgram.createTests = load_recording
    unittest.TextTestRunner.run = run_recording
    unittest.TestResult.startTest = start_noting


def _begin() -> Run:
    return Run("unittest", sys.executable, *sys.argv)


def _write(result: Any, path: str) -> None:
    from xml.etree import ElementTree

    started = vars(result).get("patchlab_started", [])
    skipped = {test.id() for test, _ in result.skipped + result.expectedFailures}
    faults = [*result.errors, *result.failures, *((test, "It passed.") for test in result.unexpectedSuccesses)]
    failed = {getattr(test, "test_case", test).id(): text for test, text in faults}  # A subtest fails its test.
    unstarted = failed.keys() - set(started)
    suite = ElementTree.Element("testsuite")
    for name in [*started, *sorted(unstarted)]:
        case = ElementTree.SubElement(suite, "testcase", name=name)
        if name in failed:
            message = "collection failure" if "_FailedTest" in name or name in unstarted else ""
            ElementTree.SubElement(case, "failure", message=message).text = re.sub(r"[^\n -~]", "?", failed[name])
        elif name in skipped:
            ElementTree.SubElement(case, "skipped")
    ElementTree.ElementTree(suite).write(path)
