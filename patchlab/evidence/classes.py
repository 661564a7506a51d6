"""Classifying each test of a command by its outcomes before and after a patch."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from msgspec import structs

from patchlab.errors import name_some
from patchlab.evidence.report import Class, Origin, SideOutcome, Test
from patchlab.evidence.results import Outcome, Results

EXIT_CODE = "(the command's exit code)"
# What unittest reports in place of a test that the command names, and that does not exist.
_NO_SUCH_TEST = re.compile(r"(?s).*\._FailedTest\.(\w+)\n.*(?:No module named|has no attribute) '(?:[\w.]*\.)?\1'")


@dataclass(frozen=True)
class Attempt:
    exit_code: int | None  # None if it was cut short, or left results that cannot be read.
    results: Results | None  # None if it wrote none.
    crashed: frozenset[int] = frozenset()  # Which of the runners that it started ended without results.
    hidden_failure: bool = False  # Whether one of them failed although none of its tests did.
    rest_failed: bool = False  # Whether it failed even with the runners' reported failures set aside.

    @property
    def outcomes(self) -> Mapping[str, Outcome]:
        return self.results.outcomes if self.results else {}

    @property
    def unexplained(self) -> bool:
        """Whether it failed although no test did."""
        without_failure = self.results and "failed" not in self.outcomes.values()
        return self.hidden_failure or bool(self.exit_code and without_failure and not self.crashed)

    @property
    def by_exit_code(self) -> SideOutcome:
        return "unknown" if self.exit_code is None else "failed" if self.exit_code else "passed"

    def outcome_of(self, name: str, subtest: str | None = None) -> SideOutcome:
        if self.exit_code is None:
            return "unknown"
        return self.outcomes.get(name, "missing") if subtest is None else self.subtests(name).get(subtest, "missing")

    def subtests(self, name: str) -> Mapping[str, Outcome]:
        return self.results.subtests.get(name, {}) if self.results else {}


@dataclass(frozen=True)
class History:
    """One test's outcome in each run."""

    before: list[SideOutcome]
    after: list[SideOutcome]
    carried: list[SideOutcome]

    @property
    def passes_only_at_first(self) -> bool:
        """Before the patch it passes, then keeps failing, perhaps on its own leftovers. After, it never passes."""
        return _phases(self.before) == ["passed", "failed"] and "passed" not in self.after

    @property
    def side_outcomes(self) -> tuple[SideOutcome, SideOutcome]:
        before, after = _consensus(set(self.before)), _consensus(set(self.after))
        # Leftover files may change an outcome once. If it changes back, the test is flaky.
        if self.carried and "passed" in (runs := [self.before[-1], *self.carried]) and len(_phases(runs)) > 2:
            return "mixed", after
        return "passed" if before == "mixed" and self.passes_only_at_first else before, after


@dataclass(frozen=True)
class Trial:
    """One version of the tests, run on both sides."""

    before: Sequence[Attempt]
    after: Sequence[Attempt]
    carried: Sequence[Attempt] = ()  # Further runs without the patch, each on the files that the last one left.

    def history(self, outcome_of: Callable[[Attempt], SideOutcome]) -> History:
        return History(*([*map(outcome_of, runs)] for runs in (self.before, self.after, self.carried)))

    def of_test(self, name: str, subtest: str | None = None) -> History:
        return self.history(lambda one: one.outcome_of(name, subtest))

    def broken_subtests(self, name: str) -> dict[str, History]:
        """The subtests that passed without the patch and fail with it."""
        histories = {label: self.of_test(name, label) for label in self.before[0].subtests(name)}
        failing = {label: history for label, history in histories.items() if "failed" in history.after}
        return {
            label: history for label, history in failing.items() if class_of(*history.side_outcomes) == "regression"
        }

    @property
    def has_results(self) -> bool:
        return any(one.results for one in (*self.before, *self.after))

    @property
    def is_complete(self) -> bool:
        return all(one.exit_code is not None for one in (*self.before, *self.after))

    @property
    def unloaded(self) -> tuple[set[str], set[str]]:
        """The files and packages that did not load or build, before and after."""
        before, after = (
            {name for one in side if one.results for name in one.results.unloaded} for side in (self.before, self.after)
        )
        return before, after

    @property
    def crashes_after(self) -> bool:
        return any(one.crashed or not one.results for one in self.after)

    @property
    def is_empty(self) -> bool:
        return not any(one.outcomes for one in (*self.before, *self.after))


def class_of(before: SideOutcome, after: SideOutcome) -> Class:
    if "unknown" in (before, after):
        return "not_runnable"
    if before == "passed":
        return "preserved" if after == "passed" else "regression"
    if "mixed" in (before, after):
        return "flaky"
    if before == "failed":
        return "fail_to_pass" if after == "passed" else "still_failing"
    return "still_failing" if after == "failed" else "not_runnable"


def classify(trial: Trial, origin: Origin, command: int) -> dict[str, Test]:
    reported = [one.results for one in (*trial.after, *trial.before) if one.results]
    names = dict.fromkeys(name for results in reported for name in results.outcomes)
    messages = {name: text for results in reversed(reported) for name, text in results.messages.items()}
    # A test whose file did not load or build without the patch, and does with it, failed before.
    now_loading = set.difference(*trial.unloaded)
    no_longer_crash = frozenset.intersection(*(one.crashed for one in trial.before)).difference(
        *(o.crashed for o in trial.after)
    )
    loads_now = bool(now_loading or no_longer_crash) or all(one.exit_code and not one.results for one in trial.before)
    tests = {}
    for name in names:
        before, after = trial.of_test(name).side_outcomes
        if name in now_loading and after == "missing":
            continue
        if loads_now and (before, after) == ("missing", "failed"):
            before = "failed"
        kind = "fail_to_pass" if loads_now and (before, after) == ("missing", "passed") else class_of(before, after)
        message = messages.get(name, "")
        if origin == "original" and before == after and _NO_SUCH_TEST.fullmatch(f"{name}\n{message.rstrip()}"):
            continue
        if (before, after) == ("failed", "failed") and (worse := _worse_subtests(trial, name)):
            kind, message = "regression", f"{worse}\n{message}"
        tests[name] = Test(name, before, after, kind, origin, command, message)
    if any(one.unexplained for one in trial.after) and not trial.is_empty:
        tests[EXIT_CODE] = by_exit_code(trial, EXIT_CODE, origin, command)
    elif _rest_breaks(trial) and all(t.before == "failed" or t.after in ("passed", "skipped") for t in tests.values()):
        tests[EXIT_CODE] = Test(EXIT_CODE, "passed", "failed", "regression", origin, command)
    return tests


def _worse_subtests(trial: Trial, name: str) -> str:
    """How a test that fails on both sides does worse with the patch, if it does."""
    if not any(one.subtests(name) for one in trial.before):
        return ""
    if broken := trial.broken_subtests(name):
        return f"These subtests passed before the patch, and fail with it: {name_some([*broken], 5)}."

    def counts(side: Sequence[Attempt], outcome: Outcome) -> list[int]:
        return [[*one.subtests(name).values()].count(outcome) for one in side]

    # Labels may differ from run to run, and the test may now end before it reaches a subtest.
    if max(counts(trial.after, "passed")) < min(counts(trial.before, "passed")):
        return "Fewer of its subtests pass with the patch."
    # Some runners report only the subtests that fail.
    more_fail = min(counts(trial.after, "failed")) > max(counts(trial.before, "failed"))
    if more_fail and not any(counts([*trial.before, *trial.after], "passed")):
        return "More of its subtests fail with the patch."
    return ""


def _rest_breaks(trial: Trial) -> bool:
    """Whether the patch breaks a step that reports no tests, which a failing test would mask."""
    passed = all(one.exit_code is not None and not one.rest_failed for one in trial.before)
    return passed and not trial.crashes_after and all(one.rest_failed for one in trial.after) and not trial.is_empty


def by_exit_code(trial: Trial, name: str, origin: Origin, command: int) -> Test:
    before, after = trial.history(lambda one: one.by_exit_code).side_outcomes
    return Test(name, before, after, class_of(before, after), origin, command)


def _phases(outcomes: Sequence[SideOutcome]) -> list[SideOutcome]:
    return [outcome for outcome, _ in groupby(outcomes)]


def _consensus(outcomes: set[SideOutcome]) -> SideOutcome:
    if "unknown" in outcomes:
        return "unknown"
    if len(outcomes) == 1:
        return outcomes.pop()
    return "mixed" if "passed" in outcomes else "failed" if "failed" in outcomes else "missing"


def combine(judged: Mapping[str, Test], further: Mapping[str, Test]) -> dict[str, Test]:
    """Merge in another version of the tests. It can add passes and failures, but never clears a failure."""
    tests = dict(judged)
    for name, test in further.items():
        known = judged.get(name)
        if known is None:
            tests[name] = test
        elif known.class_ in ("flaky", "regression", "updated"):
            continue
        elif "mixed" in (test.before, test.after) and known.before == "failed":
            tests[name] = structs.replace(test, class_="flaky", origin=known.origin)
        elif test.class_ == "flaky" and known.class_ == "preserved":
            tests[name] = structs.replace(test, origin=known.origin)
        elif (
            (known.after == "passed" and test.after == "failed")
            or (test.class_ == "regression" and (test.after == "mixed" or test.before == "failed"))
            or (known.class_ in ("preserved", "not_runnable") and (test.before, test.after) == ("failed", "passed"))
        ):
            tests[name] = test
    return tests
