"""Stands in for `python -m unittest`, and does for it what the two plugins do for pytest."""

from __future__ import annotations

import time
import unittest
from collections.abc import Iterator
from typing import Any

import patchlab_probing as probing
import patchlab_record as record

_clock = time.perf_counter


class _Result(unittest.TextTestResult):
    def _tally(self) -> tuple[int, int]:
        return len(self.failures) + len(self.errors), len(self.skipped) + len(self.expectedFailures)

    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self.failfast |= not record.SETTINGS["whole"]
        self._before, self._began = self._tally(), _clock()
        record.arm(record.HANG_AFTER)

    def stopTest(self, test: unittest.TestCase) -> None:
        record.arm(0)
        super().stopTest(test)
        if not hasattr(self, "_before") or type(test).__name__ == "_FailedTest":  # That is a module, and no test.
            return
        failed, skipped = (now > was for now, was in zip(self._tally(), self._before))
        outcome = "hung" if record.hangs else "failed" if failed else "skipped" if skipped else "passed"
        record.write(id=test.id(), outcome=outcome, seconds=_clock() - self._began)
        if record.hangs:
            self.stop()


class _Watcher(unittest.TextTestRunner):
    resultclass: Any = _Result


class _Prober(unittest.TextTestRunner):
    def run(self, test: Any) -> Any:
        tests = {one.id(): one for one in _leaves(test)}

        def run(name: str, following: str | None) -> bool:
            return unittest.TestSuite([tests[name]]).run(unittest.TestResult()).wasSuccessful()

        probing.finish([*tests], run)


def _leaves(test: Any) -> Iterator[unittest.TestCase]:
    if isinstance(test, unittest.TestSuite):
        for inner in test:
            yield from _leaves(inner)
    else:
        yield test


if __name__ == "__main__":
    probing.begin() if probing.MODE else record.arm(record.LOADING)
    unittest.main(module=None, testRunner=_Prober if probing.MODE else _Watcher)
