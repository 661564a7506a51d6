"""Classing each test of one command by what its runs said, before and after a patch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec import structs

from patchlab.evidence.report import Class, Origin, Standing, Test
from patchlab.evidence.results import Results

EXIT_CODE = "(the command's exit code)"


@dataclass(frozen=True)
class Attempt:
    exit_code: int | None  # None if it was cut short, or left results that cannot be read.
    results: Results | None  # None if it wrote none.
    crashed: frozenset[int] = frozenset()  # Which of the runners that it started ended without results.
    hidden_failure: bool = False  # Whether one of them failed although none of its tests did.
    rest_failed: bool = False  # Whether it failed even with the runners' reported failures set aside.

    @property
    def unexplained(self) -> bool:
        """Whether it failed although no test did."""
        without_failure = self.results and "failed" not in self.results.outcomes.values()
        return self.hidden_failure or bool(self.exit_code and without_failure and not self.crashed)


@dataclass(frozen=True)
class Trial:
    """One version of the tests, run on both sides."""

    before: Sequence[Attempt]
    after: Sequence[Attempt]

    @property
    def has_results(self) -> bool:
        return any(one.results for one in (*self.before, *self.after))

    @property
    def is_whole(self) -> bool:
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
        return not any(one.results and one.results.outcomes for one in (*self.before, *self.after))


def class_of(before: Standing, after: Standing) -> Class:
    if "unknown" in (before, after):
        return "not_runnable"
    if "mixed" in (before, after):
        return "flaky"
    if before == "passed":
        return "preserved" if after == "passed" else "regression"
    if before == "failed":
        return "fail_to_pass" if after == "passed" else "still_failing"
    return "still_failing" if after == "failed" else "not_runnable"


def classify(trial: Trial, origin: Origin, command: int) -> dict[str, Test]:
    reported = [one.results for one in (*trial.after, *trial.before) if one.results]
    names = dict.fromkeys(name for results in reported for name in results.outcomes)
    messages = {name: text for results in reversed(reported) for name, text in results.messages.items()}
    # A test whose file did not load or build without the patch, and does with it, failed before.
    mended = set.difference(*trial.unloaded)
    revived = frozenset.intersection(*(one.crashed for one in trial.before)).difference(
        *(o.crashed for o in trial.after)
    )
    loads_now = bool(mended or revived) or all(one.exit_code and not one.results for one in trial.before)
    tests = {}
    for name in names:
        before, after = _standing(trial.before, name), _standing(trial.after, name)
        if name in mended and after == "missing":
            continue
        if loads_now and (before, after) == ("missing", "failed"):
            before = "failed"
        kind = "fail_to_pass" if loads_now and (before, after) == ("missing", "passed") else class_of(before, after)
        tests[name] = Test(name, before, after, kind, origin, command, messages.get(name, ""))
    if any(one.unexplained for one in trial.after) and not trial.is_empty:
        tests[EXIT_CODE] = by_exit_code(trial, EXIT_CODE, origin, command)
    elif _rest_breaks(trial) and all(t.before == "failed" or t.after in ("passed", "skipped") for t in tests.values()):
        tests[EXIT_CODE] = Test(EXIT_CODE, "passed", "failed", "regression", origin, command)
    return tests


def _rest_breaks(trial: Trial) -> bool:
    """Whether a step that reports no tests fails with the patch, where a test that still fails would hide that."""
    passed = all(one.exit_code is not None and not one.rest_failed for one in trial.before)
    return passed and not trial.crashes_after and all(one.rest_failed for one in trial.after) and not trial.is_empty


def by_exit_code(trial: Trial, name: str, origin: Origin, command: int) -> Test:
    before, after = (
        _agreed({"unknown" if one.exit_code is None else "failed" if one.exit_code else "passed" for one in side})
        for side in (trial.before, trial.after)
    )
    return Test(name, before, after, class_of(before, after), origin, command)


def _standing(attempts: Sequence[Attempt], name: str) -> Standing:
    return _agreed(
        {
            "unknown"
            if one.exit_code is None
            else one.results.outcomes.get(name, "missing")
            if one.results
            else "missing"
            for one in attempts
        }
    )


def _agreed(said: set[Standing]) -> Standing:
    if "unknown" in said:
        return "unknown"
    if len(said) == 1:
        return said.pop()
    return "mixed" if "passed" in said else "failed" if "failed" in said else "missing"


def combine(judged: Mapping[str, Test], further: Mapping[str, Test]) -> dict[str, Test]:
    """Add another version of the tests. It can add proof or fault, and can take back no fault that was found."""
    tests = dict(judged)
    for name, test in further.items():
        known = judged.get(name)
        if known is None:
            tests[name] = test
        elif known.class_ in ("flaky", "regression", "updated"):
            continue
        elif test.class_ == "flaky" and (known.before == "failed" or known.class_ == "preserved"):
            tests[name] = structs.replace(test, origin=known.origin)
        elif (known.after == "passed" and test.after == "failed") or (
            known.class_ in ("preserved", "not_runnable") and (test.before, test.after) == ("failed", "passed")
        ):
            tests[name] = test
    return tests
