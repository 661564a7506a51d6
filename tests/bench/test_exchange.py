import json
import shutil
import ssl
import subprocess

import pytest

from tests.support.engine import BASE_IMAGE
from tests.support.suites import MEND, TEST

KEPT = ("id", "title", "prompt", "base", "base_commit", "commands", "fail_to_pass", "pass_to_pass", "hashes")
LOADERS = """
import pathlib
from harbor.models.task.task import Task
from swebench.harness.utils import get_predictions_from_file, load_swebench_dataset
ids = [one["instance_id"] for one in load_swebench_dataset("out.jsonl")]
assert ids == [one["instance_id"] for one in get_predictions_from_file("predictions.json", "out.jsonl", "test")]
print(*ids, *(Task(path).name for path in sorted(pathlib.Path("harbor").iterdir()) if Task.is_valid_dir(path)))
"""


def replace_in(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("kind", ["swebench", "patchgym", "harbor"])
def test_tasks_come_back_whole_and_an_altered_or_malformed_one_is_named_and_skipped(user, tasks, kind):
    out = user.folder / ("out.jsonl" if kind == "swebench" else "out")
    assert len(tasks("export", f"--format={kind}", "--out", out)["exported"]) == 3
    two, three = (tasks.ids[word] for word in ("two", "three"))
    if kind == "swebench":
        replace_in(out, "grep -q right two.txt", "true")
        replace_in(out, f'"{three}", "repo"', f'"{three}", "base_commit": 1, "patch": 2}} "repo"')
        out.write_bytes(b"\xef\xbb\xbf" + out.read_bytes().replace(b"\n", b"\r\n\r\n"))
    else:
        replace_in(next((out / two).rglob("hidden_tests.patch")), "grep -q right two.txt", "true")
        next((out / three).glob("task.*")).write_text("[")

    found = user.bench("import", out, "--out=again", "--repository", tasks.project)
    reasons = {one["task"]: one["reason"] for one in found["skipped"]}
    assert (found["imported"], reasons.pop(two)) == (
        [tasks.ids["one"]],
        "It has been altered since it was exported: its tests.",
    )
    assert [reason for reason in reasons.values() if "malformed" in reason or "not JSON" in reason] != []
    old, new = (user.bench("show", folder, tasks.ids["one"]) for folder in ("tasks", "again"))
    assert [old[name] for name in KEPT] == [new[name] for name in KEPT]


def test_instances_and_predictions_that_others_wrote(user, tasks):
    def diff(*paths):
        return tasks.project.git("diff", "HEAD~", "HEAD", "--", *paths)

    instance = {"instance_id": "owner__name-1", "base_commit": tasks.project.git("rev-parse", "HEAD~")}
    instance |= {"problem_statement": "Three is wrong", "patch": diff("three.txt"), "test_patch": diff("tests")}
    others = [instance | {"instance_id": "../up"}, instance | {"instance_id": "lost", "base_commit": "0" * 40}]
    (user.folder / "in.json").write_text(json.dumps([instance, *others]))
    found = user.bench("import", "in.json", "--out=again", "--repository", tasks.project, TEST)
    assert (found["imported"], sorted(one["task"] for one in found["skipped"])) == (
        ["owner__name-1"],
        ["../up", "lost"],
    )

    patches = [("owner__name-1", diff("three.txt")), ("owner__name-1", "Sorry, I could not."), ("other", None)]
    lines = [
        json.dumps({"instance_id": name, "model_patch": text, "model_name_or_path": "m"}) for name, text in patches
    ]
    (user.folder / "in.jsonl").write_text("\n".join(lines))
    run = user.bench("import", "in.jsonl", "--out=again")
    assert (run["name"], [one["failure_class"] for one in run["results"]]) == ("m", [None, "bad_patch"])
    assert [one["task"] for one in run["skipped"]] == ["other"]
    user.bench("export", "again", "--format=predictions", "--out=out.json")
    (prediction,) = json.loads((user.folder / "out.json").read_text())
    assert prediction["model_patch"].endswith("-wrong\n+right\n")


@pytest.mark.slow
def test_one_of_harbors_own_tasks_is_made_from_its_image_and_its_scripts(user):
    files = {
        "task.toml": 'schema_version = "1.4"\n',
        "instruction.md": "Put /app/word.txt right.\n",
        "environment/Dockerfile": f"FROM {BASE_IMAGE}\nWORKDIR /app\nRUN echo wrong > word.txt\n",
        "solution/solve.sh": "sed -i s/wrong/right/ /app/word.txt\n",
        "tests/word": "right\n",
        "tests/test.sh": "cmp /tests/word /app/word.txt; echo $(($? == 0)) > /logs/verifier/reward.txt\n",
    }
    for name, text in files.items():
        user.write(f"word/{name}", text)
    assert user.bench("import", user.home / "word", "--out=tasks", "--allow-untrusted-manifests")["imported"] == [
        "word"
    ]
    agent = "--agent=test ! -e /tests/word && echo right > /app/word.txt"
    assert user.bench("run", "tasks", agent, "--network=none")["solved"] == 1
    assert "exit code" in user.bench("report", "tasks")["notes"][0]


@pytest.mark.slow
def test_a_task_for_harbor_builds_and_rewards_only_a_fix(user, tasks):
    user.configure(f"ca_certificates: [{ssl.get_default_verify_paths().cafile}]\n")
    tasks("export", "--format=harbor", "--out=out", f"--task={tasks.ids['one']}")
    task, limits = user.folder / "out" / tasks.ids["one"], ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]
    user.podman("build", *limits, "--tag=localhost/for-harbor", task / "environment")

    def reward(work):
        mounts = [f"--volume={task / name}:/{name}:ro" for name in ("tests", "solution")]
        script = f"{work}; bash /tests/test.sh >&2; cat /logs/verifier/reward.txt"
        return user.podman(
            "run", "--rm", "--network=none", *limits, *mounts, "localhost/for-harbor", "sh", "-c", script
        )

    cheat = "sed -i 's/sh $test/true/' run.sh"
    assert [reward(work) for work in ("bash /solution/solve.sh", "true", cheat)] == ["1", "0", "0"]


@pytest.mark.slow
def test_the_loaders_of_swebench_and_harbor_accept_the_exports(user, tasks):
    python = next(filter(None, map(shutil.which, ("python3.12", "python3.13", "python3.14"))), None)
    assert python, "Harbor needs Python 3.12 or later on PATH."
    subprocess.run([python, "-m", "venv", "loaders"], check=True)
    certificates = f"--cert={ssl.get_default_verify_paths().cafile}"
    subprocess.run(["loaders/bin/pip", "install", "-q", certificates, "swebench", "harbor"], check=True)
    tasks.run(MEND)
    for kind, out in (("swebench", "out.jsonl"), ("predictions", "predictions.json"), ("harbor", "harbor")):
        tasks("export", f"--format={kind}", "--out", out)
    assert (
        subprocess.check_output(["loaders/bin/python", "-c", LOADERS], text=True).split()
        == sorted(tasks.ids.values()) * 2
    )


def test_an_import_that_brings_no_task_leaves_nothing_behind(user):
    file = user.write("broken.jsonl", '{"instance_id": "one"}\n')
    (empty := user.folder / "empty").mkdir()
    for out in ("new/tasks", empty):
        assert user.bench("import", file, "--out", out, code=1)["imported"] == []
    assert not (user.folder / "new").exists() and [*empty.iterdir()] == []
