"""Running the sides at once, leaving tests out and remembering a baseline, none of which may change a verdict."""

import threading
from types import SimpleNamespace

import pytest

from patchlab.evidence.replies import Invocation, Reply
from patchlab.evidence.report import Command, Report
from patchlab.evidence.results import Results
from patchlab.evidence.verdict import decide
from patchlab.verify import command_runs
from patchlab.verify.baselines import BaselineFile
from patchlab.verify.options import VerifyOptions
from patchlab.verify.shortcuts import Shortcuts, StartAgain
from patchlab.verify.trials import try_command
from tests.support.calc import BUGGY, FIXED, WITH_PYTEST
from tests.support.user import here

EDITS = SimpleNamespace(touches_tests=True, is_unchanged=lambda _: False, shown=lambda *_: ("", ""))


class LongSandbox:
    """`tests` say whether they pass in a run. Those that are named `far` never call the patch's functions."""

    spec = SimpleNamespace(workspace=SimpleNamespace(tree=""))

    def __init__(self, tests, side, together, fault):
        self.tests, self.side, self.together, self.fault, self.count = tests, side, together, fault, 0

    def run(self, _command, *, afresh, shared, watch, leave_out):
        if shared:
            self.together.wait(10)
        run = SimpleNamespace(after=self.side == "after", number=self.count, shared=shared, partial=bool(leave_out))
        self.count += 1
        outcomes = {name: "passed" if name in leave_out or test(run) else "failed" for name, test in self.tests.items()}
        far = [name for name in outcomes if name.startswith("far")] if watch else None
        invocation = Invocation(results=Results(outcomes), left_out=len(leave_out), unaffected=far)
        return Reply(int("failed" in outcomes.values()), 20, invocations=[invocation], **self.fault if shared else {})


@pytest.fixture
def judge(monkeypatch):
    monkeypatch.setattr(command_runs, "SHORT_SECONDS", 0)

    def judge(tests, shortcuts, **fault):
        together, report = threading.Barrier(2), Report(id="earlier", title="", commands=[Command("test")])
        tests = {"far": lambda _: True} | tests
        sandboxes = {side: LongSandbox(tests, side, together, fault) for side in ("before", "after")}
        keywords = {"known": True, "shortcuts": shortcuts, "varied": {}}
        try_command(here(), report, 0, ["original"], lambda _, at: sandboxes[at], VerifyOptions(), EDITS, **keywords)
        return decide(report)[0], {test.id: test.class_ for test in report.tests}, [run.left_out for run in report.runs]

    return judge


ALL, FIX = Shortcuts(2, ["a.py:one"]), {"fix": lambda run: run.after}


@pytest.mark.pure
@pytest.mark.parametrize(
    ("tests", "left_out"),
    [
        (FIX, [0, 0, 1, 1, 1, 1]),
        (FIX | {"broken": lambda run: not run.after, "far and failing": lambda _: False}, [0, 0, 1, 1, 1, 1]),
        ({"failing": lambda _: False}, [0, 0, 1, 1]),
        ({"passing": lambda _: True}, [0, 0]),
        ({"far, yet mended": lambda run: run.after}, [0] * 6),
    ],
)
def test_steady_tests_get_the_classes_that_whole_runs_give(judge, tests, left_out):
    assert judge(tests, ALL) == (*judge(tests, Shortcuts())[:2], left_out)


@pytest.mark.pure
@pytest.mark.parametrize(
    ("tests", "fault"),
    [
        (FIX | {"needs another first": lambda run: not run.partial}, {}),
        (FIX | {"breaks now and then": lambda run: not (run.after and run.number == 2)}, {}),
        ({"too slow beside another": lambda run: not run.shared}, {}),
        ({"seems mended": lambda run: run.after or not run.shared}, {}),
        ({"broken, and too slow": lambda run: not (run.shared or run.after)}, {}),
        (FIX, {"out_of_memory": True}),
        (FIX, {"crowded": True}),
    ],
)
def test_runs_that_a_shortcut_may_have_changed_do_not_count(judge, tests, fault):
    with pytest.raises(StartAgain):
        judge(tests, ALL, **fault)


@pytest.mark.pure
def test_a_stale_baseline_is_noticed_and_forgotten(judge, user):
    remembering = Shortcuts(1, ALL.watch, {("original", "before"): BaselineFile(user.folder / "baseline-a")})
    broken = FIX | {"dated": lambda run: not run.after}
    assert judge(FIX | {"dated": lambda _: False}, remembering)[::2] == ("verified", [0, 0, 1, 1, 1, 1])
    assert judge(FIX | {"dated": lambda _: False}, remembering)[::2] == ("verified", [0, 1, 1, 1, 1, 1])
    with pytest.raises(StartAgain):
        judge(broken, remembering)
    assert judge(broken, remembering)[::2] == ("regression", [0, 0, 1, 1, 1, 1])


SUITE = """import calc, os, time, unittest
class T(unittest.TestCase):
    def test_calls(self): calc.add(1, 1)
    def test_far(self): T.ran = True; time.sleep(1.1); assert calc.one() == 1
    def test_process(self): os.system("true")
    def test_sum(self): assert calc.add(1, 2) == 3 and ("ORDER" not in os.environ or T.ran)
"""


@pytest.mark.xdist_group("grading")
def test_real_runners_leave_out_only_what_the_patch_cannot_reach_and_order_brings_whole_runs_back(user):
    user.add_tool("tester", WITH_PYTEST)
    project = user.repository(files={"calc.py": BUGGY, "test_s.py": SUITE, "run.sh": "python3 -m pytest"})
    patch = project.patch({"calc.py": FIXED})

    def judge(command):
        report = user.verify(project, "--patch", patch, "--tool=tester", f"--test={command}", "--reruns=1")
        assert (report["verdict"], [*report["classes"].values()]) == ("verified", [*["preserved"] * 3, "fail_to_pass"])
        return [(run["left_out"], run["remembered"]) for run in report["runs"]], " ".join(report["notes"])

    assert judge("sh run.sh")[0] == [(0, False), (0, False), (1, False), (1, False)]
    runs, notes = judge("sh run.sh")
    assert (runs[:2], "remembered" in notes) == ([(0, False), (1, True)], True)
    runs, notes = judge("ORDER=1 python3 -m unittest")
    assert (set(runs), "other outcomes in a rerun: test_s.T.test_sum" in notes) == ({(0, False)}, True)


SHARING = """import calc, functools, subprocess, sys, time
def test_far(): time.sleep(1.1)
def test_sum(): assert calc.add(1, 2) == 3
def test_starts(): sys.numbers = calc.count(); next(sys.numbers)
def test_resumes(): next(sys.numbers)
def test_cached(): "--strict-config" in sys.argv and cached(1, 1)
def test_starts_worker(): sys.worker = subprocess.Popen("cat", stdin=subprocess.PIPE)
def test_uses_worker(): pass
cached = functools.cache(lambda a, b: calc.add(a, b))
"""


@pytest.mark.xdist_group("grading")
@pytest.mark.parametrize(
    ("command", "left_out"),
    [
        ("python3 -m pytest", 2),  # test_far and test_cached
        ("python3 -m pytest --strict-config", 0),
        ("python3 -c 'import calc, pytest; exit(pytest.main([]))'", 0),
    ],
)
def test_a_test_that_may_reach_the_patch_through_what_is_shared_is_rerun(user, command, left_out):
    user.add_tool("tester", WITH_PYTEST)
    count = "def count():\n    yield 1\n    yield {}\n"
    project = user.repository(files={"calc.py": BUGGY + count.format(2), "test_s.py": SHARING})
    patch = project.patch({"calc.py": FIXED + count.format(3)})
    report = user.verify(project, "--patch", patch, "--tool=tester", f"--test={command}", "--reruns=1")
    assert (report["verdict"], report["runs"][-1]["left_out"]) == ("verified", left_out)
