"""Has each run of pytest write JUnit XML of its own."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from patchlab_runners import Run, is_wanted  # type: ignore[import-not-found]
from patchlab_selection import SHARED, selection  # type: ignore[import-not-found]
from patchlab_unittest_results import describe  # type: ignore[import-not-found]
from pluggy import HookimplMarker

_FLAGS = ["-o", "junit_family=xunit1", "--continue-on-collection-errors", "--maxfail=0"]
_NO_TESTS = 5


class _Subtests:
    """JUnit XML has one outcome for a test, so those of a failing test's subtests go into its properties."""

    def __init__(self) -> None:
        self._noted: dict[str, list[str]] = {}
        self._failed: set[str] = set()

    def pytest_sessionstart(self) -> None:
        """Before version 9, pytest ends a test at its first failing subtest, unless a plugin sees to them."""
        item: Any = getattr(sys.modules.get("_pytest.unittest"), "TestCaseFunction", None)
        if not item or hasattr(item, "addSubTest"):
            return

        def add(item: Any, _test: Any, subtest: Any, error: Any) -> None:
            self._noted.setdefault(item.nodeid, []).append(describe(subtest, error))
            if error:
                vars(item).setdefault("patchlab_error", error)

        def stop(item: Any, test: Any) -> None:
            if "patchlab_error" in vars(item):
                item._excinfo = None
                item.addFailure(test, vars(item).pop("patchlab_error"))

        item.addSubTest, item.stopTest, item.failfast = add, stop, False

    @HookimplMarker("pytest")(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self._failed.add(report.nodeid)
        if type(report).__name__.lower() == "subtestreport":
            label = report.head_line[len(report.location[2]) :].strip()
            self._noted.setdefault(report.nodeid, []).append(f"{report.outcome} {label[:200]}")
        elif report.when == "teardown":
            noted = self._noted.pop(report.nodeid, ())
            if report.nodeid in self._failed:
                report.user_properties = [*report.user_properties, *(("patchlab-subtest", one) for one in noted)]


class _Plugin:
    def __init__(self, arguments: list[str]) -> None:
        self._run, self._results = Run("pytest", sys.executable, *arguments), os.environ["PATCHLAB_RESULTS"]
        self._file, self._own_file = f"{self._run.folder}/results.xml", ""
        self._session: Any = None
        self._left_out: list[str] = []
        # serve.sh names this file for a Python that loads no hook. A pytest that a test starts must not write it.
        self._options = os.environ.get("PYTEST_ADDOPTS", "")
        os.environ["PYTEST_ADDOPTS"] = self._options.replace(f"--junitxml={self._results}/pytest.xml", "")

    def pytest_configure(self, config: Any) -> None:
        self._own_file = os.path.realpath(config.option.xmlpath) if config.option.xmlpath else ""
        config.option.xmlpath = self._file

    def pytest_sessionstart(self, session: Any) -> None:
        self._session = session

    @HookimplMarker("pytest")(trylast=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> None:
        if unwanted := [item for item in items if item.nodeid in selection.leave_out]:
            items[:] = [item for item in items if item.nodeid not in selection.leave_out]
            self._left_out = [item.nodeid for item in unwanted]
            config.hook.pytest_deselected(items=unwanted)

    @HookimplMarker("pytest")(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> Iterator[None]:
        selection.switch(item.nodeid)
        yield
        selection.switch(None)

    @HookimplMarker("pytest")(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Iterator[None]:
        test = selection.switch(selection.running if fixturedef.scope == "function" else SHARED)
        yield
        selection.switch(test)

    def end(self, status: int = 0) -> None:
        os.environ["PYTEST_ADDOPTS"] = self._options
        if self._own_file and not self._own_file.startswith(self._results):  # A later step may read it.
            with suppress(OSError):
                os.makedirs(os.path.dirname(self._own_file), exist_ok=True)  # noqa: PTH103
                shutil.copyfile(self._file, self._own_file)
        if self._session:
            # A part of the tests would miss the coverage that is asked for.
            needs_all = getattr(self._session.config.option, "cov_fail_under", None)
            selection.write(self._run.folder, self._left_out, selectable=not needs_all)
            if self._left_out and self._session.exitstatus == _NO_TESTS:
                self._session.exitstatus = type(self._session.exitstatus)(0)
        status = self._run.end(int(self._session.exitstatus) if self._session else status)
        if self._session and not status:
            self._session.exitstatus = type(self._session.exitstatus)(0)


def adapt(module: Any) -> None:
    """Every way of starting pytest goes through `_prepareconfig`, which is true of no public function."""
    prepare = getattr(module, "_prepareconfig", None)

    def prepare_recording(args: Any = None, plugins: Any = None, **keywords: Any) -> Any:
        assert prepare
        arguments = sys.argv[1:] if args is None else args
        if not (is_wanted() and isinstance(arguments, list)):
            return prepare(args, plugins, **keywords)
        plugin = _Plugin([str(one) for one in arguments])
        end = arguments.index("--") if "--" in arguments else len(arguments)  # The last flag wins.
        try:
            plugins = [*(plugins or ()), plugin, _Subtests()]
            config = prepare([*arguments[:end], *_FLAGS, *arguments[end:]], plugins, **keywords)
        except BaseException:
            plugin.end(1)
            raise
        config.add_cleanup(plugin.end)
        return config

    if prepare:
        module._prepareconfig = prepare_recording
