"""Revisions: history, checkpoints, rewinds, and forks at a revision."""

import time

from patchlab.labs.lab import Lab
from patchlab.labs.revisions import trees_at
from tests.support.user import here, wait_until


def kinds(user, lab):
    history = user.json("history", lab)
    assert [one["revision"] for one in history] == list(range(len(history)))
    return [one["kind"] for one in history]


def work_at(lab_id, revision):
    lab = Lab(here(), lab_id)
    trees = trees_at(lab, revision)
    return [path for one in lab.repositories for path in lab.store.changed_paths(one.base, trees[one.root])]


def test_a_running_lab_is_rewound_and_the_rewind_undone(user, project):
    user.configure("checkpoints: {interval: 0}\n")
    other = user.repository("other", {"o.txt": "o\n"})
    lab = user.idle(project, "--source", other, "--mount=project", "--mount=other")
    assert not user.watchers()
    user.shell(lab, "echo good >project/new.txt; echo O >other/o.txt")
    assert user.json("checkpoint", lab, "-m", "Good") == {"revision": 1}
    assert project.subjects(f"patchlab/{lab}") == ["First"]
    user.shell(lab, "echo bad >project/new.txt; rm other/o.txt project/b.txt; echo PASSWORD=hunter2x9 >project/.env")

    rewound = user.json("rewind", lab, 1)
    assert (rewound["previous"], rewound["revision"]) == (2, 3)
    assert rewound["changed"] == ["other/o.txt", "project/b.txt", "project/new.txt"]
    assert (
        user.shell(lab, "cat project/new.txt other/o.txt project/b.txt; ls project/.env")
        == "good\nO\nb\nproject/.env\n"
    )
    assert project.subjects(f"patchlab/{lab}")[::2] == ["Rewind to revision 1", "First"]

    user.run("rewind", 2, cwd=project)
    assert user.shell(lab, "cat project/new.txt; ls other 2>/dev/null || :") == "bad\n"
    assert user.json("rewind", lab, 2)["changed"] == []
    assert user.error("rewind", lab, 9)["code"] == "unknown_revision"
    assert user.error("checkpoint", lab, "-m", "\x1b[2J", code=2)["code"] == "usage"
    assert kinds(user, lab) == ["start", "checkpoint", "session", "rewind", "rewind"]

    fork = user.json("fork", lab, "--at", 1)["id"]
    assert user.json("history", fork)[1]["subject"] == "Good"
    user.run("apply", fork, "--all")
    assert (project.read("new.txt"), project.read("b.txt"), other.read("o.txt")) == ("good\n", "b\n", "O\n")
    assert not (project / ".env").exists()


def test_a_stopped_lab_is_rewound_without_taking_back_the_hosts_changes(user, project):
    project.commit({".gitattributes": "*.bat text eol=crlf\n", "mixed.bat": "a\r\nb\n"})
    lab = user.session(project, "sed -i s/one/ONE/ a.txt").id
    user.resume(lab, "echo lab >b.txt; echo junk >junk.txt; echo c >>mixed.bat")
    project.commit({"b.txt": "host\n", "a.txt": "one\ntwo\nthree\nfour\n"})
    user.resume(lab, "grep -q '<<<<' b.txt")
    assert (work_at(lab, 0), work_at(lab, 1)) == ([], ["a.txt"])

    assert user.json("rewind", lab, 1)["conflicts"] == {}
    assert user.lab(lab)["status"] == "stopped"
    assert [one["path"] for one in user.json("diff", lab)] == ["a.txt"]
    assert user.shell(lab, "cat a.txt b.txt mixed.bat; test ! -e junk.txt") == "ONE\ntwo\nthree\nfour\nhost\na\r\nb\n"
    user.run("apply", lab)
    assert project.git("log", "--name-only", "--format=", "HEAD", "--", "junk.txt") == ""
    assert (project.read("a.txt"), project.read("b.txt")) == ("ONE\ntwo\nthree\nfour\n", "host\n")

    # Work that has been applied is taken back by the next apply.
    user.run("rewind", lab, 0)
    assert "has unapplied work" in user.run("destroy", lab, code=1).err
    user.run("apply", lab)
    assert project.read("a.txt") == "one\ntwo\nthree\nfour\n"
    user.run("destroy", lab)


def test_a_detached_lab_is_checkpointed_as_it_changes_and_its_watcher_ends_with_it(user, project):
    user.configure("checkpoints: {interval: 0.1, most: 3}\n")
    # The host has this content too, but only until its next gc.
    project.git("hash-object", "-w", "--stdin", stdin=b"first\n")
    lab = user.idle(project)
    (container,) = user.containers()

    def edit(script, count):
        user.podman("exec", container, "sh", "-c", f"cd ~/workspace; {script}")
        wait_until(lambda: len(kinds(user, lab)) == count)

    edit("echo first >new.txt", 2)
    stored = user.record(lab)
    time.sleep(1)
    assert [(one["subject"], one["automatic"]) for one in user.json("history", lab)[1:]] == [("Changed new.txt", True)]
    assert user.record(lab) == stored
    edit("echo second >new.txt", 3)
    assert len(user.watchers()) == 1

    user.podman("rm", "--force", "--time=0", container)
    wait_until(lambda: not user.watchers())
    project.git("gc", "--quiet", "--prune=now")
    refusal = user.run("destroy", lab, code=1).err
    assert (f"`patchlab rewind {lab} 2` brings back" in refusal, "only a checkpoint has" in refusal) == (True, True)
    user.run("rewind", lab, 1)
    assert project.git("show", f"patchlab/{lab}:new.txt") == "first"

    # An attached session makes its own, up to the limit.
    script = "echo third >new.txt; until [ -e ~/go ]; do sleep 0.1; done"
    session = user.start("resume", lab, "-p", script)
    wait_until(lambda: "no more automatic checkpoints" in user.run("history", lab).err)
    assert not user.watchers()
    user.run("exec", lab, "--", "touch", "../go", code=None)
    session.communicate(timeout=60)
    assert kinds(user, lab)[-2:] == ["checkpoint", "session"]


def test_a_watcher_ends_when_its_lab_is_stopped(user, project):
    user.configure("checkpoints: {interval: 1h}\n")
    lab = user.idle(project)
    assert len(user.watchers()) == 1
    user.run("stop", lab)
    wait_until(lambda: not user.watchers(), 5)


def test_a_rewind_that_is_killed_after_changing_the_files_is_finished(user, project):
    lab = user.idle(project)
    user.shell(lab, "echo bad >b.txt")
    dying = (
        "import os, runpy; from patchlab.sandbox.sandbox import Sandbox; sync = Sandbox.sync\n"
        "Sandbox.sync = lambda *given: (sync(*given), os._exit(9))\n"
        "runpy.run_module('patchlab', run_name='__main__')"
    )
    user.run("rewind", lab, 0, command=(user.command[0], "-c", dying), code=9)
    assert user.json("diff", lab) == []
    user.run("stop", lab)
    assert kinds(user, lab)[-2:] == ["session", "rewind"]
    assert project.git("show", f"patchlab/{lab}:b.txt", f"patchlab/{lab}~:b.txt") == "b\nbad"
    user.run("destroy", lab)


def test_work_up_to_a_revision_is_applied_in_turn_and_never_taken_back(user, project):
    lab = user.idle(project)
    for number in (1, 2, 3):
        user.shell(lab, f"echo {number} >b.txt; touch {number}.txt")
        user.run("checkpoint" if number == 2 else "extract", lab)
    assert kinds(user, lab) == ["start", "session", "checkpoint", "session"]
    user.run("apply", lab, "--revision=1")
    assert (work_at(lab, 0), work_at(lab, 1), work_at(lab, 2)) == ([], [], ["2.txt", "b.txt"])
    user.run("apply", lab, "--revision=2")
    assert (project.read("b.txt"), work_at(lab, 3)) == ("2\n", ["3.txt", "b.txt"])
    assert work_at(lab, 0) == work_at(lab, 1) == []
    user.run("apply", lab)
    assert [work_at(lab, number) for number in range(4)] == [[]] * 4


def test_commits_are_revisions_and_those_rewound_are_not_applied(user, project):
    other = user.repository("other", {"o.txt": "o\n"})
    lab = user.idle(project, "--source", other, "--mount=project", "--mount=other")
    commit = "git add -A; git commit -qm"
    user.shell(lab, f"echo good >project/b.txt; {commit} Good; echo bad | tee project/b.txt other/o.txt; {commit} Bad")
    user.run("extract", lab)
    history = user.json("history", lab)
    assert [(one["subject"], len(one["commits"])) for one in history if one["kind"] == "commit"] == [
        ("Good", 1),
        ("Bad", 2),
    ]
    assert (work_at(lab, 1), work_at(lab, 2)) == (["b.txt"], ["b.txt", "o.txt"])

    user.run("rewind", lab, 1)
    assert user.shell(lab, f"git status --porcelain; echo next >>project/b.txt; {commit} Next") == ""
    user.run("apply", lab, "--all")
    assert (project.subjects(), other.subjects()) == (["Next", "Good", "First"], ["First"])
    assert project.read("b.txt") == "good\nnext\n"
    assert kinds(user, lab) == ["start", "commit", "commit", "session", "rewind", "commit", "session"]
