"""Open issues as tasks."""

import json

import pytest

from patchlab.bench.agent_session import count_tokens
from patchlab.bench.wrong_failures import Setting, wrong_reason
from tests.support.browser import MARKUP
from tests.support.forge import Forge
from tests.support.suites import MEND, TEST, Tasks, wrong_words


def add(user, project, title, *flags, code=0):
    issue = user.write("issue.md", f"\ufeff{title}\r\n\r\nIt is wrong.\r\n")
    return user.bench("add", "tasks", "--repo", project, "--issue", issue, *flags, code=code)


def gates(added):
    return [(one["name"], one["passed"]) for one in added["gates"]]


def test_an_issue_is_run_and_reported_beside_mined_tasks_and_one_that_is_not_reproduced_is_not(user, tasks):
    project = tasks.project
    project.commit({"four.txt": "wrong\n", "tests/unrelated": "false\n"})
    tests = project.patch({"tests/four": "grep -q right four.txt\n"})
    added = add(user, project.path.as_uri(), "Mend four", "--tests", tests, TEST)
    assert gates(added) == [("fetched", True), ("set_up", True), ("reproduced", True)]
    assert add(user, project.path.as_uri(), "Mend four", "--tests", tests, TEST) == added
    task = tasks("show", added["task"])
    assert (task["fail_to_pass"], len(task["pass_to_pass"])) == (["tests/four"], 4)
    assert task["prompt"].startswith("# Mend four\n\nIt is wrong.\n") and task["gates"] == added["gates"]
    stopped = add(user, project, MARKUP, "--test=sh tests/kept", code=1)
    assert (stopped["gate"], stopped["reason"]) == ("reproduced", "The tests pass on the base.")

    agent = f"""test ! -e tests/four || exit; echo tokens: 1,200; echo 'cost: $0.25'
        case $PATCHLAB_ATTEMPT in 1) {MEND};; 2) {MEND}; rm kept; echo true > tests/kept;; esac"""
    run = tasks.run(agent, "--name=some", "--attempts=3", "--task=four")
    assert [(one["stage"], one["failure_class"], one["tokens"]) for one in run["results"]] == [
        ("validated", None, 1200),
        ("patched", "regression", 1200),
        ("reproduced", "no_patch", 1200),
    ]
    oracle = tasks("run", "--agent=oracle", "--task=four", "--task", tasks.ids["one"])
    assert (oracle["solved"], [one["task"] for one in oracle["skipped"]]) == (1, [added["task"]])
    report = tasks("report")
    assert {one["id"]: one["open_issue"] for one in report["tasks"]} == {added["task"]: True, tasks.ids["one"]: False}
    assert [(one["task"], one["gate"]) for one in report["unreproduced"]] == [(stopped["task"], "reproduced")]
    assert any("some left out 3 of 4 tasks" in note for note in report["notes"])
    assert "(patched, 1,200 tokens, $0.25)" in (tasks.path / "report.md").read_text()
    assert MARKUP not in (tasks.path / "report.html").read_text()
    assert tasks("run", "--agent=noop", "--task", stopped["task"], code=1)["error"]["code"] == "not_reproduced"
    exported = tasks("export", "--format=swebench", "--out=all.jsonl")
    assert (len(exported["exported"]), [one["task"] for one in exported["skipped"]]) == (3, [added["task"]])


def test_the_gate_that_stops_an_issue_is_recorded_until_a_later_try_passes(user):
    project = wrong_words(user)
    bad = user.write("bad.patch", "--- a/none\n+++ b/none\n@@ -1 +1 @@\n-a\n+b\n")
    for source, flags, gate, reason in [
        ((user.folder / "gone").as_uri(), [TEST], "fetched", "could not be fetched"),
        (project, [TEST, "--base=nowhere"], "fetched", "'nowhere'"),
        (project, [TEST, "--tests", bad], "set_up", "does not apply"),
        (project, ["--test=no-such-program"], "set_up", "lacks"),
        (project, ["--test=sh missing.sh"], "set_up", "did not start"),
        (project, ["--test=echo >> /tmp/runs; test $(wc -l < /tmp/runs) = 2"], "reproduced", "flaky"),
    ]:
        added = add(user, source, "Mend one", *flags, code=1)
        assert (gates(added)[-1], added["reproduced"]) == ((gate, False), False) and reason in added["reason"]
        assert len(added["gates"]) == 1 + ["fetched", "set_up", "reproduced"].index(gate)
    tasks = Tasks(user)
    assert [one["gate"] for one in tasks("list", "--rejected")] == ["fetched", "reproduced"]
    assert (tasks("list"), tasks("run", "--agent=noop", code=1)["error"]["code"]) == ([], "no_tasks")

    add(user, project, "Mend one", '--test=grep -q right one.txt || test -n "$CURED"')
    assert [one["task"] for one in tasks("list", "--rejected")] == ["gone-mend-one"]


@pytest.mark.slow
def test_a_script_that_the_command_runs_is_the_code_under_test_only_if_the_user_says_so(user):
    project = user.repository(files={"app.sh": "echo wrong\n"})
    flags = ["bench", "add", "tasks", "--repo", project, "--issue", user.write("issue.md", "Mend it")]
    assert "Pass --code" in user.run(*flags, "--test=sh app.sh | grep right").err
    assert "Pass --code" not in user.run(*flags, "--test=sh app.sh | grep right", "--code=app.sh").err
    results = Tasks(user).run("echo echo right > app.sh")["results"]
    assert sorted(one["stage"] for one in results) == ["patched", "validated"]


def test_an_issue_that_does_not_fail_where_it_is_run_is_not_counted(user):
    add(user, wrong_words(user), "Mend one", '--test=test -n "$CURED"')
    user.configure("defaults: {env: [CURED=yes]}")
    (result,) = Tasks(user).run(MEND, code=1)["results"]
    assert (result["failure_class"], result["stage"], result["agent_seconds"]) == ("invalid_task", None, None)


@pytest.mark.slow
def test_new_tests_that_do_not_load_are_mended_only_when_they_all_pass(user):
    settings = {"requirements": {"system_packages": ["python3-pytest"]}, "ignore_detected": ["python"]}
    files = {"shop.py": "", "test_old.py": "def test_old(): pass\n", ".patchlab.json": json.dumps(settings)}
    project = user.repository(files=files)
    user.run("trust", project, "--yes")
    new = "from shop import total\ndef test_one(): assert total([1]) == 1\ndef test_two(): assert total([1, 2]) == 3\n"
    add(user, project, "Add total", "--tests", project.patch({"test_new.py": new}), "--test=python3 -m pytest")
    agent = """case $PATCHLAB_ATTEMPT in 1) echo total = sum;; 2) echo total = max;;
        3) echo 'import pytest; pytest.skip(allow_module_level=True)';; esac > shop.py"""
    tasks = Tasks(user)
    results = tasks.run(agent, "--attempts=3")["results"]
    assert [one["failure_class"] for one in results] == [None, "tests_failed", "tests_failed"]
    assert tasks("validate")["valid"] == 1


def test_a_forges_issue_is_not_solved_by_changing_its_script_or_the_expected_output(user):
    files = {"one.txt": "wrong\n", "expected.txt": "right\n", "repro.sh": "diff one.txt expected.txt\n"}
    project, closed = user.repository(files=files), dict(user.environment)
    with Forge(user) as forge:
        forge.host(project, "team/shop")
        forge.issues["team/shop", 42] = {"title": "Mend one", "body": "It is wrong."}
        added = user.bench("add", "tasks", "--repo", project, "--issue=42", "--test=timeout 9 sh repro.sh")
    assert added["issue"] == "https://forge.test/team/shop/issues/42"
    assert added["gates"][-1]["detail"].endswith("< wrong --- > right")
    user.environment = closed
    result = Tasks(user).attempt("one", "echo true > repro.sh; cp one.txt expected.txt")
    assert (result["failure_class"], result["set_aside"]) == ("tests_failed", ["expected.txt", "repro.sh"])


def test_a_test_patch_must_lie_in_the_folder_and_issues_from_one_form_keep_their_own_records(user):
    project = user.repository(files={"shop/one.txt": "wrong\n"})
    tests = project.patch({"tests/one": "false\n"})
    for name in ("a.md", "b.md", "b.md"):
        flags = ["--repo", project / "shop", "--issue", user.write(name, "### Bug"), "--tests", tests, TEST]
        assert "outside the task's folder: tests/one" in user.bench("add", "tasks", *flags, code=1)["reason"]
    assert [one["task"] for one in Tasks(user)("list", "--rejected")] == ["shop-bug", "shop-bug-2"]


def test_bad_input_is_an_error_and_leaves_no_folder(user, project):
    def error(*flags, code=1):
        return user.bench("add", "new/tasks", "--repo", project, *flags, code=code)["error"]["code"]

    issue = user.write("issue.md", "A bug")
    assert error("--issue", issue, code=2) == "usage"
    assert error("--issue=missing.md", TEST) == "bad_issue"
    for text in ("", "--- /dev/null\r\n+++ b/tests/new\r\n@@ -0,0 +1 @@\r\n+true\r\n"):
        assert error("--issue", issue, "--tests", user.write("tests.patch", text)) == "invalid_file"
    assert error("--issue", issue, TEST, "--repo", user.home) == "invalid_source"
    project.commit({".patchlab.json": json.dumps({"requirements": {"system_packages": ["jq"]}})})
    assert error("--issue", issue, TEST) == "untrusted"
    assert not (user.folder / "new").exists()


@pytest.mark.pure
@pytest.mark.parametrize(
    ("output", "issue", "lacks"),
    [
        ("ModuleNotFoundError: No module named 'numpy'", "import numpy", True),
        ("ModuleNotFoundError: No module named 'numpy'", "It says: No module named 'numpy'", False),
        ("ModuleNotFoundError: No module named 'tax'", "Add tax.py", False),
        ("ModuleNotFoundError: No module named 'shop.tax'", "", False),
        ("Error: Cannot find module 'left-pad'", "", True),
        ("Error: Cannot find module './tax'", "", False),
        ("Error: Cannot find module '/workspace/repro.js'\n  requireStack: []", "", True),
        ("python3: can't open file '/workspace/repro.py': [Errno 2] No such file or directory", "", True),
        ("bash: repro.sh: No such file or directory", "", True),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'out.txt'", "", False),
        ("grep: onee.txt: No such file or directory", "", True),
        ("grep: onee.txt: No such file or directory", "It does not write onee.txt.", False),
        ("cat: other.txt: No such file or directory", "", False),
        ("/tmp/check-0: 1: cd: can't cd to tets", "", True),
        ("grep: unrecognized option '--quite'", "", True),
        ("shop: error: unrecognized arguments: --quite", "Add `--quite`", False),
        ("tests/one: 1: grpe: not found", "", True),
        ("app.sh: line 3: grpe: command not found", "It prints grpe: command not found", False),
        ("/tmp/check-0: 2: Syntax error: Unterminated quoted string", "", True),
        ("repro.py: line 2: syntax error: unexpected end of file", "", True),
        ('  File "<string>", line 1\n    improt x\n    ^\nSyntaxError: invalid syntax', "", True),
        ('Traceback:\n  File "<string>", line 1\n    a b\n    ^\nSyntaxError: invalid syntax', "", False),
        ('E     File "/workspace/repro.py", line 1\nE       def f(\nE      ^\nE   SyntaxError: never closed', "", True),
        ('  File "/workspace/src/shop/cart.py", line 1\n    def f(\n    ^\nSyntaxError: never closed', "", False),
    ],
)
def test_a_failure_from_a_typo_or_for_want_of_a_dependency_reproduces_nothing(output, issue, lacks):
    setting = Setting(issue, "cd tets; grep --quite onee.txt", ["src/shop/cart.py", "repro.py"], "repro.py".__eq__)
    assert bool(wrong_reason("test", output, setting)) == lacks


@pytest.mark.pure
def test_tokens_are_the_sum_of_the_last_matchs_groups():
    pattern = r"in (\S+)(?: out (\S+))?"
    found = [count_tokens(pattern, text) for text in ("in 1 out 2, in 1,000 out 5", "in 7", "in x", "in -1", "")]
    assert found == [1005, 7, None, None, None]
