"""Has each run of pytest write JUnit XML of its own."""

from __future__ import annotations

import os
import shutil
import sys
from contextlib import suppress
from typing import Any

from patchlab_runners import Run, is_wanted  # type: ignore[import-not-found]

_FLAGS = ["-o", "junit_family=xunit1", "--continue-on-collection-errors", "--maxfail=0"]


class _Plugin:
    def __init__(self, arguments: list[str]) -> None:
        self._run, self._results = Run("pytest", sys.executable, *arguments), os.environ["PATCHLAB_RESULTS"]
        self._file, self._own_file = f"{self._run.folder}/results.xml", ""
        self._session: Any = None
        # serve.sh names this file for a Python that loads no hook. A pytest that a test starts must not write it.
        self._options = os.environ.get("PYTEST_ADDOPTS", "")
        os.environ["PYTEST_ADDOPTS"] = self._options.replace(f"--junitxml={self._results}/pytest.xml", "")

    def pytest_configure(self, config: Any) -> None:
        self._own_file = os.path.realpath(config.option.xmlpath) if config.option.xmlpath else ""
        config.option.xmlpath = self._file

    def pytest_sessionstart(self, session: Any) -> None:
        self._session = session

    def end(self, status: int = 0) -> None:
        os.environ["PYTEST_ADDOPTS"] = self._options
        if self._own_file and not self._own_file.startswith(self._results):  # A later step may read it.
            with suppress(OSError):
                os.makedirs(os.path.dirname(self._own_file), exist_ok=True)  # noqa: PTH103
                shutil.copyfile(self._file, self._own_file)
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
            config = prepare([*arguments[:end], *_FLAGS, *arguments[end:]], [*(plugins or ()), plugin], **keywords)
        except BaseException:
            plugin.end(1)
            raise
        config.add_cleanup(plugin.end)
        return config

    if prepare:
        module._prepareconfig = prepare_recording
