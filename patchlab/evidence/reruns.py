"""Deciding which reruns are needed to rule out flakiness."""

from collections.abc import Iterator, Mapping

from patchlab.evidence.changes import Comparison
from patchlab.evidence.classes import History, Trial
from patchlab.evidence.report import Origin, Side, Test

Tables = dict[Origin, dict[str, Test]]
Varied = Mapping[str, set[Side]]  # For each test, the sides on which its runs disagreed.

# Multipliers of the usual number of reruns.
_FLAKY_ELSEWHERE = 3
_PASSED_AT_FIRST = 4
_FAILS_SOMETIMES = 7
_VARIED_EARLIER = 2
_FAILED_EARLIER = 3


def runs_due(
    trials: Mapping[Origin, Trial], tables: Tables, found: Comparison, reruns: int, varied: Varied
) -> list[tuple[Origin, Side]]:
    """The sides that are to run once more. `varied` is what runs that no longer count have shown."""
    limits = [*_rerun_limits(trials, tables, found), *_limits_for_varied(tables, varied)]
    due: list[tuple[Origin, Side]] = []
    for origin, trial in ((origin, trial) for origin, trial in trials.items() if trial.is_complete):
        if any(len(trial.before) <= reruns * times for whose, times, _ in limits if whose == origin):
            due.append((origin, "before"))
        if any(len(trial.after) <= reruns * times for whose, _, times in limits if whose == origin):
            due.append((origin, "after"))
    return due


def should_reuse_files(trial: Trial, reruns: int) -> bool:
    """Whether to run again on the last run's files. If the outcome changes, one extra run is allowed."""
    runs = [trial.before[-1], *trial.carried]
    if any(one.exit_code is None for one in runs):
        return False
    outcomes = [(one.exit_code, one.results and one.results.outcomes) for one in runs]
    return len(trial.carried) < reruns + any(one != outcomes[0] for one in outcomes)


def _rerun_limits(
    trials: Mapping[Origin, Trial], tables: Tables, found: Comparison
) -> Iterator[tuple[Origin, int, int]]:
    """Yield (version of the tests, rerun multiplier before the patch, rerun multiplier after it)."""
    originals = tables.get("original", {})
    failing = {name for name, test in originals.items() if test.after == "failed"}
    if found.changed or found.weakened:
        yield "original", 1, 1
        yield "patch", 1, 1
    for origin, tests in tables.items():
        for name, test in tests.items():
            original = originals.get(name)
            newly_fails = test.after == "failed" and name not in failing
            if newly_fails or test.class_ in ("regression", "fail_to_pass"):
                yield origin, 1, 1
            if newly_fails and original:
                yield "original", 1, 1
            # Another version cannot clear a regression, but if it finds the test flaky, rerun the original.
            if test.class_ == "flaky" and original and original.class_ == "regression":
                yield "original", _FLAKY_ELSEWHERE, _FLAKY_ELSEWHERE
            decided_elsewhere = origin != "original" and original and original.class_ in ("regression", "flaky")
            if test.class_ == "regression" and not decided_elsewhere:
                for history in _histories(trials[origin], name):
                    if history.passes_only_at_first:
                        yield origin, _PASSED_AT_FIRST, _PASSED_AT_FIRST
                    elif "passed" in history.after:
                        yield origin, _FAILS_SOMETIMES, 1


def _limits_for_varied(tables: Tables, varied: Varied) -> Iterator[tuple[Origin, int, int]]:
    """To start again would otherwise give a flaky test a second chance to look steady."""
    for origin, tests in tables.items():
        for name in tests.keys() & varied.keys():
            if tests[name].class_ in ("regression", "fail_to_pass"):
                yield origin, _VARIED_EARLIER, _VARIED_EARLIER
            elif tests[name].class_ == "preserved" and varied[name] == {"after"}:
                yield origin, 0, _FAILED_EARLIER


def _histories(trial: Trial, name: str) -> list[History]:
    """The histories that make this test a regression."""
    if trial.before[0].outcome_of(name) == "missing":
        return [trial.history(lambda one: one.by_exit_code)]
    return [trial.of_test(name), *trial.broken_subtests(name).values()]
