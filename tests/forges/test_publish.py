import shutil

import pytest

from patchlab import Patchlab, PatchlabError
from tests.support.forge import TOKEN, Forge
from tests.support.user import Repository


def only(result):
    (one,) = result["repositories"].values()
    return one


def add_remote(user, project):
    remote = Repository(user, user.folder / f"{project.path.name}.git")
    project.git("clone", "--quiet", "--bare", ".", remote)
    project.git("remote", "add", "origin", remote)
    return remote


def push_as_colleague(user, remote, branch, files):
    shutil.rmtree((clone := Repository(user, user.folder / "colleague")), ignore_errors=True)
    remote.git("clone", "--quiet", "--branch", branch, ".", clone)
    clone.commit(files, "From a colleague")
    clone.git("push", "--quiet")
    return clone.git("rev-parse", "HEAD")


def test_an_issue_becomes_a_pull_request_which_a_second_publish_updates(user):
    project = user.repository(files={"word.txt": "wrong\n", "local.txt": "debug = no\n", "notes.txt": "notes\n"})
    user.add_tool("mender", """prompt_command: [bash, -c, 'echo right > word.txt; echo "$0" > task.txt', "{prompt}"]""")
    with Forge(user) as forge:
        remote = forge.host(project, "team/shop")
        forge.issues["team/shop", 7] = {"title": "Mend the `word` $(touch ran)", "body": "It is wrong, @all."}
        project.commit({"mine.txt": "mine\n"}, "Not pushed yet")
        project.git("tag", "--annotate", "-m", "Private", "v1")
        project.git("config", "push.followTags", "true")
        project.git("update-index", "--assume-unchanged", "local.txt")
        project.write({"local.txt": "debug = hidden\n", "notes.txt": "uncommitted\n", "loose.txt": "untracked\n"})
        project.write({".git/hooks/pre-push": f"#!/bin/sh\ntouch {user.folder}/ran\n"})
        (project / ".git/hooks/pre-push").chmod(0o755)
        before = project.fingerprint()
        test = f"--test=grep -q right word.txt # {project}/x {TOKEN}"
        flags = ("--tool=mender", "--network=none", "--issue=7", "--verify", test)
        lab = user.json("create", project, *flags, environment={"FORGE_TOKEN": TOKEN})["id"]

        for reply in ("n", "y"):
            assert remote.git("branch") == "* main" and forge.pulls == []
            terminal = user.at_terminal("publish", lab, "--draft")
            for shown in ("would push 2 commits", "Not pushed yet", "mine.txt", "word.txt", "Closes", "Publish this"):
                terminal.expect_exact(shown)
            terminal.sendline(reply)
            terminal.expect_exact("https://forge.test/team/shop/pull/100" if reply == "y" else "Nothing was published")
            terminal.read()
            assert terminal.wait() == (reply == "n")
        (pull,) = forge.pulls
        branch, title = pull["branch"], "Mend the `word` $(touch ran)"
        assert (pull["title"], pull["base"], pull["draft"]) == (title, "main", True)
        assert "Closes https://forge.test/team/shop/issues/7" in pull["body"] and "Patchlab: verified" in pull["body"]
        assert "tested files differ" in pull["body"] and "grep -q right word.txt" in pull["body"]
        assert str(user.folder) not in pull["body"] and TOKEN not in pull["body"]
        assert remote.subjects(branch) == [title, "Not pushed yet", "First"] and remote.subjects() == ["First"]
        assert remote.git("diff", "--name-only", "main", branch).split() == ["mine.txt", "task.txt", "word.txt"]
        assert not remote.git("tag") and not list(user.folder.rglob("ran")) and project.fingerprint() == before

        first = remote.git("rev-parse", branch)
        pull.update(title="Renamed", body=f"Please review.\r\n{pull['body']}\r\nThanks.")
        user.shell(lab, "echo more > more.txt")
        forge.read_only = True
        assert "was pushed, but gh failed" in user.error("publish", lab)["message"]
        forge.read_only = False
        again = only(user.json("publish", lab))
        assert (again["pull_request"], again["commits"], again["url"][-8:]) == ("update", [], "pull/100")
        assert remote.git("rev-parse", f"{branch}^") == first and forge.pulls == [pull] and pull["title"] == "Renamed"
        assert pull["body"].startswith("Please review.") and pull["body"].endswith("Thanks.")
        assert "not verified" in pull["body"] and "Patchlab: verified" not in pull["body"]
        assert user.json("destroy", lab)["destroyed"] and forge.refused == []


def test_publishing_again_only_ever_adds_to_the_branch(user, project):
    remote = add_remote(user, project)
    project.git("push", "--quiet", "origin", "main:release")
    push_as_colleague(user, remote, "release", {"release.txt": "never fetched\n"})
    lab = user.session(project, "echo lab > b.txt; git commit -qam One --author='Ada <ada@example.test>'").id
    for name, code in {"main": "base_branch", "release": "branch_exists", "--force": "usage"}.items():
        assert user.error("publish", lab, f"--branch={name}", code=2 if code == "usage" else 1)["code"] == code
    assert user.error("publish", lab, "--remote=nowhere")["code"] == "no_remote"

    # The lab's branch counts, whatever is checked out.
    project.git("switch", "--quiet", "--create", "other")
    project.commit({"other.txt": "other\n"})
    handle = Patchlab().lab(lab)
    shown = handle.publish(branch="fix", dry_run=True)
    with pytest.raises(PatchlabError, match="has changed since it was shown"):
        handle.publish(branch="mend", expected=shown.token)
    handle.publish(branch="fix", expected=shown.token)
    assert remote.git("log", "--format=%s, %an", "fix").split("\n") == ["One, Ada", "First, Test User"]
    assert [one.author for one in shown.repositories[str(project)].commits] == ["Ada <ada@example.test>"]

    project.git("switch", "--quiet", "main")
    project.commit({"main.txt": "main\n"}, "On main")
    project.write({"a.txt": "uncommitted\n"})
    theirs = push_as_colleague(user, remote, "fix", {"c.txt": "theirs\n"})
    assert only(user.json("publish", lab))["files"] == ["b.txt", "main.txt"]
    user.resume(lab, "echo two > d.txt; git add d.txt; git commit -qm Two")
    assert only(user.json("publish", lab))["files"] == ["d.txt"]
    subjects = remote.git("log", "--no-merges", "--format=%s", "fix").split("\n")
    assert sorted(subjects) == ["First", "From a colleague", "On main", "One", "Two"]
    assert remote.git("diff", "--name-only", theirs, "fix").split() == ["d.txt", "main.txt"]

    project.git("restore", "a.txt")
    theirs = push_as_colleague(user, remote, "fix", {"d.txt": "theirs\n"})
    user.resume(lab, "echo three > d.txt")
    assert user.error("publish", lab)["code"] == "branch_diverged" and remote.git("rev-parse", "fix") == theirs
    project.git("fetch", "--quiet")
    project.git("switch", "--quiet", "fix")
    user.resume(lab, "echo both > d.txt", "--onto=fix")
    assert only(user.json("publish", lab))["base"] == "main"
    assert remote.git("show", "fix:d.txt") == "both" and remote.git("merge-base", theirs, "fix") == theirs

    remote.git("branch", "--force", "fix", remote.git("commit-tree", "-p", "main", "-m", "Squashed", "main^{tree}"))
    assert "rewritten" in user.error("publish", lab)["message"]


def test_applied_work_in_several_repositories_is_published_once_it_is_committed(user, project):
    library, idle = user.repository("library"), user.repository("idle")
    library.git("lfs", "install", "--local")
    library.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    remotes = [add_remote(user, project)]
    script = "echo lab > project/b.txt; echo large > library/data.bin"
    mounts = [f"--mount={name}" for name in ("project", "library", "idle")]
    lab = user.session(project, script, "--source", library, "--source", idle, *mounts).id
    assert "library has no remote" in user.error("publish", lab)["message"] and remotes[0].git("branch") == "* main"
    remotes.append(add_remote(user, library))

    user.run("apply", lab, "--repository", project, "--no-commit")
    assert user.error("publish", lab)["code"] == "uncommitted"
    project.commit(message="Applied by hand")
    done = user.json("publish", lab, "--branch=fix")["repositories"]
    assert {root: one["files"] for root, one in done.items()} == {str(project): ["b.txt"], str(library): ["data.bin"]}
    assert remotes[0].subjects("fix") == ["Applied by hand", "First"]
    assert [path.read_text() for path in (remotes[1] / "lfs/objects").glob("*/*/*")] == ["large\n"]

    user.run("apply", lab, "--all")
    assert [one["commits"] for one in user.json("publish", lab)["repositories"].values()] == [[], []]
    for remote in remotes:
        remote.git("branch", "--force", "--move", "fix", "main")
    assert user.error("publish", lab)["code"] == "nothing_to_publish"


@pytest.mark.parametrize("kind", ["github", pytest.param("gitlab", marks=pytest.mark.slow)])
def test_a_lab_of_a_url_goes_through_a_fork(user, project, kind):
    assert kind != "gitlab" or shutil.which("glab"), "This needs glab on PATH."
    with Forge(user, kind) as forge:
        upstream, fork = forge.host(project, "team/shop"), forge.host(project, "me/shop", "fork")
        forge.issues["team/shop", 7] = {"title": "Change b", "body": "Please."}
        user.add_tool("mender", """prompt_command: [bash, -c, 'echo lab > b.txt', "{prompt}"]""")
        lab = user.json("create", "https://forge.test/team/shop", "--tool=mender", "--network=none", "--issue=7")["id"]
        clone = Repository(user, user.folder / user.record(lab)["repositories"][0]["root"])
        clone.git("remote", "add", "mine", f"https://me:{TOKEN}@forge.test/me/shop.git")

        (user.folder / "bin").mkdir()
        (user.folder / "bin/git").symlink_to(shutil.which("git"))
        without_programs = {"PATH": str(user.folder / "bin")}
        done = user.run("publish", lab, "--remote=mine", "--branch=fix", environment=without_programs)
        assert done.out == "https://forge.test/team/shop/compare/main...me:fix?expand=1\n" and TOKEN not in done.err
        assert fork.git("show", "fix:b.txt") == "lab" and upstream.git("branch") == "* main" and forge.pulls == []

        assert only(user.json("publish", lab))["pull_request"] == "open"
        (pull,) = forge.pulls
        assert (pull["project"], pull["source"], pull["branch"]) == ("team/shop", "me/shop", "fix")
        pull["body"] = "By hand."
        assert only(user.json("publish", lab))["pull_request"] == "update"
        assert pull["body"].startswith("By hand.") and "Closes https://forge.test/team/shop/" in pull["body"]
        assert forge.refused == []


def test_a_lab_of_a_pull_request_is_proposed_for_its_branch_and_a_rewind_is_added(user, project):
    remote = add_remote(user, project)
    remote.git("branch", "theirs")
    theirs = push_as_colleague(user, remote, "theirs", {"c.txt": "theirs\n"})
    remote.git("update-ref", "refs/pull/3/head", theirs)
    lab = user.session(project, "echo lab > b.txt", "--pr=3", "--name=review").id
    user.shell(lab, "echo run > .gitlab-ci.yml")
    done = user.run("publish", lab)
    branch = f"patchlab/{lab}-review"
    assert "the forge may run" in done.err and remote.git("rev-parse", "theirs") == theirs
    first = remote.git("rev-parse", branch)

    user.run("rewind", lab, 1)
    assert only(user.json("publish", lab))["base"] == "theirs"
    assert remote.git("rev-parse", f"{branch}^") == first
    assert remote.git("diff", "--name-only", "theirs", branch) == "b.txt"


def test_copies_of_uncommitted_work_and_unpushed_secrets_stay_behind_and_withdrawn_work_is_taken_back(user):
    text = "".join(f"setting {number}\n" for number in range(20))
    project = user.repository(files={"conf.txt": text})
    remote = add_remote(user, project)
    project.write({"conf.txt": "not ready\n" + text, "notes.txt": text.replace("setting", "note")})
    script = """cp conf.txt gone.txt; git add .; git commit -qm Copy; git rm -q gone.txt; git commit -qm Remove
        cp conf.txt copy.txt; cp notes.txt moved.txt; echo more >>moved.txt"""
    lab = user.session(project, script).id
    assert "notes.txt (as moved.txt)" in user.run("publish", lab, "--branch=work").err
    assert (remote.git("show", "work:copy.txt") + "\n", remote.git("log", "--all", "-Snot ready")) == (text, "")

    user.run("rewind", lab, "0")
    user.run("publish", lab)
    assert remote.git("diff", "main", "work") == ""

    user.resume(lab, "touch again")
    project.write({".env": "A=b\n"}), project.git("add", ".env"), project.git("commit", "-m", "Oops")
    assert (user.error("publish", lab)["code"], remote.git("log", "--all", "--", ".env")) == ("unpushed_secrets", "")
