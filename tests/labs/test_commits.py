"""The tool's own commits, on the lab's branch and through `apply`."""

import pytest

from tests.support.keys import TOKEN

# `c FILE TEXT` adds a line, and commits it under that text.
C = 'set -e; c() { echo "$2" >>"$1"; git add -f "$1"; git commit -qm "$2"; }; '


def added(project, ref="HEAD"):
    """The subjects and files of the commits since the first, oldest first."""
    log = project.git("log", "--reverse", "--no-merges", "--format=%x00%s", "--name-only", ref)
    commits = [text.strip().split("\n") for text in log.split("\0")[2:]]
    return [(subject.partition(" from shell")[0], *filter(None, files)) for subject, *files in commits]


@pytest.mark.session
def test_commits_arrive_with_their_messages_order_and_trailers_and_the_rest_follows(user):
    one, two = user.repository("one"), user.repository("two")
    message = "Add x\n\nWhy it matters.\n\n\tindented\n\nCo-authored-by: Bot <bot@example.test>"
    script = f"""{C} echo x >one/x; git add -A; git commit -qm '{message}'
        echo y >one/y; echo y >two/y; git add -A; git commit -qm Both --author='Ann Other <ann@example.test>'
        c two/z Z; echo rest >one/rest"""
    lab = user.session(one, script, "--mount=one", "--source", two, "--mount=two").id
    expected = [("Add x", "x"), ("Both", "y"), ("Uncommitted work", "rest")], [("Both", "y"), ("Z", "z")]
    assert (added(one, f"patchlab/{lab}"), added(two, f"patchlab/{lab}")) == expected
    assert one.git("log", "-1", "--format=%(trailers:key=Co-authored-by)", f"patchlab/{lab}~2").startswith("Co-")

    one.commit({"mine": "m\n"}, "Mine")
    user.run("apply", lab, "--all")
    assert (added(one)[1:], added(two)) == expected
    assert one.git("log", "-1", "--format=%B", "HEAD~2") == message + "\n"
    assert two.git("log", "-2", "--format=%an/%cn") == "Test User/Test User\nAnn Other/Test User"
    user.run("apply", lab, "--undo")
    user.run("apply", lab, "--all", "--squash")
    assert two.git("log", "-1", "--format=%B") == "Add x\n\n* Add x\n* Both\n* Z\n"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("c x X; echo more >>x; git commit -qa --amend -m Amended", [("Amended", "x")]),
        ("c x X; c y Y; git reset -q HEAD~", [("X", "x"), ("Uncommitted work", "y")]),
        (
            "git switch -qc s; c x X; git switch -q main; c y Y; git switch -q s; git rebase -q main",
            [("Y", "y"), ("X", "x")],
        ),
        ("git switch -qc s; c x X; git switch -q main; c y Y; git merge -q --no-edit s", [("Y", "y"), ("X", "x")]),
        (
            "git switch -qc s; c x S; git switch -q main; c x M; git merge s || echo both >x; git commit -qam Merged",
            [("M", "x"), ("S", "x"), ("Merged", "x")],
        ),
        (
            "c x X; rm -rf .git; git init -q; git add .; git -c user.name=T -c user.email=t@t commit -qm Anew",
            [("Anew", "x")],
        ),
        ("c x X; c y Y; rm -rf /patchlab/*", [("X", "x"), ("Y", "y")]),
    ],
    ids=["amend", "reset", "rebase", "merge", "conflict", "deleted .git", "deleted state"],
)
def test_rewritten_commits_lose_and_double_nothing(user, project, script, expected):
    lab = user.session(project, f"{C} {script}; cat $(ls x y 2>/dev/null) >~/files").id
    user.run("apply", lab)
    assert added(project) == expected
    assert "".join(project.read(name) for name in "xy" if (project / name).exists()) == user.shell(lab, "cat ~/files")


def test_a_secret_that_came_and_went_reaches_no_commit(user, project):
    project.write({".git/info/exclude": "copied\n", "copied": "hush1\n"})
    script = f"""{C} echo hush2 >.env; echo 'key = "{TOKEN}"' >app.py; git add -f .env app.py copied; c x X
        git rm -q --cached .env copied; rm .env; echo 'key = None' >app.py; git commit -qam "Was $(echo {TOKEN})" """
    lab = user.session(project, script, "--copy", project / "copied").id
    user.run("apply", lab)
    assert added(project) == added(project, f"patchlab/{lab}") == [("X", "x"), ("Was [redacted]", "app.py")]
    everything = project.git("cat-file", "--batch-all-objects", "--batch")
    assert [secret for secret in ("hush1", "hush2", TOKEN) if secret in everything] == []


def test_commits_around_a_sync_and_a_resume_come_once(user, project):
    script = f"""{C} c a.txt A; echo x >x; echo y >y; touch /tmp/ready; until [ -e /tmp/go ]; do sleep 0.1; done
        git add x; git commit -qm X; git add y; git commit -qm Y; git rebase -q --force-rebase HEAD~4"""
    lab = user.session(project, script, "--detach").id
    container = user.record(lab)["sandbox"]["container"]
    user.podman("exec", container, "sh", "-c", "until [ -e /tmp/ready ]; do sleep 0.1; done")
    project.commit({"b.txt": "host\n"}, "Host")
    user.run("sync", lab)
    user.podman("exec", container, "touch", "/tmp/go")
    user.podman("wait", container)
    done = user.resume(lab, f"{C} git log --format=%s | grep -x X; c z Z; git commit -q --amend -m Z2")
    assert "\nX\n" in done.err
    user.run("apply", lab)
    assert added(project) == [("Host", "b.txt"), ("A", "a.txt"), ("X", "x"), ("Y", "y"), ("Z2", "z")]
    assert project.read("a.txt").count("A") == 1


def test_a_picked_commit_is_not_applied_again_and_the_others_are(user, project):
    lab = user.session(project, f"{C} c a.txt A1; c x X; c a.txt A2").id
    project.git("cherry-pick", f"patchlab/{lab}~2")
    user.run("apply", lab)
    assert (added(project), project.read("a.txt")[-6:]) == ([("A1", "a.txt"), ("X", "x"), ("A2", "a.txt")], "A1\nA2\n")


def test_apply_stops_at_a_revision_and_later_goes_on(user, project):
    lab = user.session(project, f"{C} c a.txt A1; c a.txt A2; c a.txt A3; touch rest").id
    second = next(one["revision"] for one in user.json("history", lab) if one["subject"] == "A2")
    user.run("apply", lab, f"--revision={second}")
    assert [subject for subject, _ in added(project)] == ["A1", "A2"]
    user.run("apply", lab)
    assert [subject for subject, _ in added(project)] == ["A1", "A2", "A3", "Uncommitted work"]


def test_each_commit_is_signed_where_the_users_git_would_sign(user, project):
    user.write(
        "sign",
        '#!/bin/sh\ncat >/dev/null; printf "\\n[GNUPG:] SIG_CREATED \\n" >&2; echo "-----BEGIN PGP SIGNATURE-----"\n',
    )
    (user.home / "sign").chmod(0o755)
    project.git("config", "gpg.program", user.home / "sign"), project.git("config", "commit.gpgSign", "true")
    lab = user.session(project, f"{C} c x X; c y Y").id
    user.run("apply", lab)
    signed = ["gpgsig" in project.git("cat-file", "commit", one) for one in ("HEAD", "HEAD~", f"patchlab/{lab}")]
    assert signed == [True, True, False]


@pytest.mark.parametrize("leaving", ["git switch -qc fix origin/main", "git reset -q --hard origin/main"])
def test_leaving_the_baseline_keeps_the_users_uncommitted_work_and_says_when_commits_are_undone(user, project, leaving):
    project.git("update-ref", "refs/remotes/origin/main", "HEAD")
    project.commit({"unpushed": "u\n"}, "Unpushed")
    mine = {"notes.txt": "untracked\n", "b.txt": "hidden\n", "a.txt": "ONE\ntwo\nthree\n"}
    project.git("update-index", "--skip-worktree", "b.txt"), project.write(mine)
    done = user.session(project, f"{C} {leaving}; test ! -e notes.txt; c a.txt four")
    assert ("is kept: a.txt, b.txt, notes.txt" in done.err, "lacks commits" in done.err) == (True, True)
    assert user.run("diff", done.id).out == "~ a.txt\n- unpushed\n"
    user.run("apply", done.id)
    assert {name: project.read(name) for name in mine} == mine | {"a.txt": "ONE\ntwo\nthree\nfour\n"}


def test_going_back_in_one_sources_history_deletes_no_other_source(user, project):
    flags = ["--mount=one", "--source", user.repository("two"), "--mount=two"]
    lab = user.session(project, f"{C} git reset -q --hard HEAD~; test ! -e two; c one/x X", *flags).id
    assert user.run("diff", lab).out == "+ one/x\n"
    lab = user.session(project, "git rm -q two/b.txt; git commit -q --amend -m Amended", *flags).id
    assert user.run("diff", lab).out == "- two/b.txt\n"
