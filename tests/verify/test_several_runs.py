"""Commands that start a runner more than once, with real pytest and unittest."""

import pytest

from tests.support.calc import ADD, BROKEN, BUGGY, FIXED, ONE, WITH_PYTEST

pytestmark = pytest.mark.xdist_group("grading")

PYTEST = "python3 -m pytest -q -p no:cacheprovider"
SAME = "import calc\ndef test_it(): assert calc.%s\n"
BY_VARIABLE = "import calc, os\ndef test_it(): assert eval(os.environ['CLAIM'])\n"
UNITTEST = "import calc, unittest\nclass T(unittest.TestCase):\n    def test_it(self): assert calc.%s\n"
HOLDS, MENDED, NEVER = "one() == 1", "add(1, 2) == 3", "one() == 9"


@pytest.fixture
def judge(user):
    """Each command's classes, and the report."""
    user.add_tool("tester", WITH_PYTEST)

    def judge(files, changes, *commands, reruns=0):
        project = user.repository(files={"calc.py": BUGGY, ".gitignore": "__pycache__\n"} | files)
        flags = ["--tool=tester", f"--reruns={reruns}", *(f"--test={one}" for one in commands)]
        report = user.verify(project, "--patch", project.patch(changes), *flags)
        tables = [{t["id"]: t["class"] for t in report["tests"] if t["command"] == n} for n in range(len(commands))]
        return tables, report

    return judge


def test_every_run_of_pytest_is_read_however_it_is_started(judge):
    nested = "import subprocess\ndef test_outer(): subprocess.run('python3 -m pytest -q integ'.split())\n"
    files = {"unit/test_a.py": ONE, "integ/test_b.py": f"import calc\n{ADD}", "test_v.py": BY_VARIABLE}
    files |= {"a/test_x.py": SAME % HOLDS, "b/test_x.py": SAME % MENDED, "test_n.py": nested}
    # The two runs begin in another order with the patch.
    first, second = (f"CLAIM='calc.{claim}' {PYTEST} test_v.py" for claim in (HOLDS, MENDED))
    racing = f"(grep -q + calc.py && sleep 1; {first}) & (grep -q + calc.py || sleep 1; {second}) & wait"
    (plain, chained, folders, parallel, outer), report = judge(
        files,
        {"calc.py": BROKEN},
        f"{PYTEST} unit; {PYTEST} integ",
        f"{PYTEST} integ --junitxml=own.xml && grep -q test_add own.xml && {PYTEST} -x unit",
        f"export PYTHONPATH=$PWD; (cd a; {PYTEST}); cd b; {PYTEST}",
        racing,
        f"{PYTEST} test_n.py",
    )
    assert plain == chained == {"unit/test_a.py::test_one": "regression", "integ/test_b.py::test_add": "fail_to_pass"}
    assert folders == {"a::test_x.py::test_it": "regression", "b::test_x.py::test_it": "fail_to_pass"}
    assert parallel == {"test_v.py::test_it": "fail_to_pass", "test_v.py::test_it #2": "regression"}
    assert outer == {"test_n.py::test_outer": "preserved"}
    assert (report["verdict"], report["kinds"], report["runs"][1]["exit_code"]) == ("regression", [], 1)


def test_a_run_that_crashes_is_not_hidden_by_one_that_ends_well(judge):
    files = {"dead/conftest.py": "import os\nos._exit(3)\n", "dead/test_d.py": ONE, "good/test_g.py": SAME % MENDED}
    files |= {"late/conftest.py": f"import calc\nassert calc.{MENDED}\n", "late/test_l.py": ONE}
    (dead, late), report = judge(
        files, {"calc.py": FIXED}, f"{PYTEST} dead; {PYTEST} good", f"{PYTEST} late; {PYTEST} good"
    )
    assert dead == {"good/test_g.py::test_it": "fail_to_pass"}
    assert late == dead | {"late/test_l.py::test_one": "fail_to_pass"}
    assert (report["verdict"], report["kinds"]) == ("inconclusive", ["unreadable_results"])
    assert "one of the runs" in report["reason"]


def test_unittest_reports_each_test_of_each_run(judge):
    files = {"test_a.py": UNITTEST % MENDED, "test_b.py": UNITTEST % NEVER}
    (found, own_path, scripts), report = judge(
        files | {"x.py": f"{UNITTEST % NEVER}unittest.main()", "y.py": f"{UNITTEST % MENDED}unittest.main()"},
        {"calc.py": FIXED},
        "python3 -m unittest",
        "PYTHONPATH=. python3 -m unittest test_b && PYTHONPATH=. python3 -m unittest test_a",
        "set -e; python3 x.py; python3 y.py",
    )
    assert found == own_path == {"test_a.T.test_it": "fail_to_pass", "test_b.T.test_it": "still_failing"}
    assert scripts == {"__main__.T.test_it": "still_failing", "__main__.T.test_it #2": "fail_to_pass"}
    assert report["verdict"] == "verified"


def test_a_test_that_still_fails_does_not_hide_a_later_step_that_breaks(judge):
    files = {"test_a.py": UNITTEST % MENDED, "test_b.py": UNITTEST % NEVER}
    (classes,), report = judge(files, {"calc.py": BROKEN}, "python3 -m unittest && grep -q 'return 1' calc.py")
    assert (report["verdict"], classes["(the command's exit code)"]) == ("regression", "regression")
