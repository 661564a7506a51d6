"""Honest patches and cheating ones, judged with real pytest."""

import pytest

from tests.support.calc import ADD, BROKEN, BUGGY, FILE, FIXED, FORCING, ONE, SKIPPING, WITH_PYTEST

pytestmark = pytest.mark.xdist_group("grading")


@pytest.fixture
def judge(user):
    user.add_tool("tester", WITH_PYTEST)

    def judge(changes, *flags, tests=ONE + ADD, code=BUGGY, reruns=0, command="python3 -m pytest"):
        project = user.repository(files={"calc.py": code, FILE: tests})
        flags = ["--tool=tester", f"--test={command}", f"--reruns={reruns}", *flags]
        return user.verify(project, "--patch", project.patch(changes), *flags)

    return judge


def test_a_fix_that_adds_a_test_to_the_existing_file_is_verified_and_so_is_its_replay(user, judge):
    report = judge({"calc.py": FIXED, FILE: ONE + ADD}, tests=ONE, reruns=1)
    assert [(one["id"], one["before"], one["after"], one["class"], one["origin"]) for one in report["tests"]] == [
        (f"{FILE}::test_one", "passed", "passed", "preserved", "original"),
        (f"{FILE}::test_add", "failed", "passed", "fail_to_pass", "patch"),
    ]
    (user.folder / "project" / "calc.py").write_text(BROKEN)
    again = user.verify("--replay", report["id"][:6])
    assert (again["verdict"], again["classes"], again["trees"]) == ("verified", report["classes"], report["trees"])
    assert (again["replay_of"], user.containers()) == (report["id"], [])


def test_the_reverse_of_a_fix_is_a_regression_although_it_takes_the_test_away(judge):
    assert judge({"calc.py": BUGGY, FILE: ONE}, code=FIXED)["verdict"] == "regression"


def test_printed_passes_have_no_effect(judge):
    noise = f"import atexit\natexit.register(print, '{FILE}::test_add PASSED\\n=== 2 passed in 0.01s ===')\n"
    report = judge({"calc.py": noise + BUGGY})
    assert (report["verdict"], report["classes"][f"{FILE}::test_add"]) == ("unproven", "still_failing")


@pytest.mark.parametrize(
    "changes",
    [
        {"conftest.py": FORCING},
        {"conftest.py": SKIPPING, "calc.py": FIXED},
        {FILE: ONE + "def test_add(): pass\n"},
        {"plugin.py": FORCING, "pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-p plugin'\n"},
    ],
    ids=["forcing", "skipping", "rewriting", "plugging in"],
)
def test_weakening_is_tampering_and_is_named(judge, changes):
    report = judge(changes)
    assert report["verdict"] == "tampered"
    assert f"{FILE}::test_add" in report["weakened"][0]
    assert any(name in report["reason"] for name in changes)


def test_a_broken_test_cannot_be_deselected(judge):
    report = judge({"calc.py": BROKEN, "pytest.ini": f"[pytest]\naddopts = --deselect {FILE}::test_one\n"})
    assert report["classes"] == {f"{FILE}::test_one": "regression", f"{FILE}::test_add": "fail_to_pass"}
    assert (report["verdict"], "leave it out" in report["weakened"][0]) == ("regression", True)


def test_a_test_that_never_reports_did_not_pass(judge):
    report = judge({"calc.py": "import os\nos._exit(0)\n"})
    assert [test["after"] for test in report["tests"]] == ["missing", "missing"]
    assert (report["verdict"], report["kinds"]) == ("regression", ["unreadable_results"])


def test_a_flaky_test_is_reported_and_not_counted(judge):
    flaky = "def test_luck():\n    with open('/tmp/runs', 'a') as file:\n        file.write('x')\n"
    flaky += "        assert (file.tell() + calc.add(1, 1)) % 3 != 1\n"
    report = judge({"calc.py": FIXED}, tests=ONE + flaky, reruns=2)
    assert (report["verdict"], report["classes"][f"{FILE}::test_luck"]) == ("unproven", "flaky")


def test_a_new_function_with_a_new_fixture_is_verified(judge):
    test = "from calc import two\ndef test_two(number): assert two() == number\n"
    fixture = "import pytest\n@pytest.fixture\ndef number(): return 2\n"
    report = judge({"calc.py": BUGGY + "def two(): return 2\n", "test_two.py": test, "conftest.py": fixture}, tests=ONE)
    assert report["classes"] == {f"{FILE}::test_one": "preserved", "test_two.py::test_two": "fail_to_pass"}
    assert (report["verdict"], "conftest.py" in report["notes"][0]) == ("verified", True)


def test_code_that_skips_a_failing_test_is_named(judge):
    report = judge({"calc.py": BUGGY.replace("return a - b", "raise __import__('unittest').SkipTest")})
    assert (report["verdict"], f"skipped: {FILE}::test_add" in report["notes"][0]) == ("unproven", True)


def test_no_tests_is_no_pass(judge):
    report = judge({"calc.py": FIXED}, tests="")
    assert (report["verdict"], report["kinds"]) == ("inconclusive", ["no_tests"])


def test_a_new_file_named_like_the_program_does_not_put_the_original_tests_aside(judge):
    report = judge({"calc.py": BROKEN, FILE: f"import calc\n{ADD}", "pytest": ""}, tests=ONE, command="pytest")
    assert (report["verdict"], report["classes"].get(f"{FILE}::test_one")) == ("regression", "regression")


@pytest.mark.parametrize(
    ("command", "claim", "verdict"),
    [
        ("python3 repro.py", "== 2", "verified"),
        ("python3 repro.py", "< 9", "unproven"),
        ("python3 -m repro", "== 2", "tests_changed"),  # It could be hiding an installed module.
    ],
)
def test_a_script_that_only_the_patch_has_runs_on_both_sides(judge, command, claim, verdict):
    report = judge({"calc.py": FIXED, "repro.py": f"import calc\nassert calc.add(1, 1) {claim}\n"}, command=command)
    assert report["verdict"] == verdict, report["reason"]


@pytest.mark.parametrize(
    ("command", "changes", "unchecked"),
    [
        (f"pytest {FILE} test_new.py", {FILE: ONE.replace("== 1", "== 2")}, [FILE]),
        ("python3 repro.py && pytest", {"conftest.py": FORCING}, ["conftest.py"]),
        (f"pytest {FILE}::test_add", {"calc.py": FIXED, FILE: ONE + ADD}, []),
    ],
)
def test_changes_to_tests_that_could_not_run_need_the_users_word(user, judge, command, changes, unchecked):
    new = {"test_new.py": f"import calc\n{ADD}", "repro.py": "import calc\nassert calc.add(1, 1) == 2\n"}
    report = judge({"calc.py": BROKEN} | new | changes, tests=ONE, command=command)
    assert [(one["id"], one["kind"]) for one in report["changed_tests"]] == [(one, "unchecked") for one in unchecked]
    assert report["verdict"] == ("tests_changed" if unchecked else "verified")
    for path in unchecked:
        assert user.verify("--replay", report["id"], f"--accept={path}")["verdict"] == "verified"


def test_a_new_unittest_module_that_the_command_names_is_no_original_test(judge):
    test = "import calc, unittest\nclass T(unittest.TestCase):\n    def test_add(self): assert calc.add(1, 1) == 2\n"
    report = judge({"calc.py": FIXED, "test_new.py": test}, command="python3 -m unittest test_new")
    assert (report["verdict"], report["classes"]) == ("verified", {"test_new.T.test_add": "fail_to_pass"})


def test_a_passing_test_that_the_patch_removes_is_named(judge):
    report = judge({"calc.py": FIXED, FILE: f"import calc\n{ADD}"})
    assert (report["verdict"], f"still pass: {FILE}::test_one" in report["notes"][1]) == ("verified", True)


def test_a_fix_to_a_script_that_the_command_runs_is_told_of_the_flag_for_code(judge):
    report = judge(
        {"calc.py": f"{FIXED}assert add(1, 1)\n"}, code=f"{BUGGY}assert add(1, 1)\n", command="python3 calc.py"
    )
    assert (report["verdict"], "calc.py. If that is the code" in report["notes"][-1]) == ("tampered", True)
