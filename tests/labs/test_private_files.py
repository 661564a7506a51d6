"""A branch may be pushed at any time, so it holds no file that only lay in the folder, and no hidden edit."""

import pytest

from patchlab.labs.commits import HIDDEN_EDIT

pytestmark = pytest.mark.session

SETTINGS = "host = db\nport = 1\nname = app\nuser = {}\nretries = 1\npool = 1\ntimeout = 1\n"
LOCAL, COMMITTED = SETTINGS.format("swordfish42"), SETTINGS.format("")
NOTES = "Ask for a pay rise\n"


def published(project):
    """All that a push of every ref would send."""
    objects = project.git("rev-list", "--all", "--objects", "--no-object-names")
    return project.git("cat-file", "--batch", stdin=f"{objects}\n".encode())


def assert_nothing_leaked(project):
    assert [word for word in ("swordfish42", "pay rise") if word in published(project)] == []


def files_on(project, ref):
    return project.git("ls-tree", "-r", "--name-only", ref).split()


def left_off(done):
    return {one["path"] for one in done.report["leftovers"] if one["saved"] and one["reason"] == HIDDEN_EDIT}


@pytest.fixture
def project(user, request):
    project = user.repository(files={"a": "a\n", "b": "b\n", "conf/app.ini": COMMITTED})
    project.git("update-index", getattr(request, "param", "--skip-worktree"), "conf/app.ini")
    project.write({"conf/app.ini": LOCAL, "conf/notes.txt": NOTES})
    return project


@pytest.mark.parametrize("project", ["--skip-worktree", "--assume-unchanged"], indirect=True)
def test_a_sessions_hunks_reach_the_branch_without_the_hidden_edit(user, project):
    project.write({"a": "uncommitted\n", "draft": "A draft\n"})
    done = user.session(project, "cat conf/*; sed -i 's/host = db/host = pg/' conf/app.ini; echo more >> draft")
    branch = f"patchlab/{done.id}"
    assert (LOCAL + NOTES in done.err, done.report["leftovers"]) == (True, [])
    assert project.git("diff", "--name-only", "main", f"{branch}~") == "a"
    assert files_on(project, branch) == ["a", "b", "conf/app.ini", "draft"]
    assert project.git("show", f"{branch}:conf/app.ini") + "\n" == COMMITTED.replace("db", "pg")

    project.write({"b": "later\n", "later.txt": f"Again: {NOTES}"})
    user.resume(done.id, "sed -i 's/timeout = 1/timeout = 9/' conf/app.ini")
    fork = user.json("fork", done.id)["id"]
    user.run("apply", fork, "--branch=pr")
    assert files_on(project, "pr") == files_on(project, branch) == ["a", "b", "conf/app.ini", "draft"]
    assert project.git("rev-parse", "pr:conf/app.ini") == project.git("rev-parse", f"{branch}:conf/app.ini")
    assert user.run("diff", done.id).out == "~ conf/app.ini\n~ draft\n"
    project.git("apply", "--check", stdin=user.run("patch", done.id).stdout_bytes)
    user.run("apply", done.id)
    assert project.read("conf/app.ini") == LOCAL.replace("db", "pg").replace("timeout = 1", "timeout = 9")
    assert_nothing_leaked(project)


def test_a_change_that_cannot_be_parted_from_a_hidden_edit_is_saved_and_named(user, project):
    done = user.session(project, "sed -i s/user/login/ conf/app.ini; echo x >> a")
    assert left_off(done) == {"conf/app.ini"}
    assert (done.folder / "saved/conf/app.ini").read_text() == LOCAL.replace("user", "login")
    assert "pr lacks the lab's version of conf/app.ini" in user.run("apply", done.id, "--branch=pr").err
    assert project.git("diff", "--name-only", "main", "pr") == "a"
    assert "conf/app.ini" in user.run("destroy", done.id, code=1).err
    user.run("apply", done.id)
    assert project.read("conf/app.ini") == LOCAL.replace("user", "login")
    assert_nothing_leaked(project)
    user.run("destroy", done.id)


def test_a_renamed_folder_takes_neither_to_a_branch(user, project):
    done = user.session(project, "git mv conf etc")
    user.run("apply", done.id, "--branch=pr")
    for branch in (f"patchlab/{done.id}", "pr"):
        assert files_on(project, branch) == ["a", "b", "etc/app.ini"]
    assert left_off(done) == {"etc/app.ini", "etc/notes.txt"}
    user.run("apply", done.id)
    assert (project.read("etc/app.ini"), project.read("etc/notes.txt")) == (LOCAL, NOTES)
    user.resume(done.id, "sed -i 's/host = db/host = pg/' etc/app.ini")
    assert_nothing_leaked(project)


def test_copies_stay_off_even_once_the_originals_are_gone(user, project):
    script = """cp conf/notes.txt copy.txt; cat conf/app.ini >> b; echo 'port = 1' > plain
        sed s/user/login/ conf/app.ini > changed.ini; echo "DB=$(sed -n 's/user = //p' conf/app.ini)" > run.sh
        git add -A; git commit -qm "Log in as $(sed -n 's/user = //p' conf/app.ini)" """
    done = user.session(project, script)
    assert left_off(done) == {"b", "changed.ini", "copy.txt", "run.sh"}
    assert project.git("diff", "--name-only", "main", f"patchlab/{done.id}") == "b\nplain"
    project.write({"conf/app.ini": COMMITTED})
    (project / "conf/notes.txt").unlink()
    user.resume(done.id, "grep swordfish42 run.sh")
    assert "a commit would publish" in user.run("apply", done.id).err
    assert project.read("run.sh") == "DB=swordfish42\n"
    user.resume(done.id, "echo x >> a")
    assert_nothing_leaked(project)


def test_a_copy_that_a_later_session_removes_is_in_none_of_the_applied_commits(user, project):
    lab = user.session(project, "cp conf/app.ini new; echo x >> a").id
    user.resume(lab, "echo harmless > new")
    user.run("apply", lab)
    assert (len(project.subjects()), project.git("show", "HEAD:new")) == (3, "harmless")
    assert_nothing_leaked(project)


def test_what_is_committed_somewhere_or_made_by_the_lab_is_not_private(user, project):
    project.commit({"c": "Committed text\n", "conf/notes.txt": "Committed notes\n"})
    project.write({"c.bak": "Committed text\n", "empty": ""})
    done = user.session(project, "git mv c d; touch __init__.py; echo 'Made by the tool' > made")
    assert done.report["leftovers"] == []
    user.run("apply", done.id, "--no-commit")
    user.resume(done.id, "true")
    assert {"__init__.py", "d", "made"} <= {*files_on(project, f"patchlab/{done.id}")}


def test_a_lab_survives_git_gc_of_what_only_it_needs(user, project):
    project.commit({".gitattributes": "*.txt text\n", "conf/notes.txt": ""})
    project.write({"crlf.txt": b"One\r\nTwo\r\n", "loose": "Once staged\n"})
    # The host now has these objects, and no ref that keeps them.
    project.git("hash-object", "-w", "conf/app.ini", "crlf.txt", "loose")
    lab = user.session(project, "sed -i s/Two/2/ crlf.txt; echo x >> loose; sed -i s/db/pg/ conf/app.ini").id
    project.git("gc", "--prune=now")
    assert "-Two\n+2\n" in user.run("patch", lab).out
    user.resume(lab, "grep swordfish42 conf/app.ini")
    project.git("gc", "--prune=now")
    assert user.verify(lab, "--test=grep swordfish42 conf/app.ini && grep x loose")["verdict"] == "verified"
    user.run("apply", lab, "--require-verified")
    assert ((project / "crlf.txt").read_bytes(), project.read("loose")) == (b"One\r\n2\r\n", "Once staged\nx\n")


def test_a_hidden_password_that_never_went_in_is_neither_committed_nor_lost(user, project):
    secret = "password = Xk9-swordfish42-Qz7\n"
    project.write({"conf/app.ini": COMMITTED + secret})
    lab = user.session(project, "sed -i s/db/pg/ conf/app.ini").id
    user.run("apply", lab, "--branch=pr")
    assert project.git("show", "pr:conf/app.ini") + "\n" == COMMITTED.replace("db", "pg")
    user.run("apply", lab)
    assert project.read("conf/app.ini") == COMMITTED.replace("db", "pg") + secret
    assert_nothing_leaked(project)
