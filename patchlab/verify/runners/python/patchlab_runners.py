"""Every Python process loads this, so it imports little. It sets up pytest and unittest as they are imported."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_HERE = __file__.rpartition("/")[0]
_ADAPTERS = {"_pytest.config": "patchlab_pytest_results", "unittest": "patchlab_unittest_results"}


class Run:
    """One run of a runner. While it lasts, any runner that a test starts is left alone."""

    def __init__(self, *words: str) -> None:
        self._variables = dict(os.environ)
        self.folder = os.fsdecode(self._record("begin", *words).stdout).strip()
        os.environ["PATCHLAB_RUNNER"] = words[0]

    def end(self, status: int) -> int:
        """Returns the status that the runner should give."""
        os.environ.pop("PATCHLAB_RUNNER", None)
        return int(self._record("end", self.folder, str(status)).returncode)

    def _record(self, *words: str) -> Any:
        import subprocess

        return subprocess.run(["/bin/sh", f"{_HERE}/../record.sh", *words], stdout=subprocess.PIPE, env=self._variables)


def is_wanted() -> bool:
    return bool(os.environ.get("PATCHLAB_RESULTS")) and not os.environ.get("PATCHLAB_RUNNER")


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _ADAPTERS else None
        if not spec:
            return None
        loader: Any = spec.loader
        load = loader.exec_module

        def load_and_adapt(module: ModuleType) -> None:
            load(module)
            if module.__name__ == name:
                _adapter(_ADAPTERS[name]).adapt(module)

        loader.exec_module = load_and_adapt
        return spec


def _adapter(name: str) -> Any:
    """A script may have changed sys.path by now."""
    sys.path.append(_HERE)
    try:
        return __import__(name)
    finally:
        sys.path.pop()


if is_wanted():
    sys.meta_path.insert(0, _Finder())
