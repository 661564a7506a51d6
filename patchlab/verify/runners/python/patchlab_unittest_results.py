"""Has each run of unittest write JUnit XML."""

from __future__ import annotations

import re
import sys
from typing import Any

from patchlab_runners import Run, is_wanted  # type: ignore[import-not-found]
from patchlab_selection import SHARED, selection  # type: ignore[import-not-found]


def adapt(unittest: Any) -> None:
    load, run, start = unittest.TestProgram.createTests, unittest.TextTestRunner.run, unittest.TestResult.startTest
    add, stop = unittest.TestResult.addSubTest, unittest.TestResult.stopTest

    def load_recording(program: Any, *arguments: Any, **keywords: Any) -> None:
        try:
            load(program, *arguments, **keywords)
        except BaseException:
            if is_wanted():
                _begin().end(1)
            raise

    def start_noting(result: Any, test: Any) -> None:
        vars(result).setdefault("patchlab_started", []).append(test.id())
        if selection.running == SHARED:  # Otherwise it is a test that another runs.
            selection.switch(test.id())
        start(result, test)

    def stop_noting(result: Any, test: Any) -> None:
        stop(result, test)
        if selection.running == test.id():
            selection.switch(SHARED)

    def leave_out(suite: Any) -> list[str]:
        if not (selection.leave_out and isinstance(suite, unittest.BaseTestSuite)):
            return []
        names, kept = [], []
        for test in suite._tests:
            if isinstance(test, unittest.TestCase) and test.id() in selection.leave_out:
                names.append(test.id())
            else:
                names += leave_out(test)
                kept.append(test)
        suite._tests = kept
        return names

    def add_noting(result: Any, test: Any, subtest: Any, error: Any) -> None:
        vars(result).setdefault("patchlab_subtests", {}).setdefault(test.id(), []).append(describe(subtest, error))
        add(result, test, subtest, error)

    def run_recording(runner: Any, tests: Any) -> Any:
        if not is_wanted():
            return run(runner, tests)
        record, runner.failfast = _begin(), False
        left_out = leave_out(tests)
        selection.switch(SHARED)
        try:
            result = run(runner, tests)
        except BaseException:
            record.end(1)
            raise
        selection.write(record.folder, left_out)
        result.testsRun += len(left_out)  # To run no test is an error.
        _write(result, f"{record.folder}/results.xml")
        if not record.end(int(not result.wasSuccessful())):
            result.errors, result.failures, result.unexpectedSuccesses = [], [], []
        return result

    unittest.TestProgram.createTests = load_recording
    unittest.TextTestRunner.run = run_recording
    unittest.TestResult.startTest = start_noting
    unittest.TestResult.stopTest = stop_noting
    unittest.TestResult.addSubTest = add_noting


def describe(subtest: Any, error: Any) -> str:
    """Its outcome and its label."""
    try:
        label = subtest.id()[len(subtest.test_case.id()) :].strip()
    except Exception:  # A parameter's repr is the project's code.
        label = ""
    return f"{'failed' if error else 'passed'} {label[:200]}"


def _begin() -> Run:
    return Run("unittest", sys.executable, *sys.argv)


def _plain(text: str) -> str:
    return re.sub(r"[^\n -~]", "?", text)


def _write(result: Any, path: str) -> None:
    from xml.etree import ElementTree

    started = vars(result).get("patchlab_started", [])
    skipped = {test.id() for test, _ in result.skipped + result.expectedFailures}
    faults = [*result.errors, *result.failures, *((test, "Unexpected success") for test in result.unexpectedSuccesses)]
    failed = {getattr(test, "test_case", test).id(): text for test, text in faults}  # A subtest fails its test.
    unstarted = failed.keys() - set(started)
    suite = ElementTree.Element("testsuite")
    for name in [*started, *sorted(unstarted)]:
        case = ElementTree.SubElement(suite, "testcase", name=name)
        if name in failed:
            message = "collection failure" if "_FailedTest" in name or name in unstarted else ""
            ElementTree.SubElement(case, "failure", message=message).text = _plain(failed[name])
            properties = ElementTree.SubElement(case, "properties")
            for subtest in vars(result).get("patchlab_subtests", {}).get(name, ()):
                ElementTree.SubElement(properties, "property", name="patchlab-subtest", value=_plain(subtest))
        elif name in skipped:
            ElementTree.SubElement(case, "skipped")
    ElementTree.ElementTree(suite).write(path)
