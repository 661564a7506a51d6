"""The pytest plugin that lets `patchlab_probing` run tests."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import patchlab_probing as probing
import pytest

_reports: list[pytest.TestReport] = []


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests() -> Iterator[None]:
    probing.begin()
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Iterator[None]:
    vars(config.option).update(numprocesses=0, dist="no", no_cov=True, maxfail=0, reruns=0, tbstyle="native")
    if probing.MODE == "cold" and (tests := probing.request["tests"]):
        config.args = [str(config.rootpath / tests[0][0].partition("::")[0])]
    yield


def pytest_collectreport(report: pytest.CollectReport) -> None:
    if report.failed and probing.MODE == "cold":
        os._exit(1)


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    _reports.append(report)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> None:
    items: dict[str, Any] = {item.nodeid: item for item in session.items}
    session.config.pluginmanager.unregister(name="terminalreporter")

    def run(name: str, following: str | None) -> bool:
        _reports.clear()
        item = items[name]
        item.repr_failure = lambda *given, **named: ""  # Describing a failure takes longer than most tests.
        item.config.hook.pytest_runtest_protocol(item=item, nextitem=items.get(following or ""))
        return not any(report.failed for report in _reports)

    probing.finish([*items], run)
