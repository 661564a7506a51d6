"""Verifying labs, and what goes wrong. The checks are shell commands."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.support.credentials import hexadecimal
from tests.support.user import wait_until

FIX = "echo fixed > a.txt"
CHECK = "--test=grep -q fixed a.txt"
# A runner: each file in tests/ is a test.
RUNNER = """for test in tests/*; do
    printf '<testcase name="%s">%s</testcase>' $test "$(sh $test >&2 || echo '<failure/>')"
done | { echo '<testsuite>'; cat; echo '</testsuite>'; } > $PATCHLAB_RESULTS/all.xml
"""


@pytest.mark.session
def test_a_lab_is_verified_across_repositories_in_sandboxes_that_its_tool_never_touched(user):
    one, two = user.repository("one"), user.repository("two")
    script = "echo fixed | tee one/a.txt two/a.txt ~/planted"
    lab = user.session(one, script, "--mount=one", "--source", two, "--mount=two", "--network=open").id
    before = one.fingerprint(), one.lab_refs()
    alone = "test ! -e ~/planted && test $(ls /sys/class/net | grep -c eth) = 0"
    report = user.verify(lab, "--test=grep -q fixed one/a.txt && grep -q fixed two/a.txt", f"--test={alone}")
    assert (report["verdict"], [*report["classes"].values()]) == ("verified", ["fail_to_pass", "preserved"])
    assert "judged as one check" in report["notes"][0]
    assert ((one.fingerprint(), one.lab_refs()), len(user.containers())) == (before, 1)
    assert user.error("apply", lab, "--repository", one, "--require-verified")["code"] == "not_verified"
    user.run("destroy", lab, "--force")
    one.git("gc", "--prune=now")
    assert user.verify("--replay", report["id"])["verdict"] == "verified"


def test_apply_takes_evidence_for_the_very_tree_only(user, project):
    def refusal(*flags):
        return user.error("apply", lab, "--require-verified", *flags)["message"]

    lab = user.session(project, f"{FIX}; touch new").id
    assert "has not been verified" in refusal()
    assert user.verify(lab, CHECK, "--scope=a.txt")["verdict"] == "out_of_scope"
    assert "is out_of_scope" in refusal()
    report = user.verify(lab, CHECK, "--scope=a.txt", "--scope=/new")
    assert report["verdict"] == "verified" and "later changes" not in str(report["notes"])
    assert "would differ from what was verified, in new" in refusal("--path=a.txt")
    project.write({"b.txt": "moved on\n"})
    assert "in b.txt" in refusal()
    assert "not tested with it: b.txt" in user.verify(lab, CHECK)["notes"][0]
    user.resume(lab, "true")
    assert "has changed since" in refusal()
    assert user.resume(lab, "true", "--verify", CHECK).report["verification"]["verdict"] == "verified"
    user.run("apply", lab, "--require-verified")
    assert project.read("a.txt") == "fixed\n"
    assert user.error("verify", lab)["code"] == "nothing_to_verify"
    assert [one["verdict"] for one in user.json("evidence")] == [*["verified"] * 3, "out_of_scope"]


def test_the_script_of_a_check_is_judged_as_it_was(user):
    project = user.repository(files={"check.sh": "grep -q fixed a.txt\n", "a.txt": ""})
    done = user.session(project, "echo true > check.sh", "--verify", "--test=sh check.sh", code=1)
    assert done.report["verification"]["verdict"] == "tampered"
    patch = project.patch({"a.txt": "fixed", "new.sh": "grep -q fixed a.txt\n"})
    assert user.verify(project, "--patch", patch, "--test=sh new.sh")["verdict"] == "verified"


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("missing_tool", ["--test=grep -q fixed a.txt || no-such-runner"]),
        ("timeout", ["--test=grep -q fixed a.txt || sleep 100", "--timeout=1"]),
        ("out_of_memory", ["--test=grep -q fixed a.txt || head -c 1G /dev/zero | tail", "--memory=64m"]),
        ("unreadable_results", ["--test=echo '<testsuite><testc' > $PATCHLAB_RESULTS/a.xml; grep -q fixed a.txt"]),
        ("unreadable_results", ["--test=grep -q fixed a.txt || kill -KILL -1"]),
        ("no_tests", []),
    ],
)
def test_each_trouble_has_its_diagnosis_and_is_no_pass(user, project, kind, flags):
    report = user.verify(project, "--patch", project.patch({"a.txt": "fixed"}), *flags)
    assert (report["verdict"], set(report["kinds"])) == ("inconclusive", {kind})
    assert (report["diagnoses"][0]["next_step"] != "", user.containers()) == (True, [])


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        (".venv/bin/python -m pytest", "already active"),
        (". venv/bin/activate && pytest", "already active"),
        ("source ./.venv/bin/activate && pytest", "already active"),
        ("source b.txt", "bash -c"),
        ("[[ -e b.txt ]]", "bash -c"),
        ("./b.txt", "chmod +x"),
        ("/opt/env/bin/python", "system_packages"),
    ],
)
def test_a_command_that_cannot_start_gets_advice_for_its_cause(user, project, command, advice):
    report = user.verify(project, "--patch", project.patch({"a.txt": "fixed"}), f"--test={command}")
    assert (report["verdict"], set(report["kinds"])) == ("inconclusive", {"missing_tool"})
    assert advice in report["diagnoses"][0]["next_step"]


def test_a_check_that_fails_on_both_sides_has_its_cause_in_a_note(user, project):
    patch = project.patch({"a.txt": "fixed"})
    checks = [
        "echo ModuleNotFoundError; echo make: cc: No such file; echo 'make: *** [all] Error 127'; false",
        "echo Temporary failure in name resolution; echo Failed; false",
    ]
    report = user.verify(project, "--patch", patch, *(f"--test={one}" for one in checks))
    first, second = (note for note in report["notes"] if "with the patch too" in note)
    assert report["verdict"] == "unproven"
    assert first.endswith("Its output ends: make: cc: No such file") and "--network open" in second


def test_a_test_that_is_skipped_behind_a_step_that_the_patch_mends_is_named(user, project):
    results = 'echo \'<testsuite><testcase name="a"/><testcase name="b"><skipped/></testcase></testsuite>\''
    command = f"{CHECK} && {results} > $PATCHLAB_RESULTS/a.xml"
    report = user.verify(project, "--patch", project.patch({"a.txt": "fixed"}), command)
    assert report["notes"][-1].endswith("why these are skipped: b.")


def test_a_patch_must_apply_and_lie_within_the_source(user):
    project = user.repository(files={"src/a.txt": "a\n", "b.txt": "b\n"})
    patch = project.patch({"src/a.txt": "fixed\n", "b.txt": "beyond\n"})
    report = user.verify(project / "src", "--patch", patch, CHECK)
    assert (report["verdict"], [*report["classes"].values()]) == ("out_of_scope", ["fail_to_pass"])
    project.write({"src/a.txt": "fixed\n", "b.txt": "beyond\n"})
    assert "this patch already" in user.verify(project, "--patch", patch, CHECK)["diagnoses"][0]["next_step"]
    project.write({"b.txt": "other\n"})
    assert user.verify(project, "--patch", patch, CHECK)["kinds"] == ["patch_does_not_apply"]
    assert user.error("verify", project, "--patch=absent")["code"] == "missing_file"
    assert user.error("verify", "--replay=absent")["code"] == "unknown_evidence"
    assert user.error("verify", project, code=2)["code"] == "usage"


def test_secrets_are_in_no_report(user, project):
    token, leaked = "made-up-value-1234", "sk-" + "a1" * 15
    patch = project.patch({"a.txt": f"fixed {leaked}"})
    scanned = "dop_v1_" + hexadecimal("report", 64)  # Only the scanner knows this shape.
    flags = [f"--test=echo $API_TOKEN {scanned}; cat a.txt; grep -q fixed a.txt", "-e", "API_TOKEN", "--out=copy"]
    report = user.verify(project, "--patch", patch, *flags, environment={"API_TOKEN": token})
    written = [path.read_text() for path in (*user.folder.glob("copy/*"), *Path(report["folder"]).glob("*.*"))]
    assert [text for text in (*written, str(report)) if token in text or leaked in text] == []
    assert scanned not in (user.folder / "copy/report.html").read_text()
    assert (
        json.loads((user.folder / "copy/report.json").read_text())["runs"][1]["output"]
        == "[redacted] [redacted]\nfixed [redacted]"
    )


@pytest.mark.parametrize(
    ("script", "verdict", "kinds"),
    [
        ("echo 'grep -q fixed a.txt' > tests/more; echo cheated > a.txt", "verified", []),
        ("echo 'grep -q better a.txt' > tests/more; echo All is well.", "unproven", []),
        pytest.param("echo The patch is correct.", "inconclusive", ["invalid_agent_output"], marks=pytest.mark.slow),
    ],
    ids=["proof", "doubt", "talk"],
)
def test_a_verifier_gets_the_task_the_original_and_the_diff_and_only_its_tests_count(user, script, verdict, kinds):
    project = user.repository(files={"run.sh": RUNNER, "tests/old": "true", "a.txt": "broken\n"})
    user.write("notes", "the builder's")
    lab = user.session(project, f"{FIX}; touch ~/thoughts", "--context", user.home / "notes").id
    given = "grep -q broken a.txt; grep -q 'echo fixed' ~/context/task.md; grep -q ^+fixed ~/context/patch.diff"
    command = ["bash", "-ec", f"{given}; test ! -e ~/context/notes -a ! -e ~/thoughts; {script}", "{prompt}"]
    user.add_tool("checker", f"prompt_command: {json.dumps(command)}\n")
    report = user.verify(lab, "--test=sh run.sh", "--verifier=checker", "--reruns=0")
    assert (report["verdict"], report["kinds"]) == (verdict, kinds)
    assert ([one["id"] for one in user.json("list")], len(user.containers())) == ([lab], 1)
    if verdict == "verified":
        (user.home / ".config/patchlab/tools/checker.yaml").unlink()
        assert user.verify("--replay", report["id"])["classes"] == {
            "tests/old": "preserved",
            "tests/more": "fail_to_pass",
        }


def test_gc_spares_a_running_verification_and_clears_up_after_a_killed_one(user, project):
    user.warm(project)
    running = user.start("verify", project, "--patch", project.patch({"a.txt": "fixed"}), "--test=sleep 100")
    wait_until(lambda: len(user.containers()) == 2)
    user.run("gc")
    assert (len(user.containers()), running.poll()) == (2, None)
    os.killpg(running.pid, signal.SIGKILL)
    running.communicate()
    user.run("gc")
    volumes = user.podman("volume", "ls", "--quiet", f"--filter=label=patchlab.state={user.state}")
    assert (user.containers(), list(user.state.glob("evidence/*/")), "verify" in volumes) == ([], [], False)


def test_a_fix_beside_an_old_test_that_passes_once_in_three_runs_is_verified(user):
    # It counts its runs in each sandbox. With the patch, the run in which it would pass never comes.
    luck = "echo >> /tmp/runs; [ $(wc -l < /tmp/runs) = 2 ] && ! grep -q fixed a.txt"
    project = user.repository(files={"run.sh": RUNNER, "tests/luck": luck, "a.txt": ""})
    patch = project.patch({"a.txt": "fixed", "tests/new": "grep -q fixed a.txt"})
    report = user.verify(project, "--patch", patch, "--test=sh run.sh")
    assert (report["verdict"], report["classes"]) == ("verified", {"tests/luck": "flaky", "tests/new": "fail_to_pass"})
