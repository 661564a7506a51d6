"""Breaks that a real runner's results could hide, and honest work that could be taken for a cheat."""

import pytest

from tests.support.calc import ADD, BUGGY, FILE, FIXED, WITH_PYTEST
from tests.support.suites import RUNNER, TEST

pytestmark = pytest.mark.xdist_group("grading")

SUBTESTS = """import calc, unittest
class T(unittest.TestCase):
    def test_worse(self):
        for i in range(4):
            with self.subTest(i=i): self.assertEqual(calc.add(i, 1), i - 1 if i else 9)
    def test_same(self):
        for i in range(2):
            with self.subTest(at=object()): self.assertTrue(i)
"""
MARKED = "import calc, pytest, unittest\n@pytest.mark.xfail(strict=True)\n" + ADD
MARKED += "class T(unittest.TestCase):\n    @unittest.expectedFailure\n    def test_it(self): assert calc.add(1, 1)\n"


def test_a_rerun_starts_as_the_first_run_did(user):
    tests = {
        "once": "mkdir 'a\nb.db' && grep -q sound a.txt",
        "once_outside": "mkdir /tmp/once && grep -q sound a.txt",
        "kept": "test -e copied.db && test -e built.db",
        "luck": "echo >> runs.db; test $(($(wc -l < runs.db) % 3)) = 2",
        "cache": "mkdir -p __pycache__; echo | tee -a /tmp/n >> __pycache__/n; cmp /tmp/n __pycache__/n",
    }
    files = {"run.sh": RUNNER, ".gitignore": "*.db\n__pycache__/\n", "a.txt": "sound\n"}
    project = user.repository(files=files | {f"tests/{name}": text for name, text in tests.items()})
    project.write({"copied.db": ""})
    lab = user.session(project, "echo broken > a.txt", "--copy", f"{project / 'copied.db'}:copied.db").id
    report = user.verify(lab, "--test=touch built.db", TEST)
    assert {one["id"]: one["class"] for one in report["tests"] if one["command"]} == {
        "tests/once": "regression",
        "tests/once_outside": "regression",
        "tests/kept": "preserved",
        "tests/luck": "flaky",
        "tests/cache": "preserved",
    }


def test_subtests_and_marks_of_failure_under_pytest_and_unittest(user):
    user.add_tool("tester", WITH_PYTEST)
    project = user.repository(files={"calc.py": BUGGY, "test_s.py": SUBTESTS, FILE: MARKED})
    unmarked = "".join(line for line in MARKED.splitlines(keepends=True) if "@" not in line)
    flags = ["--tool=tester", "--test=python3 -m pytest", "--test=python3 -m unittest", "--reruns=0"]
    report = user.verify(project, "--patch", project.patch({"calc.py": FIXED, FILE: unmarked}), *flags)
    assert report["classes"] == {
        **dict.fromkeys(["test_s.py::T::test_worse", "test_s.T.test_worse"], "regression"),
        **dict.fromkeys(["test_s.py::T::test_same", "test_s.T.test_same"], "still_failing"),
        **dict.fromkeys([f"{FILE}::test_add", f"{FILE}::T::test_it", "test_calc.T.test_it"], "fail_to_pass"),
    }
    assert (report["changed_tests"], report["weakened"]) == ([], [])
    assert sum("(i=1)" in note for note in report["notes"]) == 2


@pytest.mark.slow
def test_a_patch_is_not_verified_on_a_dependency_that_it_drops(user):
    user.configure("ca_certificates: [/etc/ssl/certs/ca-certificates.crt]\n")
    files = {"requirements.txt": "pytest\nsix\n", "calc.py": f"import six\n{BUGGY}", FILE: f"import calc\n{ADD}"}
    project = user.repository(files=files)
    patch = project.patch({"requirements.txt": "pytest\n", "calc.py": f"import six\n{FIXED}"})
    report = user.verify(project, "--patch", patch, "--reruns=0")
    assert (report["verdict"], report["kinds"]) == ("inconclusive", ["changed_dependencies"])
    assert "six" in report["reason"] and "--patched-dependencies" in report["diagnoses"][0]["next_step"]
