"""Two versions of the tests, with every way in which their runs can go."""

from itertools import product
from types import SimpleNamespace

import pytest

from patchlab.evidence.changes import compare, matches
from patchlab.evidence.classes import Attempt, Trial, classify
from patchlab.evidence.report import ChangedTest, Report
from patchlab.evidence.results import Results
from patchlab.evidence.verdict import decide

pytestmark = pytest.mark.pure

WORDS = {"p": "passed", "f": "failed", "s": "skipped"}
ONCE = ("pffp", "fpf", "ffp")


def trial(before, after, proof):
    """A run for each letter, with the test `t` passed, failed, skipped or missing (m)."""

    def runs(letters, mended):
        outcomes = [{"fix": mended} | ({"t": WORDS[one]} if one in WORDS else {}) for one in letters]
        return [Attempt(int("failed" in one.values()), Results(one)) for one in outcomes]

    return Trial(runs(before, "failed" if proof else "passed"), runs(after, "passed"))


def judged(original, own, *accept, proof=True):
    trials = trial(*original, proof), trial(*own, proof)
    tables = classify(trials[0], "original", 0), classify(trials[1], "patch", 0)
    found = compare(*tables, trials, SimpleNamespace(touches_tests=True, is_unchanged=lambda _: False), accept)
    report = Report(id="", title="", tests=[*found.tests.values()], weakened=found.weakened)
    report.changed_tests = found.changed
    return decide(report)[0], found.tests["t"].class_


def test_a_flaky_old_test_beside_a_fix_is_flaky_whichever_runs_it_passes_in():
    sides = [*product([*ONCE, "fff", "ppp"], repeat=2)]
    sides = [(before, after) for before, after in sides if before != "ppp" or after not in ONCE]
    mixed = [pair for pair in sides if set(pair) & set(ONCE)]
    pairs = [*product(mixed, sides), *product([("fff", "fff"), ("ppp", "ppp"), ("fff", "ppp")], mixed)]
    assert {judged(original, own) for original, own in pairs} == {("verified", "flaky")}


@pytest.mark.parametrize(
    ("original", "own", "alone", "by_glob", "by_id"),
    [
        ("pf", "fp", "tests_changed", "verified", "verified"),
        ("ff", "fp", "tests_changed", "verified", "verified"),
        ("pf", "mm", "regression", "verified", "verified"),
        ("ff", "mm", "tampered", "unproven", "unproven"),
        ("ff", "pp", "tampered", "tampered", "verified"),
        *(("pf", own, "regression", "regression", "regression") for own in ("pp", "ss", "fs", "sp", "ff", "pf")),
        (("ppp", "pfp"), "mm", "regression", "verified", "verified"),
        ("ff", "ss", "tampered", "tampered", "tampered"),
    ],
)
def test_what_accepting_a_test_does(original, own, alone, by_glob, by_id):
    verdicts = [judged(original, own, *accept, proof=False)[0] for accept in ([], ["*"], ["t"])]
    assert verdicts == [alone, by_glob, by_id]


def test_a_flaky_copy_does_not_take_back_a_regression():
    assert judged(("ppp", "fff"), ("fff", "pfp"), "*") == ("regression", "regression")


def test_a_pattern_is_an_id_a_glob_a_file_or_a_function():
    change = ChangedTest("a/t.py::test_x[1-b]", 0, "rewritten")
    fitting = ["a/t.py::test_x[1-b]", "*test_x[1-b]", "a/t.py", "a/t.py::test_x", "[ab]/*"]
    assert [one for one in [*fitting, "a/t", "test_x", "*test_x[2-b]"] if matches(one, change)] == fitting
