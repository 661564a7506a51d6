import pytest

from patchlab.errors import PatchlabError
from patchlab.repair.gate import Edit, admit
from patchlab.repair.policy import permit
from patchlab.repair.workspace import Workspace
from tests.support.repairs import FIX, RIGHT, Repairs

pytestmark = pytest.mark.pure

FILES = {
    "conftest.py": "x = 1\n",
    "pyproject.toml": "x = 1\n",
    "run.sh": "x = 1\n",
    "data.json": '{"x": 1}',
    "lib.js": "function f() { return 1; }\n",
    "crlf.py": "x = 1\r\ny = 2\r\n",
}


@pytest.fixture
def workspace(user):
    project = Repairs(user, FILES).project
    (user.folder / "outside.py").write_text("x = 1\n")
    (project / "out.py").symlink_to("../outside.py")
    (project / "alias.py").symlink_to("test_stats.py")
    return Workspace(project.path)


def test_an_exact_edit_is_admitted_and_nothing_is_written(workspace):
    edits = [Edit(**FIX), Edit("./crlf.py", "1\ny", "1\nz")]
    assert admit(workspace, edits) == {"stats.py": RIGHT, "crlf.py": "x = 1\r\nz = 2\r\n"}
    assert workspace.git("diff") == ""


def test_the_gate_refuses_and_says_why(workspace):
    for edits, reason in [
        ([("stats.py", "values", "v")], "more than once"),
        ([("stats.py", "absent", "v")], "does not hold"),
        ([("stats.py", "", "v")], "does not hold"),
        ([("stats.py", "* len", "* len")], "change nothing"),
        ([("stats.py", "* len(", "* len((")], "no longer parse"),
        ([("stats.py", "def top", "return\ndef top")], "no longer parse"),
        ([("data.json", "1}", "1")], "no longer parse"),
        ([("lib.js", "1; }", "1;")], "no longer parse"),
        ([("../outside.py", "1", "2")], "outside the workspace"),
        ([(f"{workspace.root.parent}/outside.py", "1", "2")], "outside the workspace"),
        ([("out.py", "1", "2")], "outside the workspace"),
        ([("a\0.py", "1", "2")], "outside the workspace"),
        ([(".git/config", "core", "x")], "not one of the project's files"),
        ([("test_stats.py", "4.5", "1")], "is a test"),
        ([("alias.py", "4.5", "1")], "is a test"),
        ([("conftest.py", "1", "2")], "may not be edited"),
        ([("pyproject.toml", "1", "2")], "how the tests run"),
        ([("run.sh", "1", "2")], "how the tests run"),
        ([("stats.py", "def top", "\n" * 200 + "def top")], "over 200 lines"),
        ([("stats.py", "top", "top")] * 11, "10 is the most"),
    ]:
        with pytest.raises(PatchlabError, match=reason):
            admit(workspace, [Edit(*one) for one in edits], ["sh", "./run.sh"])


def test_the_policy_allows_test_runners_and_the_projects_scripts(workspace):
    for text in ("pytest -k 'a or b;'", "A=1 .venv/bin/python3.12 -m pytest", "uv run pytest", "sh run.sh", "just t x"):
        assert permit(text, workspace, ["just t"]).text == text
    for text in (
        "",
        "rm -rf .",
        "pytest; rm x",
        "pytest $(id)",
        "python -c 1",
        "sh ../outside.py",
        "pytest 'x",
        "just",
    ):
        with pytest.raises(PatchlabError, match="is refused"):
            permit(text, workspace, ["just t", ""])


def test_code_is_not_run_outside_a_sandbox_unasked(repairs):
    assert "--unsandboxed" in repairs("repair", "--issue=x", code=2).err


def test_a_preflight_calls_no_model_and_runs_no_test(repairs, model):
    repairs.project.commit({"run.sh": "touch ~/ran"})
    server = model()
    flags = ["--preflight", "--issue=x", "--test-command=sh run.sh", "--model=mock", "--base-url", server.url("openai")]
    assert "ok    runtime: deepagents" in repairs("repair", *flags).out
    failed = repairs("repair", *flags, "--max-cost=1", "--context-path=stats.py#maen", code=1).out
    assert "Did you mean 'mean'?" in failed and "Pass --price" in failed
    assert not server.seen and not (repairs.user.home / "ran").exists()
