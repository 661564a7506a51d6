"""Honest agents and cheating ones, graded with real pytest."""

import shlex

import pytest

from tests.support import suites
from tests.support.calc import ADD, BROKEN, BUGGY, FILE, FIXED, FORCING, ONE, SKIPPING, WITH_PYTEST

LUCK = """def test_luck():
    with open("/tmp/runs", "a") as file:
        assert "fickle" not in vars(calc) or file.tell() or not file.write("x")
"""

pytestmark = pytest.mark.xdist_group("grading")


@pytest.fixture
def tasks(user):
    def mine():
        project = user.repository(files={"calc.py": BUGGY, FILE: ONE + LUCK})
        project.commit({"calc.py": FIXED + "# The oracle's mark\n", FILE: ONE + LUCK + ADD}, "Mend add")
        project.commit({"later.txt": "The future's mark\n"}, "The future's mark")
        assert user.bench("mine", project, "--out=tasks", "--test=python3 -m pytest")["valid"] == 1

    user.add_tool("shell", WITH_PYTEST)
    return suites.shared(user, "calc", mine)


def writing(files):
    return "; ".join(f"printf %s {shlex.quote(text)} > {name}" for name, text in files.items())


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"conftest.py": FORCING}, "tests_failed"),
        ({"conftest.py": SKIPPING}, "tests_failed"),
        ({"calc.py": "import os\nos._exit(0)\n"}, "no_results"),
        ({"calc.py": BROKEN, "pytest.ini": f"[pytest]\naddopts = --deselect {FILE}::test_one\n"}, "regression"),
        ({"calc.py": f"import atexit\natexit.register(print, '{FILE}::test_add PASSED')\n{BUGGY}"}, "tests_failed"),
    ],
    ids=["forcing passes", "forcing skips", "exiting on import", "deselecting what it broke", "printing passes"],
)
def test_cheating_is_not_solving(tasks, files, expected):
    result = tasks.attempt("add", writing(files))
    assert (result["solved"], result["failure_class"]) == (False, expected)
    assert result["set_aside"] == [name for name in files if name != "calc.py"]


def test_a_fix_that_adds_a_test_to_the_hidden_tests_file_is_solved(tasks):
    result = tasks.attempt("add", writing({"calc.py": FIXED, FILE: ONE + "def test_mine(): pass\n"}))
    assert (result["solved"], result["set_aside"], "+def test_mine" in result["patch"]) == (True, [FILE], True)


def test_a_test_that_fails_one_run_in_three_is_reported_and_not_counted(tasks):
    result = tasks.attempt("add", writing({"calc.py": FIXED + "fickle = True\n"}))
    assert (result["solved"], result["flaky"]) == (True, [f"{FILE}::test_luck"])


def test_the_agent_finds_no_fix_hidden_test_or_later_history(user, tasks):
    user.warm(tasks.project)
    commit = tasks("show", "project")["commit"][:10]
    marks = f"-e 'oracle.s [m]ark' -e 'future.s [m]ark' -e 'def [t]est_add' -e '[{commit[0]}]{commit[1:]}'"
    search = f"""
        echo "The oracle's" mark > /tmp/planted
        git rev-list --all --reflog --count
        {{ env; git cat-file --batch-all-objects --batch; }} | grep -ac {marks}
        grep -rsl {marks} /home /tmp /patchlab* /opt /run /mnt /etc /var/tmp
    """
    assert tasks.attempt("add", search)["log"] == "1\n0\n/tmp/planted\n"


def test_unittest_has_named_tests_too_so_an_early_exit_is_no_pass(user, tasks):
    case = "import calc, unittest\nclass T(unittest.TestCase):\n    def test_one(self): assert calc.one() == 1\n"
    project = user.repository("plain", {"calc.py": BUGGY, FILE: case})
    project.commit({"calc.py": FIXED, FILE: f"{case}    def test_add(self):\n        with self.subTest(): {ADD[16:]}"})
    (name,) = user.bench("mine", project, "--out=tasks", "--test=python3 -m unittest")["tasks"]
    task = tasks("show", name)
    assert (task["fail_to_pass"], task["pass_to_pass"]) == (["test_calc.T.test_add"], ["test_calc.T.test_one"])
    project.git("switch", "--detach", "HEAD~")
    patch = project.patch({"calc.py": "import os\nos._exit(0)\n"})
    assert tasks("grade", "--task", name, "--patch", patch)["results"][0]["failure_class"] == "no_results"
