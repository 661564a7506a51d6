"""Running the test command, and what its result says of an edit."""

import os
import re
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from patchlab.errors import name_some
from patchlab.repair.failures import Failure
from patchlab.repair.job import Job
from patchlab.repair.policy import Command
from patchlab.repair.processes import end_of, exit_code, running
from patchlab.repair.workspace import Workspace

_PLUGINS = Path(__file__).with_name("plugins")
_NO_RUNNER = re.compile(r"No module named '?pytest\b|npm (?:error|ERR!) Missing script|: (?:command )?not found$", re.M)


class Case(Struct):
    id: str
    outcome: str
    seconds: float


@dataclass(frozen=True)
class Run:
    exit_code: int | None  # None if it ran out of time.
    seconds: float
    output: str
    cases: dict[str, Case] = field(default_factory=dict)  # Known for pytest and unittest.

    def named(self, *outcomes: str) -> list[str]:
        return [case.id for case in self.cases.values() if case.outcome in outcomes]

    @property
    def failed(self) -> list[str]:
        return self.named("failed", "hung")

    @property
    def was_cut_short(self) -> bool:
        return self.exit_code is None or bool(self.named("hung"))


def with_plugin(command: Command, job: Job, plugin: str, **variables: str) -> tuple[list[str], dict[str, str]]:
    """The command's words and variables, such that pytest or unittest will load one of `plugins/`."""
    given, words = os.environ | command.variables, command.words
    if words[1:3] == ["-m", "unittest"]:
        words = [words[0], "-m", "patchlab_unittest", *words[3:]]
    return words, command.variables | {
        "PYTHONPATH": os.pathsep.join(filter(None, [given.get("PYTHONPATH"), str(_PLUGINS)])),
        "PYTEST_PLUGINS": ",".join(filter(None, [given.get("PYTEST_PLUGINS"), plugin])),
        "PATCHLAB_HANG_AFTER": str(job.hang_after),
        **variables,
    }


def run_tests(workspace: Workspace, command: Command, job: Job, seconds: float, *, whole: bool = True) -> Run:
    """Unless `whole`, it may end at the first failure."""
    started = time.monotonic()
    with tempfile.NamedTemporaryFile() as results, tempfile.TemporaryFile() as output:
        settings = {"PATCHLAB_RESULTS": results.name, "PATCHLAB_WHOLE": "1" if whole else ""}
        words, variables = with_plugin(command, job, "patchlab_watch", **settings)
        try:
            with running(words, workspace.root, variables, output, megabytes=job.test_memory) as process:
                code = exit_code(process, min(seconds, job.test_timeout))
        except OSError as error:
            raise Failure("tests_not_run", f"{words[0]}: {error.strerror}.", "Correct --test-command.") from error
        cases = msgspec.json.Decoder(Case).decode_lines(results.read().rpartition(b"\n")[0])
        # A test has a line for each of its phases, and the worst counts.
        cases.sort(key=lambda case: ["passed", "skipped", "failed", "hung"].index(case.outcome))
        return Run(code, round(time.monotonic() - started, 2), end_of(output), {case.id: case for case in cases})


def require_started(run: Run) -> None:
    last = run.output.strip().rpartition("\n")[2][:300]
    misused = run.exit_code == 4 and "ERROR: " in run.output
    empty = run.exit_code == 5 and not run.cases
    if run.exit_code and not run.cases and (misused or empty or _NO_RUNNER.search(run.output)):
        hint = "Correct --test-command, or see that the project's dependencies are installed."
        raise Failure("tests_not_run", f"The command ran no test. {last}".rstrip(". ") + ".", hint)


def require_repaired(before: Run, after: Run) -> None:
    passed = set(after.named("passed"))
    if broken := set(before.named("passed")) & set(after.failed):
        raise Failure("regression", f"These passed before the edit, and now fail: {name_some(broken, 5)}.")
    if after.exit_code is None:
        raise Failure("tests_failed", f"The tests were cut short after {after.seconds:.0f} s.")
    if after.exit_code or after.failed:
        what = name_some(after.failed, 5) or f"exit code {after.exit_code}"
        raise Failure("tests_failed", f"The tests still fail: {what}.")
    # A file that could not be loaded has given way to its tests.
    passed |= {name.partition("::")[0] for name in passed}
    if lost := {name for name in before.named("passed", "failed", "hung") if name not in passed}:
        raise Failure("regression", f"These are now skipped, or no longer run: {name_some(lost, 5)}.")
