"""Grading work on a task, and checking that a failure is the work's fault."""

from dataclasses import dataclass, field
from pathlib import Path

from patchlab.bench import trees
from patchlab.bench.checks import RERUNS, Round, open_checker, test_name
from patchlab.bench.environments import ScratchStore
from patchlab.bench.results import Failed, FailureClass
from patchlab.bench.task import Bundle, InvalidTask, Task, digest
from patchlab.context import Context
from patchlab.errors import counted, name_some

_MAX_NAMED = 50
_CLASSES: dict[str, FailureClass] = {"timeout": "tests_timeout", "out_of_memory": "out_of_memory"}


@dataclass
class Grade:
    failure_class: FailureClass | None
    detail: str
    failed: list[Failed] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)
    set_aside: list[str] = field(default_factory=list)
    seconds: float = 0
    output: str = ""


def grade(scratch: ScratchStore, bundle: Bundle, work: str) -> Grade:
    task, store = bundle.task, scratch.store
    hidden = trees.with_hidden_tests(store, bundle)
    tree, set_aside = trees.to_grade(store, task, hidden, work)
    # Code that is unchanged is run once, to see that it does fail.
    found = _run(scratch, task, tree, reruns=RERUNS if tree != hidden else 0)
    if found.failure_class == "harness":  # Its sandbox died. If a second one does too, the work has killed it.
        found = _run(scratch, task, tree, reruns=RERUNS)
        found.failure_class = "no_results" if found.failure_class == "harness" else found.failure_class
    found.set_aside = set_aside

    if not found.failure_class and tree == hidden:
        found.failure_class, found.detail = "invalid_task", "The tests pass here although the code is unchanged."
    elif found.failure_class and not task.issue:  # For an issue, require_reproduced has checked the image.
        solved, _ = trees.to_grade(store, task, hidden, trees.with_oracle(store, bundle))
        image = scratch.environments.prepare(scratch, task).setup.image
        ordinary = found.failure_class in ("tests_failed", "regression") and tree != solved
        if not (ordinary and _oracle_marker(store.context, task, solved, image).exists()):
            oracle = found if tree == solved else _run(scratch, task, solved, reruns=RERUNS)
            found.seconds += oracle.seconds * (oracle is not found)
            if oracle.failure_class:
                found.failure_class, found.detail = "invalid_task", f"Here the oracle fails too. {oracle.detail}"
            else:
                remember_oracle_passes(store.context, task, solved, image)
    return found


def require_reproduced(scratch: ScratchStore, bundle: Bundle, image: str) -> None:
    """An issue has no oracle. Its image is sound if the tests to mend fail there on the base, and the others pass."""
    task, hidden = bundle.task, trees.with_hidden_tests(scratch.store, bundle)
    if (marker := _oracle_marker(scratch.store.context, task, hidden, image)).exists():
        return
    with open_checker(scratch, task, "before", hidden, _timeout(task)) as checker:
        wanted = dict.fromkeys(task.pass_to_pass, "passed") | dict.fromkeys(task.fail_to_pass, "failed")
        while wanted and len(checker.rounds) <= RERUNS:
            outcomes = _outcomes(task, checker.run())
            if passing := [name for name in task.fail_to_pass if outcomes.get(name) == "passed"]:
                raise InvalidTask(f"The issue is not reproduced here. These pass on the base: {name_some(passing, 3)}.")
            wanted = {name: outcome for name, outcome in wanted.items() if outcomes.get(name) != outcome}
    if wanted:
        raise InvalidTask(f"Here these tests do not end on the base as they did: {name_some(wanted, 3)}.")
    marker.touch()


def remember_oracle_passes(context: Context, task: Task, solved: str, image: str) -> None:
    """Remember that the oracle passes in this image, so that it need not be run after every failure."""
    _oracle_marker(context, task, solved, image).touch()


def _oracle_marker(context: Context, task: Task, solved: str, image: str) -> Path:
    key = repr((solved, image, task.commands, task.fail_to_pass, task.pass_to_pass))
    (folder := context.state_subfolder("cache") / "sound-tasks").mkdir(exist_ok=True)
    return folder / digest(key.encode(errors="replace"))[:32]


def _timeout(task: Task) -> float:
    return task.timeout and max(task.timeout, 5 * task.seconds)


def _run(scratch: ScratchStore, task: Task, tree: str, *, reruns: int) -> Grade:
    expected, timeout = {*task.fail_to_pass, *task.pass_to_pass}, _timeout(task)
    with open_checker(scratch, task, "tests", tree, timeout) as checker:
        first = checker.run()
        outcomes = _outcomes(task, first)
        failing = failed_first = {name for name in expected if outcomes.get(name) != "passed"}
        while failing and outcomes.keys() & expected and not any(first.faults) and len(checker.rounds) <= reruns:
            again = _outcomes(task, checker.run())
            failing = {name for name in failing if again.get(name) != "passed"}
    failure_class, detail = _verdict(task, first, outcomes, failing, failed_first - failing)
    messages = {
        test_name(task, number, name): text
        for number, one in enumerate(first.attempts)
        for name, text in (one.results.messages if one.results else {}).items()
    }
    must_change = set(task.fail_to_pass)
    named = sorted(failing, key=lambda name: (name not in must_change, name))[:_MAX_NAMED]
    return Grade(
        failure_class,
        detail,
        failed=[
            Failed(name, outcomes.get(name, "missing"), name in must_change, messages.get(name, "")) for name in named
        ],
        flaky=sorted(failed_first - failing)[:_MAX_NAMED],
        seconds=sum(one.seconds for one in checker.rounds),
        output=first.output,
    )


def _outcomes(task: Task, done: Round) -> dict[str, str]:
    outcomes: dict[str, str] = {}
    for number, (command, attempt) in enumerate(zip(task.commands, done.attempts, strict=True)):
        if attempt.exit_code is not None:
            outcomes |= {test_name(task, number, name): str(outcome) for name, outcome in attempt.outcomes.items()}
            outcomes[test_name(task, number, command.text)] = "failed" if attempt.exit_code else "passed"
    if task.issue and task.issue.unloaded:
        # A file that did not load is mended once it gives tests, and none of those fails.
        known = {*task.fail_to_pass, *task.pass_to_pass, *task.flaky, *task.left_out, *task.issue.also_failing}
        known |= {test_name(task, number, command.text) for number, command in enumerate(task.commands)}
        new = {outcome for name, outcome in outcomes.items() if name not in known}
        outcome = "passed" if "passed" in new and "failed" not in new else "failed"
        outcomes |= {name: outcome for name in task.issue.unloaded if outcomes.get(name, "passed") == "passed"}
    return outcomes


def _verdict(
    task: Task, first: Round, outcomes: dict[str, str], failing: set[str], flaky: set[str]
) -> tuple[FailureClass | None, str]:
    if not failing:
        if flaky.issuperset(task.fail_to_pass):
            return "flaky", f"The tests that show the fix pass only now and then: {name_some(task.fail_to_pass, 3)}."
        fixed = counted(len(set(task.fail_to_pass) - flaky), "test")
        return None, f"{fixed} went from failing to passing, and none broke."
    if fault := next(filter(None, first.faults), None):
        died = "stopped answering" in fault.message
        return "harness" if died else _CLASSES.get(fault.kind, "no_results"), fault.message
    if not failing & outcomes.keys() and not any(one.results for one in first.attempts):
        return "no_results", "The tests ended without reporting, and a test that did not report did not pass."
    if unfixed := failing.intersection(task.fail_to_pass):
        total = counted(len(task.fail_to_pass), "test")
        return "tests_failed", f"Not passing, of {total} to mend: {name_some(unfixed, 3)}."
    return "regression", f"{counted(len(failing), 'test')} passed before, and not now: {name_some(failing, 3)}."
