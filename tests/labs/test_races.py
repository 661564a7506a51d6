import json

import pytest


def finish(processes):
    outputs = [process.communicate(timeout=300) for process in processes]
    return [(process.returncode, out, err.decode()) for process, (out, err) in zip(processes, outputs, strict=True)]


@pytest.mark.slow
def test_sixteen_labs_at_once_each_return_their_own_work(user, project):
    project.write({"dirty.txt": "dirty\n"})
    flags = ["--json", "--tool=shell", "--network=none", "-p"]
    results = finish([user.start("create", project, *flags, f"echo {n} > {n}.txt") for n in range(16)])
    for number, (code, out, err) in enumerate(results):
        assert code == 0, err
        branch = json.loads(out)["branch"]
        assert project.git("diff", "--name-only", f"{branch}~", branch) == f"{number}.txt"
    assert len(user.json("list")) == 16


def test_commands_racing_on_one_lab_do_no_harm(user, project):
    lab = user.idle(project)
    user.shell(lab, "echo tool >> a.txt")
    commands = ["extract", "apply", "extract", "apply", "stop", "diff", "sync"]
    for command, (code, _, err) in zip(commands, finish([user.start(one, lab) for one in commands]), strict=True):
        assert code == 0 or (command == "sync" and "not running" in err), err
    assert (project.read("a.txt").count("tool"), len(project.subjects())) == (1, 2)

    results = finish([user.start("resume", lab, "-p", "echo r >> r.txt; sleep 2") for _ in range(2)])
    assert all(code == 0 or "in use" in err for code, _, err in results)
    ran = sum(code == 0 for code, _, _ in results)
    results = finish([user.start("exec", lab, "--", "sh", "-c", f"sleep {n}; touch {n}") for n in (1, 2)])
    assert [code for code, _, _ in results] == [0, 0]
    assert user.run("diff", lab).out == "+ 1\n+ 2\n+ r.txt\n"
    assert (user.shell(lab, "cat r.txt"), len(user.containers())) == ("r\n" * ran, 1)
