"""Repositories that name their objects with SHA-256."""


def sha256_repository(user, name, files):
    user.environment["GIT_DEFAULT_HASH"] = "sha256"
    project = user.repository(name, files)
    del user.environment["GIT_DEFAULT_HASH"]
    assert len(project.git("rev-parse", "HEAD")) == 64
    return project


def test_a_lab_is_created_merged_verified_applied_and_undone(user):
    project = sha256_repository(user, "project", {"a.txt": "one\n2\nthree\n"})
    project.commit({"gone.txt": "gone\n"}, "Second")
    project.write({"untracked.txt": "mine\n"})
    lab = user.session(
        project, "git log --format=%s >log; sed -i s/one/1/ a.txt; git rm -q gone.txt; git commit -qam Edit"
    )
    project.commit({"a.txt": "one\n2\n3\n"}, "Third")
    user.resume(lab.id, "echo new >new.txt; git stash -qu; echo more >more.txt")
    assert user.verify(lab.id, "--test=test -e more.txt", "--network=none")["verdict"] == "verified"
    before = project.files()
    user.run("apply", lab.id)
    assert (project.read("a.txt"), project.read("log").split("\n")[1:3]) == ("1\n2\n3\n", ["Second", "First"])
    assert ("Edit" in project.subjects(), project.git("status", "--porcelain"), project.git("fsck")[:5]) == (
        True,
        "",
        "",
    )
    user.run("apply", lab.id, "--undo")
    assert project.files() == before
    user.run("destroy", lab.id, "--force")


def test_a_mix_and_a_benchmark_are_refused_by_name(user, project):
    other = sha256_repository(user, "other", {"a.txt": "a\n"})
    mixed = user.error("create", project, "--source", other, "--mount=a", "--mount=b", "--tool=shell", "-p", "true")
    assert (mixed["code"], "sha256" in mixed["message"]) == ("unsupported_repository", True)
    assert "with sha256" in user.run("bench", "mine", other, "--out=tasks", "--test=true", code=1).err
