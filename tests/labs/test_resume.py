import shutil

import pytest

pytestmark = pytest.mark.session

CHATTY = """
extractable_artifacts:
  - {name: chat, container_path: ~/.chatty, type: directory, archive_subpath: chat, required_for_resume: true}
  - {name: state, container_path: $HOME/state.json, type: file, archive_subpath: state.json}
authentication:
  method: file_copy
  copies: [{host: ~/token, container: ~/.chatty/token}]
"""


def test_resume_merges_the_lab_with_the_host(user, project):
    lab = user.session(project, "sed -i s/one/ONE/ a.txt").id
    project.commit({"a.txt": "one\ntwo\nTHREE\n"})
    project.write({"dirty.txt": "dirty\n"})
    done = user.resume(lab, "cat a.txt dirty.txt; echo x > x.txt")
    assert "ONE\ntwo\nTHREE\ndirty\n" in done.err
    assert (done.report["session"], len(user.containers())) == (2, 1)
    assert user.run("diff", lab).out == "~ a.txt\n+ x.txt\n"
    user.run("apply", lab)
    assert (project.read("a.txt"), project.git("status", "--short")) == ("ONE\ntwo\nTHREE\n", "?? dirty.txt")


def test_what_the_user_removed_stays_removed(user, project):
    project.write({"draft.txt": "draft\n", "b.txt": "draft\n"})
    lab = user.session(project, "echo x > x.txt").id
    user.run("apply", lab)
    project.git("revert", "--no-edit", "HEAD")
    project.git("checkout", ".")
    (project / "draft.txt").unlink()
    assert "a.txt, b.txt\nb\n" in user.resume(lab, "ls -m; cat b.txt").err
    assert user.run("diff", lab).out == ""


def test_a_conflict_is_named_and_loses_neither_side(user, project):
    project.commit({"i.png": b"\0base", "gone.txt": "g\n"})
    lab = user.session(project, r"echo lab > b.txt; printf '\0lab' > i.png; echo edited >> gone.txt").id
    (project / "gone.txt").unlink()
    project.commit({"b.txt": "host\n", "i.png": b"\0host"})
    assert "b.txt, gone.txt, i.png, i~lab.png" in user.resume(lab, "true").err
    files = {name: content for name, (_, content) in user.sandbox_files(lab).items()}
    assert files["b.txt"] == b"<<<<<<< host\nhost\n=======\nlab\n>>>>>>> lab\n"
    assert (files["i.png"], files["i~lab.png"], files["gone.txt"]) == (b"\0host", b"\0lab", b"g\nedited\n")
    assert "conflict markers" in user.run("apply", lab, code=1).err
    user.shell(lab, "echo both > b.txt")
    assert "conflicts in i~lab.png" in user.run("apply", lab, code=1).err
    user.resume(lab, "rm i~lab.png")
    user.run("apply", lab)
    assert project.read("b.txt") == "both\n"


def test_the_conversation_is_restored_without_links_or_credentials(user, project):
    user.add_tool("chatty", CHATTY)
    user.write("token", "first-token\n")
    script = f"cd ~/.chatty; cat token; echo hello > log; ln -s {user.home}/token link; echo 1 > ~/state.json"
    deep = "d/" * 1100
    done = user.session(project, f"{script}; mkdir -p {deep}; touch {deep}file", tool="chatty")
    assert "first-token\n" in done.err and "Not saved" in done.err
    assert sorted(path.name for path in done.folder.glob("artifacts/**/*")) == ["chat", "log", "state.json"]
    user.write("token", "second-token\n")
    user.resume(done.id, "! test -e ~/state.json", "--tool=shell")
    again = user.resume(done.id, "cd ~/.chatty; cat log token ~/state.json; echo more >> log", "--tool=chatty")
    assert "hello\nsecond-token\n1\n" in again.err


def test_flags_are_inherited_unless_given(user, project):
    lab = user.session(project, "true", "--exclude=b.txt", "-e", "COLOUR=red").id
    assert "a.txt\nred\nlo\n" in user.resume(lab, "ls; echo $COLOUR; ls /sys/class/net").err
    assert "b.txt\nblue\n" in user.resume(lab, "ls; echo $COLOUR", "--exclude=a.txt", "-e", "COLOUR=blue").err
    assert user.run("diff", lab).out == ""


def test_a_source_can_be_added_but_not_beside_a_root_mount(user):
    project, other = user.repository(files={"src/a": "a", "docs/d": "d"}), user.repository("other")
    lab = user.session(project / "src", "touch src/x").id
    user.resume(lab, "touch docs/y", "--source", project / "docs")
    user.resume(lab, "touch o/z", "--source", other, "--mount=o")
    assert user.run("diff", lab).out == "+ docs/y\n+ o/z\n+ src/x\n"
    whole = user.session(other, "true").id
    assert user.error("resume", whole, "--source", project, "--mount=p")["code"] == "invalid_source"


def test_sync_merges_the_host_into_the_running_sandbox(user, project):
    lab = user.idle(project)
    user.shell(lab, "sed -i s/one/ONE/ a.txt; echo mine > mine.txt; echo odd > 'git~1'")
    (project / "b.txt").unlink()
    project.commit({"a.txt": "one\ntwo\nTHREE\n", "new/n.txt": "n\n"})
    assert user.json("sync", lab)["changed"] == ["a.txt", "b.txt", "new/n.txt"]
    assert user.shell(lab, "ls -m; cat a.txt") == "a.txt, git~1, mine.txt, new\nONE\ntwo\nTHREE\n"
    assert "n.txt" not in user.shell(lab, "git status --short -uall; echo more >> new/n.txt")
    assert user.json("sync", lab)["changed"] == []
    assert user.run("diff", lab).out == "~ a.txt\n+ mine.txt\n~ new/n.txt\n"
    user.run("stop", lab)
    user.run("apply", lab)
    assert project.read("new/n.txt") == "n\nmore\n"
    assert user.error("sync", lab)["code"] == "not_running"


def test_a_fork_goes_its_own_way(user, project):
    first = user.session(project, "touch shared").id
    second = user.json("fork", first, "--name=other")["id"]
    user.resume(first, "touch first")
    assert user.run("diff", first).out == "+ first\n+ shared\n"
    user.run("destroy", first, "--force")
    project.git("gc", "--prune=now")
    user.shell("other", "touch second")
    assert user.run("diff", second).out == "+ second\n+ shared\n"


def test_a_lab_survives_rewritten_history_and_git_gc(user, project):
    project.write({"draft.txt": "draft\n"})
    lab = user.session(project, "echo x >> a.txt").id
    project.git("branch", "-D", f"patchlab/{lab}")
    project.git("commit", "--amend", "-m", "Rewritten")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "--prune=now")
    user.resume(lab, "grep x a.txt")
    user.run("apply", lab)
    assert project.read("a.txt").endswith("x\n")


def test_a_lab_outlives_its_copied_files_and_a_fresh_clone(user, project):
    project.git("clone", "--bare", "--no-local", ".", "../origin")
    project.write({"b.txt": "uncommitted\n", ".git/info/exclude": "local", "local": ""})
    lab = user.session(project, "echo x >> a.txt", "--copy", project / "local").id
    shutil.rmtree(project)
    user.repository("other").git("clone", "../origin", project)
    assert "no longer copied" in user.resume(lab, "grep x a.txt").err
    assert project.git("show", f"patchlab/{lab}:a.txt").endswith("x")
