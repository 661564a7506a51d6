"""Remembering how a command's tests ended without the patch.

A baseline never stands for a run. It lets a run leave out some tests that passed, and the rest must agree with it.
"""

import functools
import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from patchlab.context import Context
from patchlab.evidence.replies import Reply
from patchlab.evidence.report import Command
from patchlab.records.storage import read_cached, write_record
from patchlab.sandbox.spec import SandboxSpec
from patchlab.verify.sandboxes import RUNNERS
from patchlab.verify.selection import passed_tests
from patchlab.workspace.workspace_input import WorkspaceInput

FORMAT = 1

_MAX_BYTES = 32 * 2**20  # Of all baselines.


class Baseline(Struct, frozen=True):
    report: str  # The verification that ran it.
    day: str  # It holds for that day alone, since tests may depend on the date.
    succeeded: bool
    passed: list[str]
    others: list[str]

    def agrees_with(self, reply: Reply) -> bool:
        """A test that only one of the two has may have a random id."""
        passed, reported = passed_tests(reply), _reported(reply)
        same = passed.isdisjoint(self.others) and (reported - passed).isdisjoint(self.passed)
        return same and self.succeeded == (reply.exit_code == 0) and len(reported) == len(self.passed + self.others)


@dataclass(frozen=True)
class BaselineFile:
    path: Path

    def load(self) -> Baseline | None:
        baseline = read_cached(self.path, Baseline, FORMAT)
        return baseline if baseline and baseline.day == _today() else None

    def save(self, report: str, reply: Reply) -> None:
        passed = passed_tests(reply)
        baseline = Baseline(report, _today(), reply.exit_code == 0, [*passed], [*_reported(reply) - passed])
        write_record(self.path, baseline, FORMAT)
        files: list[tuple[os.stat_result, Path]] = []
        for path in self.path.parent.glob("baseline-*"):
            with suppress(FileNotFoundError):
                files.append((path.stat(), path))
        room = _MAX_BYTES
        for status, path in sorted(files, key=lambda one: -one[0].st_mtime):
            if (room := room - max(status.st_size, 2**16)) < 0:
                path.unlink(missing_ok=True)

    def forget(self) -> None:
        self.path.unlink(missing_ok=True)


def baseline_file(context: Context, spec: SandboxSpec, commands: Sequence[Command]) -> BaselineFile | None:
    """For the last of the commands. None if the sandbox has something that can change unseen."""
    if spec.network != "none" or spec.binds or spec.copies:
        return None
    # All fields count, also those that repr() hides and any that are added later.
    plain = replace(spec, name="", owner="", workspace=WorkspaceInput(spec.workspace.tree), checkout=None)
    text = repr((asdict(replace(plain, cache_request=None)), [*commands], _runners()))
    key = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
    return BaselineFile(context.state_subfolder("cache") / f"baseline-{key}.json")


@functools.cache
def _runners() -> list[bytes]:
    return [path.read_bytes() for path in sorted(RUNNERS.rglob("*.*")) if path.suffix != ".pyc"]


def _reported(reply: Reply) -> set[str]:
    return {name for one in reply.invocations for name in one.outcomes}


def _today() -> str:
    return datetime.now(UTC).date().isoformat()
