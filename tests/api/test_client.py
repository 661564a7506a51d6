"""The Python API, called in the tests' own process."""

import os
import re
import runpy
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import patchlab
from patchlab import events
from tests.support import suites
from tests.support.engine import PROJECT
from tests.support.user import wait_until

SHELL = {"tool": "shell", "network": "none"}
SHOP = {"run.sh": suites.RUNNER, "word.txt": "wrong\n", "tests/word": "grep -q right word.txt\n"}


def until(job, kind):
    return next(event for event in job.events() if isinstance(event, kind))


def test_eight_labs_run_at_once_in_two_state_folders_in_silence_and_one_is_cancelled(user, project, capfd):
    clients = [
        patchlab.Patchlab(home=user.folder / name, environment=user.environment | {"WHO": name}) for name in "ab"
    ]
    before, process = (project.fingerprint(), dict(os.environ)), psutil.Process()
    held = (process.num_fds(), threading.active_count())

    def start(number):
        script = f"echo $WHO > {number}.txt; echo waiting; until [ -e /tmp/go ]; do sleep 0.2; done"
        job = clients[number % 2].create(project, prompt=script, name=f"n{number}", env=["WHO"], **SHELL)
        until(job, events.Output)
        return job

    with ThreadPoolExecutor(8) as threads:
        jobs = [*threads.map(start, range(8))]
        assert not any(job.done() for job in jobs)
        jobs[0].cancel()
        with pytest.raises(patchlab.JobCancelled) as cancelled:
            jobs[0].result()
        assert (cancelled.value.session.ending, any(job.done() for job in jobs[1:])) == ("stopped", False)
        labs = [clients[number % 2].lab(f"n{number}") for number in range(8)]
        for lab in labs[1:]:
            user.podman("exec", f"patchlab-{lab.id}-1", "touch", "/tmp/go")
        assert [job.result().exit_code for job in jobs[1:]] == [0] * 7
        for number, lab in enumerate(labs):
            assert project.git("show", f"patchlab/{lab.id}:{number}.txt") == "ab"[number % 2]
        assert [sorted(one.name for one in client.labs()) for client in clients] == [
            ["n0", "n2", "n4", "n6"],
            ["n1", "n3", "n5", "n7"],
        ]
        assert all(threads.map(lambda lab: lab.destroy(force=True).destroyed, labs))
    assert (project.lab_refs(), user.podman("ps", "--all", "--quiet", f"--filter=name={labs[0].id}")) == ([], "")
    assert ((project.fingerprint(), dict(os.environ)), capfd.readouterr()) == (before, ("", ""))
    assert not user.state.exists()
    wait_until(lambda: process.num_fds() <= held[0] and threading.active_count() <= held[1] + 1, 10)


def test_the_manuals_examples_run(user, capsys):
    shop = user.repository("shop", SHOP | {"Makefile": "check:\n\tsh run.sh\n"})
    make = "printf '#!/bin/sh\\nexec sh run.sh\\n' > /usr/local/bin/make; chmod +x /usr/local/bin/make"
    user.add_tool(
        "claude",
        f"prompt_command: [sh, -c, 'echo right > word.txt', '{{prompt}}']\ndockerfile:\n  install: |\n    {make}\n",
    )
    names = {}
    for example in re.findall(r"(?s)```python\n(.*?)```", (PROJECT / "documents/python-api.md").read_text()):
        exec(example, names)
    assert (shop.read("word.txt"), shop.subjects()[0]) == ("right\n", "Retry uploads")
    assert re.search(r"(?s)Sandbox created: .*\['word.txt'\].*has unapplied work in .*: begun", capsys.readouterr().out)


def test_the_example_applies_the_one_verified_lab_of_three(user, capsys):
    shop = user.repository("shop", SHOP)
    user.configure("defaults: {network: none}\n")
    for name, script in {"claude": "touch idle", "codex": "echo right > word.txt", "gemini": "rm tests/word"}.items():
        user.add_tool(name, f"prompt_command: [sh, -c, '{script}', '{{prompt}}']\n")
    main = runpy.run_path(str(PROJECT / "examples/best_of_three.py"))["main"]
    assert main("shop", "Mend the word", "sh run.sh") == 0
    assert (shop.files().keys(), shop.read("word.txt")) == (SHOP.keys(), "right\n")
    assert re.findall(r"(\w+): verified", capsys.readouterr().out) == ["codex"]


def test_cancelling_a_build_or_the_tests_leaves_nothing(user, project):
    client = patchlab.Patchlab()
    user.add_tool("endless", "dockerfile: {install: ['echo begun; sleep 600']}\n")
    building = client.create(project, tool="endless", network="none")
    next(event for event in building.events() if event == events.BuildOutput("begun"))
    testing = client.verify(project, patch=project.patch({"b.txt": "c\n"}), test="sleep 600")
    until(testing, events.TestsStarted)
    for job in (building, testing):
        job.cancel()
        with pytest.raises(patchlab.JobCancelled) as cancelled:
            job.result(60)
        assert cancelled.value.session is None
    assert (client.labs(), client.evidence(), project.lab_refs(), user.containers()) == ([], [], [], [])


def test_questions_are_exceptions_and_an_answer_covers_only_what_was_asked(user, project):
    client = patchlab.Patchlab(cwd=project)
    project.commit({".patchlab.json": '{"requirements": {"environment_variables": {"WORD": "set"}}}'})
    with pytest.raises(patchlab.ConsentRequired) as question:
        client.create(prompt="true", **SHELL).result()
    assert ("    sets: WORD=set" in question.value.summary, client.labs()) == (True, [])
    question.value.grant()
    job = client.create(prompt="echo $WORD | tee a.txt; echo oh >&2", **SHELL)
    assert {events.Output("stdout", b"set\n"), events.Output("stderr", b"oh\n")} <= set(job.events())

    lab = client.lab()
    with pytest.raises(patchlab.WorkWouldBeLost) as first:
        lab.destroy()
    assert lab.exec(["sh", "-c", "echo more >> a.txt"]).result().committed
    with pytest.raises(patchlab.WorkWouldBeLost) as second:
        lab.destroy(answers=dict.fromkeys(first.value.losses, True))
    assert client.gc(older_than=0).losses == second.value.losses
    assert lab.destroy(answers=dict.fromkeys(second.value.losses, True)).destroyed


@pytest.mark.pure
@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"promt": "x"}, "The nearest is `prompt`"),
        ({"network": "closed"}, "'closed' is not one of 'open', 'allowlist', 'none'"),
        ({"memory": "lots"}, "Invalid value for '--memory'"),
        ({"history": -1}, "not a whole number"),
        ({"network": "open", "allow_host": "example.com"}, "has no hosts to allow"),
        ({"verify": True, "detach": True}, "cannot be used together"),
    ],
)
def test_a_bad_keyword_is_refused_before_a_job_starts(keywords, expected):
    with pytest.raises(patchlab.PatchlabError) as refusal:
        patchlab.Patchlab().create(**keywords)
    assert (refusal.value.code, expected in f"{refusal.value.message} {refusal.value.hint}") == ("usage", True)


@pytest.mark.pure
def test_every_public_name_loads_and_no_other_does():
    assert all(getattr(patchlab, name) for name in patchlab.__all__)
    assert not hasattr(patchlab, "Context")
