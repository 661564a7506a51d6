"""Reproducing an open issue's failure. There is no fix to try, so its tests run on the base alone."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from msgspec import structs

from patchlab.bench import trees
from patchlab.bench.checks import RERUNS, Round, open_checker, test_name
from patchlab.bench.environments import ScratchStore
from patchlab.bench.task import Bundle, GateName, InvalidTask, Task
from patchlab.bench.wrong_failures import Setting, wrong_reason
from patchlab.errors import name_some
from patchlab.evidence.classes import Attempt
from patchlab.evidence.random_ids import with_stable_ids
from patchlab.verify.commands import read_command

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


class GateFailed(InvalidTask):
    def __init__(self, gate: GateName, reason: str) -> None:
        super().__init__(reason)
        self.gate = gate


@dataclass(frozen=True)
class _Observed:
    """What some runs on one tree agree on. A command that names no tests counts as one."""

    passed: set[str]
    failed: set[str]
    flaky: set[str]
    unloaded: set[str]
    messages: Mapping[str, str]
    first: Round


def reproduce(scratch: ScratchStore, bundle: Bundle) -> tuple[Bundle, str]:
    """Return the task with its lists of tests filled in and its first failure's output, or raise GateFailed."""
    task, store = bundle.task, scratch.store
    assert task.issue
    trees.require_files(store, task)
    hidden = trees.with_hidden_tests(store, bundle)
    if problem := scratch.environments.prepare(scratch, task).problem:
        raise GateFailed("set_up", problem)
    now = _observe(scratch, task, hidden, RERUNS)
    if fault := next(filter(None, now.first.faults), None):
        message = fault.message.removeprefix("With the patch, ")
        raise GateFailed("set_up" if fault.kind == "missing_tool" else "reproduced", f"{message} {fault.next_step}")

    commands = {test_name(task, number, one.text): number for number, one in enumerate(task.commands)}
    earlier = set[str]()
    if hidden != task.base and (now.failed or not now.passed):
        before = _observe(scratch, task, task.base, 0)
        # A test that fails without the new ones too has some other fault. A command that names none cannot show that.
        earlier = before.failed - commands.keys()
        for name, number in commands.items():  # Such as new tests that do not compile.
            old, new = before.first.attempts[number], now.first.attempts[number]
            if old.exit_code == 0 and old.outcomes and new.exit_code and not new.outcomes:
                now.failed.add(name)

    def is_frozen(path: str) -> bool:
        return bool(trees.to_grade(store, task, hidden, store.edit(task.base, {path: None}))[1]) or path in patched

    patched = set(store.changed_paths(task.base, hidden))
    setting = Setting(bundle.prompt, "\n".join(one.text for one in task.commands), store.paths(hidden), is_frozen)
    outputs = {name: _output_of(name, now) for name in now.failed}
    reasons = {name: wrong_reason(name, output, setting) for name, output in outputs.items()}
    lacking = {name: reason for name, reason in sorted(reasons.items()) if reason}
    if not (to_mend := now.failed - earlier - lacking.keys()):
        if lacking:
            raise GateFailed("set_up", next(iter(lacking.values())))
        raise GateFailed("reproduced", _why_not(now))
    issue = structs.replace(
        task.issue, unloaded=sorted(to_mend & now.unloaded), also_failing=sorted(now.failed - to_mend)
    )
    task = structs.replace(
        task,
        issue=issue,
        fail_to_pass=sorted(to_mend),
        pass_to_pass=sorted(now.passed),
        flaky=sorted(now.flaky),
        by_exit_code=not commands.keys().isdisjoint(to_mend | now.passed),
        seconds=round(now.first.seconds, 2),
    )
    return replace(bundle, task=task), outputs[min(to_mend)]


def _output_of(name: str, observed: _Observed) -> str:
    """If the test is a script, the shell's complaints about it may be in the command's output alone."""
    start = re.sub(r"^\[\d+\] ", "", name) + ": "
    own = [line for line in observed.first.output.splitlines() if line.startswith(start)]
    return _COLOURS.sub("", "\n".join([observed.messages.get(name, ""), *own]))


def _observe(scratch: ScratchStore, task: Task, tree: str, reruns: int) -> _Observed:
    with open_checker(scratch, task, "before", tree, task.timeout) as checker:
        first = checker.run()
        while len(checker.rounds) <= reruns and not any(first.faults):
            checker.run()
    runs, unloaded, messages = [dict[str, str]() for _ in checker.rounds], set[str](), dict[str, str]()
    for number, command in enumerate(task.commands):
        attempts, whole = [one.attempts[number] for one in checker.rounds], test_name(task, number, command.text)
        is_runner = read_command(scratch.store, tree, command).names_runner
        for run, attempt, stable in zip(runs, attempts, *with_stable_ids([attempts]), strict=True):
            # An id that differs from run to run could not be found again in grading.
            named = attempt.outcomes.keys() & stable.outcomes.keys()
            run |= {test_name(task, number, name): attempt.outcomes[name] for name in named}
            if _goes_by_exit_code(attempt, is_runner=is_runner):
                run[whole] = attempt.by_exit_code
        messages[whole] = first.replies[number].output
        if results := attempts[0].results:
            unloaded |= {test_name(task, number, name) for name in results.unloaded}
            messages |= {test_name(task, number, name): text for name, text in results.messages.items()}
    seen = {name: {run.get(name) for run in runs} for name in set().union(*runs) - {*task.left_out}}
    return _Observed(
        passed={name for name, outcomes in seen.items() if outcomes == {"passed"}},
        failed={name for name, outcomes in seen.items() if outcomes == {"failed"}},
        flaky={name for name, outcomes in seen.items() if len(outcomes) > 1},
        unloaded=unloaded,
        messages=messages,
        first=first,
    )


def _goes_by_exit_code(attempt: Attempt, *, is_runner: bool) -> bool:
    """A runner that reports no test was called wrongly, which shows nothing about the issue."""
    return attempt.unexplained if attempt.outcomes else not (is_runner or attempt.results)


def _why_not(observed: _Observed) -> str:
    if observed.failed:
        return f"Only tests that fail without the test patch too are failing: {name_some(observed.failed, 3)}."
    if observed.flaky:
        return f"No test fails in every run. These are flaky: {name_some(observed.flaky, 3)}."
    if observed.passed:
        return "The tests pass on the base."
    last = " ".join(_COLOURS.sub("", observed.first.output).split())[-200:]
    return f"No test passed or failed. The output ends: {last}"
