"""Python loads this into every process of a task whose tests run with unittest, which then writes JUnit XML."""

from __future__ import annotations

import os
import re
import unittest
from typing import Any
from xml.etree import ElementTree

_run, _start = unittest.TextTestRunner.run, unittest.TestResult.startTest


def _start_noting(result: Any, test: unittest.TestCase) -> None:
    vars(result).setdefault("patchlab_started", []).append(test.id())
    _start(result, test)


def _run_writing(runner: unittest.TextTestRunner, tests: Any) -> Any:
    if os.environ.get("PATCHLAB_RUNNER"):  # A test that runs tests.
        return _run(runner, tests)
    os.environ["PATCHLAB_RUNNER"] = "unittest"
    result = _run(runner, tests)
    del os.environ["PATCHLAB_RUNNER"]

    started = vars(result).get("patchlab_started", [])
    skipped = {test.id() for test, _ in result.skipped + result.expectedFailures}
    faults = [*result.errors, *result.failures, *((test, "It passed.") for test in result.unexpectedSuccesses)]
    failed = {getattr(test, "test_case", test).id(): text for test, text in faults}  # A subtest fails its test.
    suite = ElementTree.Element("testsuite")
    for name in [*started, *(failed.keys() - set(started))]:
        case = ElementTree.SubElement(suite, "testcase", name=name)
        if name in failed:
            message = "collection failure" if "_FailedTest" in name or name not in started else ""
            ElementTree.SubElement(case, "failure", message=message).text = re.sub(r"[^\n -~]", "?", failed[name])
        elif name in skipped:
            ElementTree.SubElement(case, "skipped")
    ElementTree.ElementTree(suite).write(f"{os.environ['PATCHLAB_RESULTS']}/unittest-{os.getpid()}.xml")
    return result


unittest.TestResult.startTest = _start_noting  # type: ignore[method-assign, assignment]
unittest.TextTestRunner.run = _run_writing  # type: ignore[method-assign, assignment]
