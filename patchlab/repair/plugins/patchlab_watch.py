"""The pytest plugin for a real run of the tests."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from typing import Any

import patchlab_record as record
import pytest

_DESCRIBED = 5  # pytest can take longer to describe a failure than to run a hundred tests.

record.arm(record.LOADING)  # For the import of conftest.py.


def pytest_configure(config: pytest.Config) -> None:
    record.arm(0)
    if not record.SETTINGS["whole"]:
        config.option.maxfail = 1


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: pytest.Collector) -> Iterator[None]:
    with record.watching(record.LOADING):
        yield
    if record.hangs:
        collector.session.shouldstop = "A file hung as it was loaded."


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed:
        record.write(id=report.nodeid, outcome="hung" if record.hangs else "failed", seconds=0)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Iterator[None]:
    if item.session.testsfailed >= _DESCRIBED and isinstance(item, pytest.Function):
        vars(item)["repr_failure"] = _briefly
    with record.watching(record.HANG_AFTER):
        yield
    if record.hangs:
        record.write(id=item.nodeid, outcome="hung", seconds=record.HANG_AFTER)
        item.session.shouldstop = "A test hung."


def _briefly(excinfo: Any) -> str:
    return "".join(traceback.format_exception(excinfo.type, excinfo.value, excinfo.tb, limit=-3))


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call" or not report.passed:
        record.write(id=report.nodeid, outcome=report.outcome, seconds=report.duration)
