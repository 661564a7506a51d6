"""Order, the limit, cancelling, and what outlives a kill."""

import shutil

import pytest

from tests.support.user import wait_until


@pytest.mark.parametrize("count", [5, pytest.param(20, marks=pytest.mark.slow)])
def test_runs_start_in_order_and_never_more_than_the_limit(user, crew, count):
    user.configure("concurrent_runs: 2\n")
    projects = [crew.project, user.repository("other")]
    rest = count - 2
    first = [crew.queue(planner="hold")["id"] for _ in range(2)]
    # The others end in their first stage, which is enough for a place in the queue.
    ids = first + [crew.queue(project=projects[n % 2], planner="result=")["id"] for n in range(rest)]
    for lab in first:
        crew.await_hold(lab, "planning")
    assert [one["state"] for one in user.json("runs")] == ["planning"] * 2 + ["queued"] * rest
    for lab in first:
        crew.release(lab)

    found = user.json("runs", "--wait", code=1)
    assert [(one["id"], one["state"]) for one in found] == [
        *zip(ids, ["succeeded"] * 2 + ["failed"] * rest, strict=True)
    ]
    spans = [(one["history"][1]["started"], one["history"][-1]["started"]) for one in found]
    assert spans == sorted(spans, key=lambda span: span[0]) and user.containers() == []
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) == 2


def test_a_queued_run_keeps_the_files_and_the_environment_that_it_was_given(user, crew):
    user.configure("concurrent_runs: 1\n")
    crew.add("keyed", "echo $MODEL_KEY | wc -c > length.txt; ", "passed_variables: [MODEL_KEY]\n")
    ahead, dropped = (crew.queue(planner="hold")["id"] for _ in range(2))
    lab = crew.queue(tool="keyed", environment={"MODEL_KEY": "made-up-7c1f"})["id"]
    crew.project.commit({"kept.txt": "The user has gone on.\n"})
    for command in (["resume", lab], ["apply", lab], ["sync", lab], ["exec", lab, "--", "true"], ["destroy", lab]):
        assert "is a run that is queued" in user.run(*command, code=None).err
    assert not [path for path in user.state.rglob("*") if path.is_file() and b"made-up-7c1f" in path.read_bytes()]

    assert (user.json("cancel", dropped)["state"], crew.state(ahead)) == ("cancelled", "planning")
    user.run("destroy", ahead, "--force")
    assert crew.wait(lab)["verdict"] == "verified"
    assert crew.project.git("show", f"patchlab/{lab}:length.txt") == str(len("made-up-7c1f\n"))
    assert user.json("cancel", lab)["state"] == "succeeded"


@pytest.mark.parametrize(
    ("role", "state"), [("planner", "planning"), ("executor", "executing"), ("reviewer", "reviewing")]
)
def test_cancel_removes_the_containers_and_keeps_the_work(user, crew, role, state):
    lab = crew.queue(**{role: "touch half; hold"})["id"]
    crew.await_hold(lab, state)
    assert [one["state"] for one in user.json("cancel", lab)["history"][-2:]] == [state, "cancelled"]
    kept = {"planner": set(), "executor": {"word.txt", "half"}, "reviewer": {"word.txt"}}[role]
    assert (user.containers(), crew.work(lab), user.lab(lab)["run"]) == ([], kept, "cancelled")


def test_cancel_while_the_tests_run(user, crew):
    lab = crew.queue("--test=touch /tmp/testing; sleep 999")["id"]
    wait_until(lambda: any("verify" in name for name in user.containers()), 120)
    assert (user.json("cancel", lab)["state"], user.containers(), crew.work(lab)) == ("cancelled", [], {"word.txt"})


@pytest.mark.slow
def test_cancel_while_publishing(user, crew):
    """The branch is checked out, so publishing has to call git, and this git then waits."""
    user.write(
        "bin/git",
        f"""#!/bin/sh
        if [ -n "$WORKER" ] && grep -qs '"publishing"' {user.state}/labs/*/run.json; then
            while kill -0 $PPID; do sleep 0.2; done; exit 1
        fi
        exec {shutil.which("git")} "$@"\n""",
    )
    (user.home / "bin/git").chmod(0o755)
    slow = {"PATH": f"{user.home}/bin:{user.environment['PATH']}", "WORKER": "1"}
    lab = crew.queue(planner="hold", environment=slow)["id"]
    crew.project.git("switch", f"patchlab/{lab}")
    crew.await_hold(lab, "planning")
    crew.release(lab)
    wait_until(lambda: crew.state(lab) == "publishing", 120)
    assert (user.json("cancel", lab)["state"], user.containers(), crew.work(lab)) == ("cancelled", [], {"word.txt"})


def test_a_killed_worker_and_a_reboot_lose_no_work_and_repeat_no_finished_stage(user, crew):
    executor = "echo once >> count; [ $(wc -l < count) = 2 ] || hold"
    lab = crew.queue(planner="hold", executor=executor)["id"]
    crew.await_hold(lab, "planning")
    crew.kill_worker(lab)
    assert f"Run {lab} was cut off while planning" in user.run("list").err
    crew.release(lab)

    crew.await_hold(lab, "executing")
    crew.kill_worker(lab)
    user.podman("kill", f"patchlab-{lab}-2")
    assert (crew.wait(lab)["attempts"], crew.project.git("show", f"patchlab/{lab}:count")) == (1, "once\nonce")
    roles = [one["role"] for one in user.json("inspect", lab)["sessions"]]
    assert (roles, user.containers()) == (["planner", "executor", "executor", "reviewer"], [])


def test_a_run_that_is_taken_up_without_its_key_fails_by_name_and_the_next_one_starts(user, crew):
    user.configure("concurrent_runs: 1\n")
    crew.add("keyed", more="passed_variables: [MODEL_KEY]\n")
    lab = crew.queue(tool="keyed", planner="hold", environment={"MODEL_KEY": "made-up"})["id"]
    behind = crew.queue(planner="result=")["id"]
    crew.await_hold(lab, "planning")
    crew.kill_worker(lab)
    crew.release(lab)
    wait_until(lambda: crew.state(behind) == "failed", 120)  # With no command given.
    failure = crew.record(lab)["failure"]
    assert failure["code"] == "variables_lost" and "MODEL_KEY" in failure["cause"]


def test_a_damaged_record_holds_up_nothing(user, crew):
    user.configure("concurrent_runs: 1\n")
    lab = crew.queue(planner="hold")["id"]
    crew.await_hold(lab, "planning")
    crew.kill_worker(lab)
    (user.state / "labs" / lab / "run.json").write_text("{")
    assert user.lab(lab)["run"] == "unreadable"
    assert crew.queue("--wait", planner="result=", code=1)["failure"]["code"] == "missing_result"
    user.run("destroy", lab, "--force")
