"""Finding out whether a task is valid, and which of its tests say so."""

import re
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from patchlab.bench import trees
from patchlab.bench.checks import RERUNS, Checker, open_checker, test_name
from patchlab.bench.environments import ScratchStore
from patchlab.bench.grading import remember_oracle_passes
from patchlab.bench.task import Bundle, InvalidTask, Task
from patchlab.errors import name_some
from patchlab.evidence.classes import Trial, by_exit_code, classify
from patchlab.evidence.random_ids import with_stable_ids
from patchlab.evidence.report import Test
from patchlab.verify.changed_functions import changed_functions
from patchlab.verify.commands import read_command
from patchlab.verify.selection import disagreements, may_select, needless_tests
from patchlab.workspace.store import Store

_PASSES_ANYWAY = "Its tests pass without the fix, or are skipped."


class _RunsDisagree(Exception):
    def __init__(self, tests: set[str]) -> None:
        super().__init__()
        self.tests = tests


def validate(scratch: ScratchStore, bundle: Bundle) -> Bundle:
    """Return the task with its lists of tests filled in, or raise InvalidTask."""
    task, store = bundle.task, scratch.store
    trees.require_files(store, task)
    hidden = trees.with_hidden_tests(store, bundle)
    solved, _ = trees.to_grade(store, task, hidden, trees.with_oracle(store, bundle))
    if solved == hidden:
        raise InvalidTask("The oracle changes no code.")
    environment = scratch.environments.prepare(scratch, task)
    try:
        tests, before, after = _run(scratch, task, hidden, solved, changed_functions(store, hidden, [solved]), set())
    except _RunsDisagree as error:
        tests, before, after = _run(scratch, task, hidden, solved, (), error.tests)
    if not _named(tests, "fail_to_pass"):
        raise InvalidTask(f"{_why_not(task, tests, before, after)} {environment.problem}".strip())
    counted = [test for test in tests.values() if test.class_ in ("fail_to_pass", "preserved")]
    task = structs.replace(
        task,
        fail_to_pass=_named(tests, "fail_to_pass"),
        pass_to_pass=_named(tests, "preserved"),
        flaky=sorted(name for name, test in tests.items() if "mixed" in (test.before, test.after)),
        by_exit_code=any(test.id == task.commands[test.command].text for test in counted),
        installed=not environment.problem,
        seconds=round(max(one.seconds for one in after.rounds), 2),
    )
    remember_oracle_passes(store.context, task, solved, environment.setup.image)
    return replace(bundle, task=task)


def _run(
    scratch: ScratchStore, task: Task, hidden: str, solved: str, watch: Sequence[str], varied: set[str]
) -> tuple[dict[str, Test], Checker, Checker]:
    """With `watch`, reruns leave out the tests that the fix does not reach, and must agree with the first runs.

    A test that has `varied` in earlier sandboxes needs twice the reruns to count as mended.
    """
    with open_checker(scratch, task, "before", hidden, task.timeout) as before:
        first = before.run()
        if all(one.exit_code == 0 and "failed" not in one.outcomes.values() for one in first.attempts):
            raise InvalidTask(_PASSES_ANYWAY)
        with open_checker(scratch, task, "after", solved, task.timeout) as after:
            needless = {
                number: needless_tests([first.replies[number]], [reply])
                for number, reply in enumerate(after.run(watch).replies)
                if may_select(task.commands, number)
            }
            tests = _classified(scratch.store, hidden, before, after)
            while (mended := _named(tests, "fail_to_pass")) and len(after.rounds) <= RERUNS * (
                1 if varied.isdisjoint(mended) else 2
            ):
                before.run(leave_out=needless)
                after.run(leave_out=needless)
                if any(needless.values()) and (differing := _varying(before) | _varying(after)):
                    raise _RunsDisagree(differing)
                tests = _classified(scratch.store, hidden, before, after)
    return tests, before, after


def _varying(checker: Checker) -> set[str]:
    by_command = zip(*(one.attempts for one in checker.rounds), strict=True)
    return {
        test_name(checker.task, number, name)
        for number, attempts in enumerate(by_command)
        for name in disagreements(*with_stable_ids([attempts]))
    }


def _classified(store: Store, hidden: str, before: Checker, after: Checker) -> dict[str, Test]:
    task, tests = before.task, dict[str, Test]()
    for number, command in enumerate(task.commands):
        trial = Trial(*([one.attempts[number] for one in side.rounds] for side in (before, after)))
        if trial.has_results or read_command(store, hidden, command).names_runner:
            found = classify(trial, "original", number)
        else:
            found = {command.text: by_exit_code(trial, command.text, "original", number)}
        tests |= {test_name(task, number, name): test for name, test in found.items()}
    return {name: test for name, test in tests.items() if name not in task.left_out}


def _named(tests: dict[str, Test], kind: str) -> list[str]:
    return sorted(name for name, test in tests.items() if test.class_ == kind)


def _why_not(task: Task, tests: dict[str, Test], before: Checker, after: Checker) -> str:
    for side, checker in (("With", after), ("Without", before)):
        if fault := next((fault for one in checker.rounds for fault in one.faults if fault), None):
            message = fault.message.removeprefix("With the patch, ")
            return f"{side} the fix, {message}" if fault.kind != "missing_tool" else message
    if len(after.rounds) > 1:
        return f"The tests that the fix mends are flaky: {name_some(_named(tests, 'flaky'), 3)}."
    if not any(test.after == "passed" for test in tests.values()):
        text = next((test.message for test in tests.values() if test.message), after.rounds[0].output)
        last = " ".join(re.sub(r"\x1b\[[0-9;]*m", "", text).split())[-200:]
        return f"No test passes even with the fix. The output ends: {last}"
    if failing := _named(tests, "still_failing"):
        return f"No test goes from failing to passing. These fail with the fix too: {name_some(failing, 3)}."
    return _PASSES_ANYWAY
