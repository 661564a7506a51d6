import shutil

import pytest

from tests.support.engine import BASE_IMAGE


def size_of(*folders):
    return sum(path.lstat().st_size for folder in folders for path in folder.rglob("*"))


def test_the_warning_comes_before_the_question_and_destroy_can_partly_succeed(user):
    one, two = user.repository("one"), user.repository("two")
    lab = user.session(one, "touch one/x two/y", "--mount=one", "--source", two, "--mount=two").id
    terminal = user.at_terminal("destroy", lab)
    for repository, reply in ((one, "y"), (two, "n")):
        terminal.expect_exact(f"unapplied work in {repository}")
        terminal.expect_exact("[y/N]")
        terminal.sendline(reply)
    assert terminal.wait() == 1
    assert one.git("branch", "--list", "patchlab/*") == ""
    assert user.run("diff", lab).out == "+ two/y\n"
    user.resume(lab, "! test -e one/x && test -e two/y")
    user.run("destroy", lab, "--force")
    assert one.lab_refs() == two.lab_refs() == user.containers() == []


def test_without_a_terminal_unextracted_work_is_kept(user, project):
    lab = user.idle(project)
    user.podman("exec", *user.containers(), "touch", "/home/patchlab/workspace/x")
    assert "--force" in user.run("destroy", lab, code=1).err
    assert user.run("diff", lab).out == "+ x\n"


def test_the_users_own_commits_on_the_branch_count_as_work(user, project):
    lab = user.session(project, "true").id
    project.git("switch", f"patchlab/{lab}")
    project.commit({"mine": ""})
    project.git("switch", "main")
    assert "commits of yours" in user.run("destroy", lab, code=1).err


def test_gc_removes_what_is_stale_and_never_unapplied_work(user, project):
    idle, worked, running = user.session(project, "true").id, user.session(project, "touch x").id, user.idle(project)
    assert user.json("gc")["items"] == []
    planned = user.json("gc", "--older-than=0", "--dry-run")["items"]
    assert {one["name"]: one["removed"] for one in planned if one["kind"] == "lab"} == {idle: True, worked: False}
    assert len(user.json("list")) == 3
    user.run("gc", "--older-than=0")
    assert [one["id"] for one in user.json("list")] == [worked, running]
    user.run("gc", "--older-than=0", "--force")
    assert [one["id"] for one in user.json("list")] == [running]


def test_gc_removes_orphans_with_consent_and_nothing_of_other_peoples(user, project):
    lab = user.session(project, "touch x").id
    shutil.rmtree(user.state / "labs" / lab)
    project.git("branch", "patchlab/mine")
    theirs = user.podman("create", BASE_IMAGE, "true")
    user.run("gc", cwd=project)
    assert (len(project.lab_refs()), len(user.containers())) == (3, 1)
    user.run("gc", "--force", cwd=project)
    assert (project.lab_refs(), user.containers()) == (["refs/heads/patchlab/mine"], [])
    assert user.podman("rm", theirs) == theirs


@pytest.mark.slow
def test_the_space_is_free_again(user, project):
    lab = user.session(project, "head -c 100M /dev/urandom > big").id
    assert size_of(project.path) > 10**8
    user.run("destroy", lab, "--force")
    user.run("gc")
    assert size_of(project.path, user.state) < 10**6
    assert user.containers() == []


def test_one_damaged_or_newer_record_breaks_nothing_else(user, project):
    damaged, newer, sound = (user.session(project, "touch x").id for _ in range(3))
    (user.state / "labs" / damaged / "lab.json").write_text('{"format": 1, "id"')
    (user.state / "labs" / newer / "lab.json").write_text('{"format": 99}')
    listed = user.run("list")
    assert (listed.out.split()[0], len(listed.out.splitlines()), listed.err.count("Skipping")) == (sound, 1, 2)
    user.run("gc", "--older-than=0")
    assert len(user.containers()) == 3
    assert "format 99" in user.error("diff", newer)["message"]
    user.run("destroy", damaged, "--force")
    assert len(user.containers()) == 2


@pytest.mark.parametrize(
    ("flags", "dropping"),
    [([], "reset --hard HEAD~"), (["--no-commit"], "checkout ."), (["--branch=pr"], "branch -D pr")],
)
def test_applied_work_that_the_host_has_dropped_counts_as_work(user, project, flags, dropping):
    lab = user.session(project, "echo x >> a.txt").id
    user.run("apply", lab, *flags)
    project.git(*dropping.split())
    assert "a.txt" in user.run("destroy", lab, code=1).err


def test_applied_work_that_was_built_on_does_not(user, project):
    lab = user.session(project, "echo x >> a.txt").id
    user.run("apply", lab)
    project.write({"a.txt": "rewritten\n"})
    project.git("commit", "--all", "--amend", "-m", "Amended")
    user.run("destroy", lab)


def test_saved_files_and_the_tools_side_branches_count_as_work(user):
    project = user.repository(files={"src/a": "a\n"})
    script = """git switch -qc side; echo feature > src/f; git add -A; git commit -qm F; git switch -q main
        echo stashed >> src/a; git stash -q; echo notes > NOTES.md"""
    done = user.session(project / "src", script)
    patch = (done.folder / "saved" / "unmerged-branches.patch").read_text()
    assert ("+feature" in patch, "+stashed" in patch) == (True, True)
    assert "only copies of NOTES.md, side, stash" in user.run("destroy", done.id, code=1).err


def test_gc_and_destroy_touch_nothing_of_a_second_state_folder(user, project):
    """Its lab is in the same repository and the same Podman. It has even lost its record, as an orphan has."""
    elsewhere = {"PATCHLAB_HOME": str(user.folder / "other")}
    theirs = user.session(project, "touch theirs", environment=elsewhere).id
    shutil.rmtree(user.folder / "other/.patchlab/labs" / theirs)

    def left():
        named = [("ps", "--all", "--format={{.Names}}"), ("volume", "ls", "--quiet")]
        return [name for words in named for name in user.podman(*words).split() if theirs in name], project.lab_refs()

    before = left()
    assert [*map(len, before)] == [2, 2]
    user.run("destroy", user.session(project, "touch mine").id, "--force")
    user.session(project, "touch stale")
    user.run("gc", "--older-than=0", "--force", cwd=project)
    assert (left(), user.json("list")) == (before, [])
    user.run("gc", "--force", cwd=project, environment=elsewhere)
    assert left() == ([], [])
