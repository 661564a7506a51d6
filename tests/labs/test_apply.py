import shutil

import pytest


def outcome(user, lab, *flags, **keywords):
    (only,) = user.json("apply", lab, *flags, **keywords)["repositories"].values()
    return only


@pytest.fixture
def lab(user, project):
    """Two sessions: the first edits a.txt and commits, the second adds two files."""
    lab = user.session(project, "sed -i s/one/ONE/ a.txt; git commit -qam 'Shout one'").id
    user.resume(lab, "mkdir docs; echo c > c.txt; echo d > docs/d.md")
    return lab


def test_each_session_becomes_a_commit_by_the_user_without_podman(user, project, lab):
    (user.folder / "bin").mkdir()
    (user.folder / "bin" / "git").symlink_to(shutil.which("git"))
    before = project.fingerprint()
    assert outcome(user, lab, "--dry-run")["outcome"] == "committed"
    assert project.fingerprint() == before
    assert len(outcome(user, lab, environment={"PATH": str(user.folder / "bin")})["commits"]) == 2
    assert project.git("log", "--format=%an: %s").split("\n")[:2] == [
        "Test User: mkdir docs; echo c > c.txt; echo d > docs/d.md",
        "Test User: Shout one",
    ]
    assert outcome(user, lab)["outcome"] == "nothing"


def test_sessions_and_paths_can_be_applied_one_at_a_time_and_undone(user, project, lab):
    start = project.files()
    assert outcome(user, lab, "--session=2", "--path=*.md")["files"] == ["docs/d.md"]
    assert outcome(user, lab, "--session=2")["files"] == ["c.txt"]
    assert outcome(user, lab, "--session=2")["outcome"] == "nothing"
    assert user.run("diff", lab).out == "~ a.txt\n"
    user.run("apply", lab)
    assert project.subjects()[0] == "Shout one"
    assert user.error("apply", lab, "--session=9")["code"] == "unknown_session"
    for _ in range(3):
        user.run("apply", lab, "--undo")
    assert (project.files(), project.subjects(), project.git("status", "--short")) == (start, ["First"], "")
    assert user.error("apply", lab, "--undo")["code"] == "nothing_to_undo"
    user.run("apply", lab, "-m", "All of it")
    assert project.subjects() == ["All of it", "First"]


def test_undo_refuses_to_destroy_later_work(user, project, lab):
    user.run("apply", lab, "--squash")
    project.write({"c.txt": "mine\n"})
    assert user.error("apply", lab, "--undo")["code"] == "files_changed"
    project.commit({"c.txt": "c\n", "e.txt": "e\n"})
    assert user.error("apply", lab, "--undo")["code"] == "branch_moved"
    assert len(project.subjects()) == 3


def test_unrelated_uncommitted_work_stays_uncommitted(user, project, lab):
    project.write({"b.txt": "staged\n"})
    project.git("add", "b.txt")
    project.write({"b.txt": "unstaged\n", "mine.txt": ""})
    assert outcome(user, lab)["outcome"] == "committed"
    assert project.git("status", "--short") == "MM b.txt\n?? mine.txt"


def test_uncommitted_work_in_a_touched_file_is_merged_in_the_working_tree(user, project, lab):
    project.write({"a.txt": "one\ntwo\nTHREE\n"})
    assert outcome(user, lab)["outcome"] == "working_tree"
    assert (project.read("a.txt"), project.subjects()) == ("ONE\ntwo\nTHREE\n", ["First"])
    user.run("apply", lab, "--undo")
    assert (project.read("a.txt"), project.git("status", "--short")) == ("one\ntwo\nTHREE\n", " M a.txt")


def test_no_commit_changes_only_the_working_tree(user, project, lab):
    before = project.fingerprint()[1]
    assert outcome(user, lab, "--no-commit")["outcome"] == "working_tree"
    assert (project.read("c.txt"), project.fingerprint()[1]) == ("c\n", before)


def test_a_conflict_changes_nothing_unless_markers_are_asked_for(user, project, lab):
    project.commit({"a.txt": "uno\ntwo\nthree\n"})
    before = project.fingerprint()
    refused = outcome(user, lab, code=1)
    assert (refused["outcome"], refused["conflicts"], project.fingerprint()) == ("conflict", ["a.txt"], before)
    outcome(user, lab, "--conflicts", code=1)
    assert project.read("a.txt") == "<<<<<<< host\nuno\n=======\nONE\n>>>>>>> lab\ntwo\nthree\n"
    assert project.read("c.txt") == "c\n"


@pytest.mark.parametrize("path", ["c.txt", "docs", "c.txt/inner"])
def test_an_ignored_file_in_the_way_is_a_conflict(user, project, lab, path):
    project.write({".git/info/exclude": path, path: "precious\n"})
    assert outcome(user, lab, code=1)["outcome"] == "conflict"
    assert project.read(path) == "precious\n"


def test_an_edit_follows_a_rename_on_the_host(user, project, lab):
    project.git("mv", "a.txt", "renamed.txt")
    project.commit()
    user.run("apply", lab)
    assert project.read("renamed.txt") == "ONE\ntwo\nthree\n"


def test_a_new_branch_has_the_work_without_the_baseline(user, project):
    project.write({"b.txt": "uncommitted\n"})
    lab = user.session(project, "echo x > x.txt").id
    before = project.fingerprint()
    user.run("apply", lab, "--branch", "feature")
    assert project.git("diff", "--name-only", "main", "feature") == "x.txt"
    assert (project.subjects("feature"), project.fingerprint()) == (["echo x > x.txt", "First"], before)
    assert user.error("apply", lab, "--branch", "feature")["code"] == "branch_exists"
    user.run("destroy", lab)


def test_all_changes_every_repository_or_none(user):
    one, two = user.repository("one"), user.repository("two")
    lab = user.session(one, "echo lab | tee one/b.txt two/b.txt", "--mount=one", "--source", two, "--mount=two").id
    two.commit({"b.txt": "host\n"})
    user.run("apply", lab, "--all", code=1)
    assert one.read("b.txt") == "b\n"

    two.git("reset", "--hard", "HEAD~")
    (two / ".git/index.lock").touch()
    assert "index.lock" in user.error("apply", lab, "--all")["message"]
    assert [(each.read("b.txt"), each.subjects()) for each in (one, two)] == [("b\n", ["First"])] * 2

    (two / ".git/index.lock").unlink()
    user.run("apply", lab, "--all")
    user.run("apply", lab, "--undo", "--repository", one)
    assert (one.read("b.txt"), two.read("b.txt")) == ("b\n", "lab\n")


def test_a_patch_file_that_was_spoilt_in_saving_is_refused_with_the_cause(user, project):
    path = project.patch({"a.txt": "one\n2\nthree\n"})
    good, before = path.read_bytes(), project.fingerprint()
    for cause, spoilt in {
        "CRLF": good.replace(b"\n", b"\r\n"),
        "UTF-16": good.decode().encode("utf-16"),
        "colour codes": b"".join(b"\x1b[1m%s\x1b[m\n" % line for line in good.splitlines()),
        "last line ending": good.rstrip(),
        "no a/ and b/": good.replace(b" a/", b" ").replace(b" b/", b" "),
    }.items():
        path.write_bytes(spoilt)
        assert cause in user.error("apply", project, path)["hint"]
        assert cause in user.verify(project, "--patch", path)["diagnoses"][0]["next_step"]
    assert project.fingerprint() == before


def test_a_patch_file_applies_whole_or_not_at_all(user, project, lab):
    user.run("patch", lab, "-o", "fix.patch")
    before = project.fingerprint()
    user.run("apply", project, "fix.patch", "--dry-run")
    assert project.fingerprint() == before
    user.run("apply", project, "fix.patch")
    assert project.read("docs/d.md") == "d\n"
    assert user.error("apply", project, "fix.patch")["code"] == "patch_does_not_apply"
    user.run("destroy", lab)  # The work is on the host, so nothing is asked.


def test_an_apply_that_can_do_nothing_says_why(user, project, lab):
    assert user.error("apply", lab, "--path=nothing")["code"] == "no_match"
    project.git("switch", f"patchlab/{lab}")
    assert user.error("apply", lab)["code"] == "on_lab_branch"
    assert user.lab(lab)["work"] == "unapplied"
