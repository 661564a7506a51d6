"""The pytest plugin for a real run of the tests."""

from __future__ import annotations

from collections.abc import Iterator

import patchlab_record as record
import pytest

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
    with record.watching(record.HANG_AFTER):
        yield
    if record.hangs:
        record.write(id=item.nodeid, outcome="hung", seconds=record.HANG_AFTER)
        item.session.shouldstop = "A test hung."


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call" or not report.passed:
        record.write(id=report.nodeid, outcome=report.outcome, seconds=report.duration)
