"""A lab belongs to the branch that it was made on."""

import json

import pytest

from tests.support.user import Repository

pytestmark = pytest.mark.session

LINES = "one\ntwo\nthree\n"


@pytest.fixture
def project(user):
    """On `feature`, which has a line and a file that `main` lacks."""
    project = user.repository(files={"a": LINES, "b": "b\n"})
    project.git("switch", "-c", "feature")
    project.commit({"a": LINES + "debug\n", "f": "f\n"}, "Feature")
    return project


def texts(files):
    return {name: content.decode() for name, (_, content) in files.items()}


def branch_of(user, lab):
    return user.record(lab)["repositories"][0]["branch"]


def test_a_lab_stays_on_its_branch_and_gets_that_branchs_commits(user, project):
    lab = user.session(project, "sed -i /debug/d a").id
    project.commit({"f": "later\n"})
    project.git("switch", "main")
    project.commit({"b": "main\n", "m": "m\n"})
    project.write({"a": "dirty on main\n", "stray": "stray\n"})
    before = project.fingerprint()
    done = user.resume(lab, "ls -m; cat a b f ~/context/sources/*/branch.txt")
    assert f"a, b, f\n{LINES}b\nlater\nfeature\n" in done.err
    assert "belongs to feature, which is not checked out" in done.err
    assert project.fingerprint() == before
    project.git("restore", "a")
    assert "unapplied work" in user.run("destroy", lab, code=1).err
    assert "changes nothing on main" in user.run("apply", lab).err
    project.git("switch", "feature")
    user.run("apply", lab)
    assert project.git("show", "feature:a") + "\n" == LINES
    project.git("switch", "main")
    user.run("destroy", lab)


@pytest.mark.parametrize("stashing", [False, True])
def test_uncommitted_work_that_the_lab_saw_outlasts_a_visit_to_another_branch(user, project, stashing):
    project.write({"b": "b\ndraft\n", "notes": "Private\n", "todo": "first\n"})
    lab = user.idle(project)
    user.shell(lab, "sed -i /draft/d b; echo second >> todo")
    if stashing:
        project.git("stash", "--include-untracked")
    project.git("switch", "main")
    assert user.json("sync", lab) == {"id": lab, "changed": [], "conflicts": {}}
    assert "notes" not in project.git("log", "--name-only", "--format=", f"patchlab/{lab}")
    project.git("switch", "feature")
    if stashing:
        project.git("stash", "pop")
    (project / "notes").unlink()
    assert user.json("sync", lab)["changed"] == ["notes"]
    user.run("apply", lab)
    assert (project.read("b"), project.read("todo")) == ("b\n", "first\nsecond\n")


def test_what_was_reverted_on_the_branch_does_not_come_back(user, project):
    lab = user.session(project, "echo x > x").id
    user.run("apply", lab)
    project.git("revert", "--no-edit", "HEAD")
    project.git("switch", "main")
    assert "a, b, f\n" in user.resume(lab, "ls -m").err
    assert user.run("diff", lab).out == ""


def test_onto_carries_only_the_labs_own_work(user, project):
    project.git("branch", "release", "main")
    project.write({"draft": "draft\n"})
    lab = user.session(project, "sed -i s/one/ONE/ a; git commit -qam Shout").id
    assert user.error("resume", lab, "--onto=nowhere")["code"] == "unknown_branch"
    assert user.error("resume", lab, f"--onto=patchlab/{lab}")["code"] == "on_lab_branch"
    user.run("resume", lab, "--onto=release", "--no-interactive")
    assert texts(user.sandbox_files(lab)) == {"a": "ONE\ntwo\nthree\n", "b": "b\n"}
    assert project.subjects(f"patchlab/{lab}") == ["Shout", "First"]

    (project / "draft").unlink()
    project.git("switch", "main")
    project.git("branch", "-D", "feature")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "--prune=now")
    assert "+ONE" in user.run("patch", lab, "--session=1").out
    project.commit({"m": "m\n"})
    assert user.json("sync", lab, "--onto=main")["changed"] == ["m"]
    assert "belongs to" not in user.run("apply", lab).err
    assert project.git("show", "--name-only", "--format=%s") == "Shout\n\na"


def test_a_branch_that_lacks_the_labs_commits_gets_a_copy_of_the_work(user, project):
    lab = user.session(project, "sed -i /debug/d a; echo x >> b").id
    project.git("switch", "main")
    assert f"Lab {lab} belongs to feature, but main is checked out" in user.run("apply", lab).err
    assert (project.read("b"), user.lab(lab)["work"]) == ("b\nx\n", "applied")
    user.run("apply", lab, "--undo")
    assert (project.read("b"), user.lab(lab)["work"]) == ("b\n", "unapplied")
    user.run("apply", lab)
    project.git("switch", "feature")
    user.run("apply", lab)
    assert (project.read("a"), project.read("b")) == (LINES, "b\nx\n")


def test_a_lab_follows_its_work_to_a_new_branch(user, project):
    lab = user.session(project, "echo x > x").id
    project.git("switch", "-c", "new")
    assert "the lab moves with it" in user.run("apply", lab).err
    user.run("apply", lab, "--undo")
    assert branch_of(user, lab) == "refs/heads/feature"
    user.run("apply", lab)
    project.git("switch", "main")
    user.resume(lab, "echo y >> x")
    project.git("switch", "new")
    user.run("apply", lab, "--branch=pr")
    project.git("switch", "pr")
    assert "now belongs to pr" in user.resume(lab, "sed -i s/y/z/ x").err
    user.run("apply", lab)
    assert project.git("show", "pr:x") == "x\nz"


def test_a_branch_is_followed_through_a_rebase_a_renaming_and_another_worktree(user, project):
    lab = user.idle(project)
    user.shell(lab, "sed -i /debug/d a")
    project.git("switch", "main")
    project.commit({"f": "main\n"})
    project.git("rebase", "main", "feature", check=False)
    assert "<<<<<<<" in project.read("f")
    assert user.json("sync", lab)["changed"] == []
    project.git("rebase", "--abort")
    project.git("branch", "--move", "renamed")
    project.git("branch", "--move", "topic/again")
    project.git("switch", "main")
    project.git("worktree", "add", "../linked", "topic/again")
    linked = Repository(user, user.folder / "linked")
    linked.commit({"w": "w\n"})
    assert (user.json("sync", lab)["changed"], branch_of(user, lab)) == (["w"], "refs/heads/topic/again")
    assert user.error("apply", lab, cwd=linked)["code"] == "other_worktree"
    assert user.run("diff", lab).out == "~ a\n"


@pytest.mark.parametrize("merging", ["--no-ff", "--squash"])
def test_a_lab_goes_on_where_its_deleted_branch_was_merged(user, project, merging):
    lab = user.idle(project)
    user.shell(lab, "sed -i /debug/d a")
    project.git("switch", "main")
    project.git("tag", "was-feature", "feature")
    project.git("branch", "-D", "feature")
    done = user.run("sync", lab)
    assert "has been deleted" in done.err and "Already up to date" in done.err
    project.git("merge", merging, "--no-edit", "was-feature")
    project.commit({"m": "m\n"})
    assert (user.json("sync", lab)["changed"], branch_of(user, lab)) == (["m"], "refs/heads/main")
    user.run("apply", lab)
    assert project.read("a") == LINES
    user.run("destroy", lab)


@pytest.mark.parametrize("kind", ["detached", "format 1"])
def test_a_lab_with_no_branch_follows_only_what_builds_on_its_commit(user, project, kind):
    if kind == "detached":
        project.git("switch", "--detach")
    project.write({"b": "uncommitted\n"})
    lab = user.session(project, "sed -i /debug/d a").id
    if kind == "format 1":
        record = user.record(lab) | {"format": 1}
        for name in ("branch", "head", "seen", "publishable", "private"):
            del record["repositories"][0][name]
        (user.state / "labs" / lab / "lab.json").write_text(json.dumps(record))
    project.git("switch", "main")
    assert "a, b, f\nuncommitted\n" in user.resume(lab, "ls -m; cat b").err
    project.git("switch", "feature")
    project.commit({"g": "g\n"})
    assert "a, b, f, g\n" in user.resume(lab, "ls -m").err
    assert (branch_of(user, lab), user.run("diff", lab).out) == ("refs/heads/feature", "~ a\n")


def test_a_branch_that_is_not_checked_out_is_read_by_its_own_rules(user, project):
    project.git("lfs", "install", "--local")
    rules = {
        ".gitattributes": "*.bin filter=lfs -text\n*.bat text eol=crlf\n",
        ".gitignore": "*.log\n",
        ".patchlab.json": '{"requirements": {"environment_variables": {"FROM": "feature"}}}',
    }
    project.commit(rules)
    lab = user.session(project, "true", "--exclude=*.big", "--allow-untrusted-manifests").id
    project.commit({"m.bin": b"\0weights", "run.bat": b"go\r\n", ".env": "TOKEN=hush\n", "x.big": "big\n"})
    project.git("switch", "main")
    script = r"""set -e; echo "from $FROM"; ls -Am; grep -q weights m.bin; grep -q $'go\r' run.bat
        printf 2 >> m.bin; printf 'on\r\n' >> run.bat; touch run.log"""
    done = user.resume(lab, script, "--allow-untrusted-manifests")
    assert "from feature\n.git, .gitattributes, .gitignore, .patchlab.json, a, b, f, m.bin, run.bat\n" in done.err
    assert user.run("diff", lab).out == "~ m.bin\n~ run.bat\n"
    assert project.git("show", f"patchlab/{lab}:m.bin").startswith("version https://git-lfs")
    assert project.git("show", f"patchlab/{lab}:run.bat") == "go\non"
    project.git("switch", "feature")
    user.run("apply", lab)
    assert ((project / "m.bin").read_bytes(), project.git("status", "--short")) == (b"\0weights2", "")


def test_a_submodule_stays_with_its_parents_branch(user, project):
    project.git("switch", "main")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", user.repository("library", {"l": "1\n"}), "lib")
    project.commit()
    library = Repository(user, project / "lib")
    project.git("switch", "-c", "newer")
    library.git("switch", "--detach")
    library.commit({"l": "1\n2\n"})
    project.commit()
    lab = user.idle(project)
    user.shell(lab, "sed -i /2/d lib/l")
    library.commit({"n": "n\n"})
    project.commit()
    project.git("switch", "--recurse-submodules", "main")
    assert user.json("sync", lab)["changed"] == ["lib/n"]
    project.git("switch", "--recurse-submodules", "newer")
    user.run("apply", lab)
    assert library.read("l") == "1\n"


def test_each_repository_has_its_own_branch(user, project):
    project.commit({"src/s": "s\n"})
    other = user.repository("other")
    other.git("branch", "-m", "trunk")
    lab = user.idle(project / "src", "--mount=p", "--source", other, "--mount=o")
    user.shell(lab, "touch p/x o/y")
    patch = user.run("patch", lab).stdout_bytes
    assert other.git("apply", "--numstat", stdin=patch, check=False) == ""
    project.git("switch", "main")
    other.commit({"z": "z\n"})
    assert user.json("sync", lab)["changed"] == ["o/z"]
    assert user.json("sync", lab, "--onto=main")["changed"] == ["p/s"]
    assert [one["branch"] for one in user.record(lab)["repositories"]] == ["refs/heads/main", "refs/heads/trunk"]


def test_work_that_was_committed_by_hand_raises_no_question_on_another_branch(user, project):
    lab = user.session(project, "echo x >> b").id
    user.run("apply", lab, "--no-commit")
    project.git("stash")
    project.git("switch", "main")
    assert "no longer has its work on b" in user.run("destroy", lab, code=1).err
    project.git("switch", "feature")
    project.git("stash", "pop")
    project.commit()
    project.git("switch", "main")
    user.run("destroy", lab)


def test_a_branch_is_a_labs_by_record_or_pin_and_never_by_its_name(user, project):
    lab = user.session(project, "echo x >> b").id
    user.run("apply", lab, "--branch=pr")
    project.git("switch", "pr")
    elsewhere = {"PATCHLAB_HOME": str(user.folder / "elsewhere")}
    stranger, neighbour = user.session(project, "true", environment=elsewhere).id, user.session(project, "true").id
    project.git("switch", "feature")
    project.git("branch", "-D", "pr")
    assert "unapplied work" in user.run("destroy", lab, code=1).err
    user.run("destroy", stranger, environment=elsewhere)
    user.run("destroy", neighbour)
    user.run("apply", lab, "--branch=fix-20261228")
    user.run("destroy", lab)
