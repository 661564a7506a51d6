import hashlib
import json
import os
import re
import signal
import subprocess
import tarfile

import pytest

from tests.support.suites import MEND, WORDS
from tests.support.user import heed_signals, wait_until


def test_the_oracle_solves_all_and_noop_none(user, tasks):
    oracle, noop = tasks("run", "--agent=oracle"), tasks("run", "--agent=noop")
    assert [(run["total"], run["solved"]) for run in (oracle, noop)] == [(3, 3), (3, 0)]
    assert {one["failure_class"] for one in noop["results"]} == {"no_patch"}
    assert [(one["name"], one["rate"]) for one in tasks("report")["runs"]] == [("oracle", 1), ("noop", 0)]
    assert (user.containers(), user.json("list"), list(user.state.glob("evidence/*"))) == ([], [], [])


def test_a_tool_gets_the_prompt_and_its_key_and_leaves_a_record_that_can_be_replayed(user, tasks):
    script = 'mkdir ~/chats; printf "\\377 $KEY" > ~/chats/first; ln -s /etc/passwd ~/chats/link;'
    script += 'echo "$KEY spent 0.25 on $2"; test $PATCHLAB_ATTEMPT = 1 && echo "$1" | grep -q "^# Mend one" &&'
    command = json.dumps(["sh", "-c", f"{script} echo right > one.txt", "sh", "{prompt}"])
    keys = "authentication: {method: environment_variables, variable_names: [KEY]}\n"
    keys += "extractable_artifacts: [{name: chats, container_path: ~/chats, type: directory, archive_subpath: talk}]\n"
    user.add_tool("mender", f"prompt_command: {command}\ncost_pattern: 'spent (\\S+)'\n{keys}")
    flags = ["--tool=mender", "--attempts=2", f"--task={tasks.ids['one']}", "--network=none", "--", "model"]
    run = tasks("run", *flags, environment={"KEY": "made-up-key"})
    assert (run["name"], tasks.classes(run)) == ("mender model", [("one", 1, "solved"), ("one", 2, "agent_error")])
    (score,) = tasks("report", "mender model")["runs"]
    assert (score["cost"], score["rate"], score["pass_at"]) == (0.5, 0.5, {"1": 0.5, "2": 1})

    folder = tasks.path / "runs" / run["run"]
    first = folder / "attempts" / tasks.ids["one"] / "1"
    assert (first / "agent.log").read_text() == "[redacted] spent 0.25 on model\n"
    with tarfile.open(first / "artifacts.tar.gz") as archive:
        assert {one.name: archive.extractfile(one).read() for one in archive} == {"talk/first": b"\xff [redacted]"}
    assert "1/artifacts.tar.gz" in (first / "evidence.html").read_text()
    assert not [path for path in folder.rglob("*") if path.is_file() and b"made-up-key" in path.read_bytes()]
    hashes = json.loads((folder / "manifest.json").read_text())["hashes"]
    assert (
        hashes[f"attempts/{tasks.ids['one']}/1/result.json"]
        == hashlib.sha256((first / "result.json").read_bytes()).hexdigest()
    )
    trace = [json.loads(line) for line in (folder / "trace.jsonl").read_text().splitlines()]
    assert [one["event"] for one in trace if one.get("attempt") != 2] == [
        *("run_started", "attempt_started", "environment_ready", "agent_ended", "patch_taken", "tests_ran", "graded"),
        "run_finished",
    ]

    again = tasks("replay")
    assert (again["replay_of"], again["total"], again["differences"]) == (run["run"], 2, [])
    for name in ("agent.log", "work.patch"):
        content = (first / name).read_bytes()
        (first / name).write_text("")
        assert f"{name} is not as it was recorded" in tasks("replay", run["run"][:6], code=1)["error"]["message"]
        (first / name).write_bytes(content)


def test_a_tool_that_fails_for_want_of_its_key_is_not_blamed(user, tasks):
    command = json.dumps(["sh", "-c", 'test "$KEY$OTHER_KEY" = ab && echo right > one.txt', "{prompt}"])
    keys = "authentication: {method: environment_variables, variable_names: [KEY]}\n"
    user.add_tool("mender", f"prompt_command: {command}\n{keys}")
    flags = ["--tool=mender", f"--task={tasks.ids['one']}", "--network=none", "-eOTHER_KEY"]
    run = tasks("run", *flags, code=1)
    (result,) = run["results"]
    assert result["failure_class"] == "environment"
    assert re.findall(r"(\w+)(?:, for -e,)? is not set", result["detail"]) == ["KEY", "OTHER_KEY"]
    again = tasks("run", *flags, "--retry", environment={"KEY": "a", "OTHER_KEY": "b"})
    assert (again["run"], again["solved"]) == (run["run"], 1)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
def test_a_run_that_is_cut_short_goes_on_where_it_was(user, tasks, number):
    first, second = sorted(WORDS, key=tasks.ids.get)[:2]
    # A key is no part of what a run is, so the second command is the same run.
    agent = f"{MEND}; test $word = {first} || sleep $SLEEP_KEY"
    arguments = ["bench", "run", tasks.path, f"--agent={agent}", "--network=none", "--jobs=1", "-eSLEEP_KEY"]
    arguments += [f"--task={tasks.ids[word]}" for word in (first, second)]
    environment = user.environment | {"SLEEP_KEY": "1000"}
    process = subprocess.Popen(
        [*user.command, *arguments], env=environment, start_new_session=True, preexec_fn=heed_signals
    )
    wait_until(lambda: any(tasks.path.glob("runs/*/attempts/*/1/result.json")))
    wait_until(lambda: "sleep 1000" in "".join(user.podman("top", one, check=False) for one in user.containers()))
    os.killpg(process.pid, number)
    process.wait(60)
    assert (process.returncode, len(user.containers())) == ((130, 0) if number == signal.SIGINT else (-9, 1))
    assert tasks("report", "--max-faults=0", "--allow-partial", code=1)["breaches"][0].endswith("has not finished.")

    run = user.bench(*arguments[1:], environment={"SLEEP_KEY": "0"})
    (trace,) = tasks.path.glob("runs/*/trace.jsonl")
    assert (run["total"], run["solved"], trace.read_text().count('"graded"'), user.containers()) == (2, 2, 2, [])


def test_work_counts_if_it_passes_however_the_agent_ended(tasks):
    flags = ["--attempts=2", "--timeout=1", f"--task={tasks.ids['one']}"]
    run = tasks.run(f"test $PATCHLAB_ATTEMPT = 2 || {{ {MEND}; }}; sleep 100", *flags)
    assert tasks.classes(run) == [("one", 1, "solved"), ("one", 2, "agent_timeout")]


def test_a_fault_of_the_harness_is_not_counted_and_can_be_tried_again(user, tasks):
    user.add_tool("shell", "dockerfile: {install: [exit 1]}\n")
    run = tasks("run", "--agent=oracle", f"--task={tasks.ids['one']}", code=1)
    assert (tasks.classes(run), run["faults"]) == ([("one", 1, "environment")], 1)
    assert [(one["attempts"], one["rate"]) for one in tasks("report")["runs"]] == [(0, None)]
    (user.home / ".config/patchlab/tools/shell.yaml").unlink()
    again = tasks("run", "--agent=oracle", f"--task={tasks.ids['one']}", "--retry")
    assert (again["run"], again["solved"]) == (run["run"], 1)


def test_where_the_oracle_fails_too_the_task_is_to_blame(user, tasks):
    broken = "printf 'test $2 != right && exec /bin/grep \"$@\"' | install /dev/stdin /usr/local/sbin/grep"
    user.add_tool("shell", f"dockerfile: {{install: [{json.dumps(broken)}]}}\n")
    assert tasks.attempt("one", "oracle", code=1)["failure_class"] == "invalid_task"
    patch = tasks.folder("one") / "oracle.patch"
    patch.with_name("mine").write_text(patch.read_text().replace("+right", "+right too"))
    run = tasks("grade", f"--task={tasks.ids['one']}", "--patch", patch.with_name("mine"), code=1)
    assert tasks.classes(run) == [("one", 1, "invalid_task")]


def test_a_sandbox_that_is_killed_from_outside_is_no_failure_of_the_agent(user, tasks):
    process = user.start(
        "bench", "run", tasks.path, "--agent=sleep 1000", "--network=none", "--json", "--task", tasks.ids["one"]
    )
    wait_until(lambda: "sleep 1000" in "".join(user.podman("top", one, check=False) for one in user.containers()))
    user.podman("kill", *user.containers())
    assert tasks.classes(json.loads(process.communicate(timeout=100)[0])) == [("one", 1, "harness")]


def test_an_altered_or_damaged_task_is_named_and_skipped_until_it_is_accepted(user, tasks):
    (tasks.folder("one") / "prompt.md").write_bytes(b"\xef\xbb\xbf# Mend one\r\n\r\nIt should say right.\r\n")
    (tasks.folder("two") / "task.json").write_text("{")
    record = tasks.folder("three") / "task.json"
    record.write_text(record.read_text().replace('"tests/three"', '"tests/kept"'))
    listed = user.run("bench", "list", tasks.path)
    assert (listed.out, [word for word in WORDS if tasks.ids[word] not in listed.err]) == ("", [])
    assert tasks("run", "--agent=oracle", code=1)["error"]["code"] == "no_tasks"

    assert tasks("validate", "--update", f"--task={tasks.ids['one']}")["results"][0]["reason"] == "updated"
    run = tasks("run", "--agent=oracle")
    assert (run["solved"], len(run["skipped"])) == (1, 2)


def test_a_task_can_be_tried_by_hand(user, tasks):
    prompt = tasks("context", tasks.ids["two"], "--out=try")["prompt"]
    workspace = type(tasks.project)(user, user.folder / "try" / "workspace")
    assert ((user.folder / "try/task.md").read_text(), workspace.subjects()) == (prompt, ["Base"])
    assert (workspace.read("one.txt"), workspace.read("two.txt"), (workspace / "tests/two").exists()) == (
        "right\n",
        "wrong\n",
        False,
    )
    run = tasks("grade", f"--task={tasks.ids['two']}", "--patch", workspace.patch({"two.txt": "right\n"}))
    assert (run["name"], run["solved"]) == ("change.patch", 1)
