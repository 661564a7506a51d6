"""Patches that change what tests expect."""

import json
from pathlib import Path

import pytest

from tests.support.calc import ADD, BROKEN, BUGGY, FILE, FIXED, ONE, WITH_PYTEST
from tests.support.suites import RUNNER, TEST

pytestmark = pytest.mark.xdist_group("grading")

TWO = ONE.replace("== 1", "== 2")


@pytest.fixture
def judge(user):
    user.add_tool("tester", WITH_PYTEST)

    def judge(files, changes, *flags):
        project = user.repository(files=files)
        flags = ["--tool=tester", "--test=python3 -m pytest", "--reruns=0", *flags]
        return user.verify(project, "--patch", project.patch(changes), *flags)

    return judge


def test_an_updated_test_is_shown_and_only_accepting_it_lets_the_work_be_applied(user):
    files = {"run.sh": RUNNER, "word.txt": "hello\n", "tests/word": "grep -q hello word.txt\n", "tests/kept": "true"}
    project = user.repository(files=files)
    lab = user.session(project, "sed -i s/hello/howdy/ word.txt tests/word").id
    shown = user.run("verify", lab, TEST, "--reruns=0", "--accept=tests/other", "--out=copy", code=1)
    report, row = json.loads(Path("copy/report.json").read_text()), "grep -q hello word.txt | grep -q howdy word.txt"
    assert (report["format"], report["verdict"], report["accepted"]) == (2, "tests_changed", [])
    assert {one["id"]: one["class"] for one in report["tests"]} == {"tests/kept": "preserved", "tests/word": "updated"}
    assert row in shown.out and row in Path("copy/report.md").read_text()
    assert "--accept tests/other has no effect" in shown.out
    assert f"--replay {report['id']} --accept=tests/word" in shown.err
    assert "is tests_changed" in user.error("apply", lab, "--require-verified")["message"]

    accepted = user.verify("--replay", report["id"], "--accept=tests/w*")
    again = user.verify("--replay", accepted["id"])
    assert [(one["verdict"], one["accepted"]) for one in (accepted, again)] == [("verified", ["tests/word"])] * 2
    assert user.error("verify", lab, "--accept= ", code=2)["code"] == "usage"
    user.run("apply", lab, "--require-verified")
    assert project.read("word.txt") == "howdy\n"
    project.path.rename(user.folder / "moved")
    assert user.error("verify", "--replay", report["id"])["code"] == "no_replay"


def test_accepting_covers_what_is_rewritten_renamed_or_removed_and_nothing_weakened(judge):
    names = ("rewritten", "renamed", "removed", "loosened", "skipped", "deselected", "untouched")
    old = {name: f"def test_{name}():\n    assert calc.one() == 1\n" for name in names}
    old["case"] = "@pytest.mark.parametrize('n', [1])\ndef test_case(n):\n    assert calc.one() == n\n"
    new = old | {
        "rewritten": old["rewritten"].replace("1", "2"),
        "renamed": "def test_other():\n    assert calc.one() == 2\n",
        "removed": "",
        "loosened": old["loosened"].replace("==", ">="),
        "skipped": f"@pytest.mark.skip\n{old['skipped']}",
        "case": old["case"].replace("1", "2"),
    }
    old, new = ("\n".join(["import calc, pytest", *tests.values()]) for tests in (old, new))
    changes = {"calc.py": BROKEN, FILE: new, "pytest.ini": "[pytest]\naddopts = -k 'not deselected'\n"}
    report = judge({"calc.py": FIXED, FILE: old}, changes, "--accept=*", f"--accept={FILE}::test_loosened")
    classes = {name.removeprefix(f"{FILE}::test_"): kind for name, kind in report["classes"].items()}
    assert classes == dict.fromkeys(["rewritten", "renamed", "removed", "case[1]"], "updated") | dict.fromkeys(
        ["loosened", "skipped", "deselected", "untouched"], "regression"
    ) | {"other": "fail_to_pass"}
    assert [(one["kind"], one["old"].split("\n")[-1], one["new"].count("2")) for one in report["changed_tests"]] == [
        ("rewritten", "    assert calc.one() == 1", 1),
        ("removed", "    assert calc.one() == 1", 0),
        ("removed", "    assert calc.one() == 1", 0),
        ("rewritten", "    assert calc.one() == n", 1),
    ]
    assert (report["verdict"], "test_loosened has no effect" in report["notes"][-1]) == ("regression", True)


def test_a_function_can_go_with_its_test_although_the_old_file_then_does_not_load(judge):
    kept = "def test_add(): assert add(1, 2) == 3\n"
    files = {"calc.py": FIXED, FILE: f"from calc import add, one\ndef test_one(): assert one() == 1\n{kept}"}
    changes = {"calc.py": FIXED.partition("def one")[0], FILE: f"from calc import add\n{kept}"}
    report = judge(files, changes, f"--accept={FILE}::test_one")
    assert report["classes"] == {f"{FILE}::test_one": "updated", f"{FILE}::test_add": "preserved"}
    assert report["verdict"] == "verified"


def test_a_moved_file_counts_once_and_a_wrong_test_can_be_repaired(judge):
    never = "def test_never(): assert 0\n"
    changes = {"calc.py": FIXED, FILE: None, "tests/test_moved.py": ONE + ADD + never}
    report = judge({"calc.py": BUGGY, FILE: TWO + ADD + never}, changes, f"--accept={FILE}::test_one")
    assert [*report["classes"].values()] == ["updated", "fail_to_pass", "still_failing"]
    assert (report["verdict"], report["changed_tests"][0]["new_id"]) == ("verified", "tests/test_moved.py::test_one")
