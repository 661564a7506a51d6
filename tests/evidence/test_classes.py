from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patchlab.evidence.classes import EXIT_CODE, Attempt, Trial, classify, combine
from patchlab.evidence.report import Report
from patchlab.evidence.results import Results
from patchlab.evidence.verdict import decide

pytestmark = pytest.mark.pure

WORDS = {"p": "passed", "f": "failed", "s": "skipped"}


def runs(letters):
    """A run for each letter, with the test `t` passed, failed, skipped, missing (m) or cut short (c)."""
    return [
        Attempt(
            None if one == "c" else int(one == "f"),
            Results({"other": "passed"} | ({"t": WORDS[one]} if one in WORDS else {})),
        )
        for one in letters
    ]


def verdict(*tables):
    return decide(Report(id="", title="", tests=[*reduce(combine, tables).values()]))[0]


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        *(
            ("fff", "ppp", "fail_to_pass"),
            ("p", "p", "preserved"),
            ("f", "f", "still_failing"),
            ("f", "s", "still_failing"),
        ),
        *(("p", "f", "regression"), ("p", "s", "regression"), ("p", "m", "regression"), ("ppp", "fsm", "regression")),
        *(
            ("fpf", "ppp", "flaky"),
            ("ppp", "ffp", "regression"),
            ("pff", "fff", "regression"),
            ("pffp", "fff", "flaky"),
            ("fff", "pmp", "flaky"),
        ),
        *(
            ("s", "p", "not_runnable"),
            ("m", "p", "not_runnable"),
            ("c", "p", "not_runnable"),
            ("ff", "pc", "not_runnable"),
        ),
    ],
)
def test_classes(before, after, kind):
    assert classify(Trial(runs(before), runs(after)), "original", 0)["t"].class_ == kind


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.text("pfsmc", min_size=1, max_size=3), min_size=4, max_size=4))
def test_the_patchs_own_tests_never_excuse_a_regression_nor_does_less_than_a_steady_pass_prove(letters):
    judged = classify(Trial(*map(runs, letters[:2])), "original", 0)
    own = classify(Trial(*map(runs, letters[2:])), "patch", 0)
    assert verdict(judged) != "regression" or verdict(judged, own) == "regression"
    assert verdict(judged, own) != "verified" or {"p"} in (set(letters[1]), set(letters[3]))


def test_a_failure_that_no_test_explains_is_kept():
    after = [Attempt(1, Results({"other": "passed", "t": "passed"}))]
    assert classify(Trial(runs("p"), after), "original", 0)[EXIT_CODE].class_ == "regression"
    assert verdict(classify(Trial(runs("f"), after), "original", 0)) == "unproven"


def test_a_test_that_loads_at_last_and_fails_is_no_new_failure():
    before = Attempt(1, Results({"file": "failed"}, unloaded={"file"}))
    after = Attempt(1, Results({"file::mended": "passed", "file::other": "failed"}))
    tests = classify(Trial([before], [after]), "original", 0)
    assert (tests["file::other"].class_, verdict(tests)) == ("still_failing", "verified")


def test_namesakes_are_kept_apart():
    results = Results()
    results.read(
        "a.xml", b'\xef\xbb\xbf<testsuite><testcase name="t"><error/></testcase><testcase name="t"/></testsuite>'
    )
    assert results.outcomes == {"t": "failed", "t #2": "passed"}


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(
            ("a.xml", text)
            for text in ("", "<html/>", "<testsuite>", "<?xml version='1.0' encoding='odd'?><testsuite/>")
        ),
        ("a.xml", f'<!DOCTYPE t [<!ENTITY e0 "laughter">{LAUGHS}]><testsuite name="&e9;"/>'),
        ("a.jest", "{}"),
        ("a.go", "--- PASS: TestIt"),
    ],
)
def test_what_is_not_results_is_refused(name, content):
    with pytest.raises(ValueError):
        Results().read(name, content.encode())
