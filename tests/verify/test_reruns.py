"""Which runs are made and what they come to, where a function stands for the sandbox."""

from itertools import product
from types import SimpleNamespace
from uuid import uuid4

import pytest

from patchlab.evidence.replies import Invocation, Reply
from patchlab.evidence.report import Command, Report
from patchlab.evidence.results import Results
from patchlab.evidence.verdict import decide
from patchlab.verify.options import VerifyOptions
from patchlab.verify.shortcuts import Shortcuts
from patchlab.verify.trials import try_command
from tests.support.user import here

pytestmark = pytest.mark.pure

WORDS = {"p": "passed", "f": "failed"}
EDITS = SimpleNamespace(touches_tests=True, is_unchanged=lambda _: False, shown=lambda *_: ("", ""))


class CountingSandbox:
    """`results` gives those of the nth run. A count that is kept in the workspace starts again at a reset."""

    spec = SimpleNamespace(workspace=SimpleNamespace(tree=""))

    def __init__(self, results, fix, in_workspace):
        self.results, self.fix, self.in_workspace, self.count = results, fix, in_workspace, 0

    def run(self, _command, *, afresh, **_shortcuts):
        cleared = afresh and self.in_workspace
        self.count = 0 if cleared else self.count
        results = self.results(self.count)
        results.outcomes |= self.fix
        self.count += 1
        code = int("failed" in results.outcomes.values())
        return Reply(code, invocations=[Invocation(results=results)], cleared=cleared)


def judged(before, after, *, in_workspace=False, new_test=False, varied=()):
    """A good fix beside other tests. With `new_test`, only the patch's tests show the fix."""
    origins, sandboxes = ["original", *["patch"] * new_test], {}
    for origin in origins:
        for side, results, fix in (("before", before, "failed"), ("after", after, "passed")):
            sandboxes[origin, side] = CountingSandbox(
                results, {"fix": fix} if origin == origins[-1] else {}, in_workspace
            )
    report = Report(id="", title="", commands=[Command("test")])
    plain = {"known": True, "shortcuts": Shortcuts(), "varied": dict(varied)}
    try_command(here(), report, 0, origins, lambda *key: sandboxes[key], VerifyOptions(), EDITS, **plain)
    classes = {test.id: test.class_ for test in report.tests if test.id != "fix"}
    return decide(report)[0], classes, len(report.runs)


def cycle(letters):
    return lambda n: Results({"t": WORDS[letters[n % len(letters)]]})


FIRST_ONLY = cycle("p" + "f" * 99)
WAYS = [{"in_workspace": kept, "new_test": new} for kept, new in product([False, True], repeat=2)]


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_a_test_that_passes_only_on_a_first_run_can_be_broken(way):
    assert judged(FIRST_ONLY, cycle("f"), **way)[:2] == ("regression", {"t": "regression"})
    assert judged(FIRST_ONLY, FIRST_ONLY, **way)[:2] == (
        "verified",
        {"t": "preserved" if way["in_workspace"] else "flaky"},
    )


@pytest.mark.parametrize("way", WAYS, ids=str)
@pytest.mark.parametrize(("before", "after"), [*product(["pff", "fpf", "ffp"], repeat=2), ("pff", "f")])
def test_a_test_that_passes_once_in_three_runs_is_flaky(before, after, way):
    assert judged(cycle(before), cycle(after), **way)[:2] == ("verified", {"t": "flaky"})


@pytest.mark.parametrize("new_test", [False, True])
@pytest.mark.parametrize("after", ["fpp", "pfp", "ppf", "ffp"])
def test_a_test_that_begins_to_fail_sometimes_is_a_regression_unless_it_was_lucky_before(after, new_test):
    assert judged(cycle("p"), cycle(after), new_test=new_test)[:2] == ("regression", {"t": "regression"})
    assert judged(cycle("p" * 9 + "f"), cycle(after), new_test=new_test)[:2] == ("verified", {"t": "flaky"})


def test_steady_tests_take_three_runs_a_side():
    assert (judged(cycle("p"), cycle("p"))[2], judged(cycle("p"), cycle("f"))[2]) == (6, 6)


def test_a_test_that_varied_before_a_new_start_gets_no_second_chance():
    rare, both = cycle("pppppf"), {"t": {"before", "after"}}
    assert judged(cycle("p"), rare)[0] == judged(cycle("p"), rare, varied=both)[0] == "verified"
    assert judged(cycle("p"), rare, varied={"t": {"after"}})[0] == "regression"
    assert judged(cycle("ffffp"), cycle("p"))[1] == {"t": "fail_to_pass"}
    assert judged(cycle("ffffp"), cycle("p"), varied=both)[1] == {"t": "flaky"}


def subtests(*runs, label=str):
    def results(n):
        parts = {label(place): WORDS[one] for place, one in enumerate(runs[n % len(runs)])}
        return Results({"t": "failed"}, subtests={"t": parts})

    return results


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        (["fppp"], ["ffff"], "regression"),
        (["fppp"], ["pfpp"], "regression"),
        (["fppp"], [""], "regression"),
        (["f"], ["ffff"], "regression"),
        (["fp"], ["fp", "ff"], "regression"),
        (["ffpp"], ["fppp"], "still_failing"),
        (["fp"] * 5 + ["ff"], ["fp", "ff"], "still_failing"),
    ],
)
def test_a_failing_test_does_not_hide_its_subtests(before, after, kind):
    assert judged(subtests(*before), subtests(*after))[1] == {"t": kind}


def test_subtests_with_random_labels_are_counted():
    before, after = (subtests(letters, label=lambda _: str(uuid4())) for letters in ("fpp", "ffp"))
    assert (judged(before, before)[0], judged(before, after)[0]) == ("verified", "regression")


@pytest.mark.parametrize("shape", ["a.py::test[%s]", "x::TestIt/%s", "a.test.js::takes %s well"])
@pytest.mark.parametrize("new_test", [False, True])
def test_a_test_with_a_random_id_is_one_test(shape, new_test):
    def giving(outcome):
        return lambda _: Results({shape % 1: "passed", shape % uuid4(): outcome})

    for outcome, verdict, kind in (("passed", "verified", "preserved"), ("failed", "regression", "regression")):
        found = judged(giving("passed"), giving(outcome), new_test=new_test)
        assert found[:2] == (verdict, {shape % 1: "preserved", shape % "*": kind})


def test_a_parameter_that_the_patch_changes_is_not_taken_for_random():
    before, after = (lambda _, name=name: Results({name: "passed"}) for name in ("t[1]", "t[2]"))
    assert judged(before, after)[1]["t[1]"] == "regression"
