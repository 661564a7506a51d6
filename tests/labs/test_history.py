"""The hosts' history in a sandbox, and what stays out of it."""

import shutil

import pytest

from tests.support.keys import TOKEN
from tests.support.user import Repository

# Every object that the sandbox holds, in any repository.
OBJECTS = "for one in .git /patchlab/repo; do git --git-dir=$one cat-file --batch-all-objects --batch; done"


def said(user, source, script, *flags):
    """What a script prints in a sandbox, by line, and the result."""
    done = user.session(source, f"set -e; (set -e; {script}) 2>&1 | sed 's/^/> /'", *flags)
    return [line[2:] for line in done.err.splitlines() if line.startswith("> ")], done


def import_commits(project, count):
    """Quickly, on top of what is checked out."""
    branch, script = project.git("symbolic-ref", "HEAD"), ""
    for number in range(count):
        script += (
            f"commit {branch}\ncommitter A <a@example.test> {2_000_000_000 + number} +0000\ndata <<.\nN{number}\n.\n"
        )
        script += f"from {branch}^0\n" * (not number) + f"M 100644 inline n\ndata <<.\n{number}\n.\n"
    project.git("fast-import", "--quiet", stdin=script.encode())
    project.git("reset", "--quiet", "--hard")


@pytest.mark.session
def test_log_blame_describe_and_a_diff_with_the_base_are_the_hosts(user, project):
    project.commit({"a.txt": "one\n2\nthree\n"}, "Too old")
    project.commit({"b.txt": "tagged\n"}, "Release")
    project.git("tag", "--annotate", "v1.0", "-m", "Not scanned, so not sent")
    project.git("switch", "--quiet", "-c", "side")
    project.commit({"side": "s\n"}, "Side")
    project.git("switch", "--quiet", "main")
    import_commits(project, 230)
    project.git("merge", "--quiet", "--no-edit", "side")
    project.git("switch", "--quiet", "-c", "feature/x")
    project.commit({"new.txt": "new\n"}, "Feature")
    project.git("switch", "--quiet", "main")
    project.commit({"later.txt": "later on main\n"})
    project.git("switch", "--quiet", "feature/x")
    commands = [
        "rev-parse HEAD",
        "describe",
        "branch --show-current",
        "diff --name-only main...",
        "blame -s n",
        "status -s",
    ]
    script = (
        "".join(f"git {one}; " for one in commands)
        + f"git fsck --no-dangling; git log --format=%s | tail -1; ({OBJECTS}) >/tmp/all"
    )
    lines, done = said(user, project, script + "; ! grep -a -e 'later on' -e 'Not scanned' /tmp/all")
    assert lines == [*filter(None, (project.git(*one.split()) for one in commands)), "Release"]
    assert (done.report["leftovers"], user.run("diff", done.id).out) == ([], "")

    project.write({"n": "uncommitted\n"})
    assert said(user, project, "git log --format=%s; git show HEAD~:n", "--history=1")[0] == [
        "Patchlab baseline",
        "Feature",
        "229",
    ]
    assert said(user, project, "git log --format=%s%d", "--history=0")[0] == ["Patchlab baseline (HEAD -> feature/x)"]


def test_no_commit_holds_what_is_or_would_be_kept_out(user, project):
    project.commit({".env": "hush1", "old/id_rsa": "hush2", "data/old.csv": "hush3", "local.php": "hush4"}, "Second")
    project.commit({"data/now.csv": "hush5", "notes": "hush6", "deleted.p12": "hush7"}, "Third")
    project.git("mv", "notes", ".env.local")
    project.git("rm", "--quiet", "old/id_rsa", "data/old.csv")
    project.git("rm", "--quiet", "--cached", "local.php")
    project.commit({".gitignore": "local.php\n"}, "Fourth")
    project.git("tag", "v2")
    (project / "deleted.p12").unlink()
    script = f"git log --format=%s%d; git fsck --no-dangling; ({OBJECTS}) | grep -ac 'hush[0-9]' || :"
    for _ in ("built", "cached"):
        lines, _ = said(user, project, script, "--exclude=data")
        assert lines == ["Fourth (HEAD -> main, tag: v2)", "Third", "Second", "First", "0"]


@pytest.mark.parametrize(
    "way", ["removed", "moved to .env", "in a message", "on a merged branch", "uncommitted removal"]
)
def test_history_ends_before_a_key_that_was_taken_out(user, project, way):
    keyed = {"app.py": f'TOKEN = "{TOKEN}"\n'}
    if way == "on a merged branch":
        project.git("switch", "--quiet", "-c", "side")
    project.commit(*([{"app.py": ""}, f"Use {TOKEN}"] if way == "in a message" else [keyed, "Keyed"]))
    holder, expected = project.git("rev-parse", "HEAD"), ["Last", "Clean"]
    if way == "on a merged branch":
        project.git("switch", "--quiet", "main")
        project.git("merge", "--quiet", "--strategy=ours", "-m", "Clean", "side")
    elif way == "uncommitted removal":
        project.write({"app.py": "TOKEN = None\n"})
        expected = ["Patchlab baseline"]
    else:
        project.commit({"app.py": "TOKEN = None\n"} | ({".env": TOKEN} if way == "moved to .env" else {}), "Clean")
    if way != "uncommitted removal":
        project.commit({"a.txt": "last\n"}, "Last")
    lines, done = said(
        user, project, f"git log --format=%s; git fsck --no-dangling; ({OBJECTS}) | grep -ac {TOKEN[4:20]} || :"
    )
    assert lines == [*expected, "0"]
    assert f"{holder[:12]} holds a secret" in done.err


def test_a_key_that_the_workspace_has_anyway_ends_nothing(user, project):
    project.commit({"app.py": f'TOKEN = "{TOKEN}"\n'}, "Keyed")
    project.git("mv", "app.py", "moved.py")
    project.commit({}, "Moved")
    assert said(user, project, "git log --format=%s")[0] == ["Moved", "Keyed", "First"]


def test_each_mount_has_its_own_history_and_none_of_what_lies_outside_it(user):
    one, two = user.repository("one", {"src/a": "a\n", "private": "outside"}), user.repository("two")
    one.commit({"private": "outside again"}, "Outside")
    one.commit({"src/a": "a\nb\n"}, "In one")
    two.commit({"b.txt": "2\n"}, "In two")
    two.git("tag", "v2")
    script = (
        "(cd x; git log --format=%s .; git blame --line-porcelain a | grep ^summary); git log --format=%s y; git tag"
    )
    script += f"; git fsck --no-dangling; git status -s; ({OBJECTS}) | grep -aci outside || :"
    lines, _ = said(user, one / "src", script, "--mount=x", "--source", two, "--mount=y")
    assert lines == ["In one", "First", "summary First", "summary In one", "In two", "First", "y/v2", "0"]


@pytest.mark.parametrize("kind", ["--filter=blob:none", "--filter=tree:0", "--depth=2"])
def test_a_partial_clone_gives_the_history_that_can_be_had(user, project, kind):
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("config", "uploadpack.allowAnySHA1InWant", "true")
    (
        project.commit({"d/n": "2\n"}, "Second"),
        project.commit({"d/n": "3\n"}, "Third"),
        project.commit({"e": ""}, "Fourth"),
    )
    for name in ("online", "offline"):
        project.git("clone", "--quiet", kind, f"file://{project}", user.folder / name)
    online, script = Repository(user, user.folder / "online"), "git log --format=%s; git log -p >/dev/null"
    before = online.fingerprint()
    assert said(user, online, script)[0] == ["Fourth", "Third", "Second", "First"][: 2 if "depth" in kind else 4]
    assert online.fingerprint() == before
    shutil.rmtree(project)
    assert said(user, user.folder / "offline", script)[0] == ["Fourth", "Third"][: 1 if "tree" in kind else 2]


@pytest.mark.parametrize(
    ("lost", "expected"),
    [("HEAD~2:d/n", ["Fourth", "Third"]), ("HEAD~2:d", ["Fourth", "Third"]), ("HEAD:edited", [])],
)
def test_a_history_that_lacks_an_object_gives_nothing_that_was_not_scanned(user, project, lost, expected):
    project.commit({"d/n": f'TOKEN = "{TOKEN}"\n'}, "Keyed")
    project.commit({"d/n": f'KEY = "{TOKEN}"\n'}, "Second")
    project.commit({"d/n": "3\n"}, "Third")
    project.commit({"edited": "committed\n"}, "Fourth")
    (project / "edited").write_text("not committed\n")
    oid = project.git("rev-parse", lost)
    (project / ".git/objects" / oid[:2] / oid[2:]).unlink()
    printed, done = said(user, project, f"git log --format=%s; echo; git log -p >/dev/null; {OBJECTS} | tr -cd ' -~'")
    assert printed[: printed.index("")] == ["Patchlab baseline", *expected]
    assert TOKEN not in done.err
    assert "The sandbox gets" in done.err


def test_a_verification_sees_no_history(user, project):
    project.commit({"b.txt": "2\n"}, "Second")
    patch = project.patch({"a.txt": "mended\n"})
    test = "--test=test $(git rev-list --all --count) = 1 && grep mended a.txt"
    assert user.verify(project, "--patch", patch, test, "--reruns=0")["verdict"] == "verified"


@pytest.mark.parametrize("folder", ["", "src"])
def test_a_cached_history_gains_new_commits_and_loses_what_has_become_secret(user, project, folder):
    project.commit({"src/app.py": f'TOKEN = "{TOKEN}"\n', "src/old": "old\n"}, "Keyed")
    project.git("tag", "--annotate", "-m", "One", "v1")
    script = (
        "git log --format=%s -- src; git describe --abbrev=0 --always; git fsck --no-dangling; git log -p >/dev/null"
    )
    assert said(user, project / folder, script)[0] == ["Keyed", "v1"]
    project.commit({"src/old": "new\n"}, "Changed"), project.commit({"b.txt": "outside\n"})
    project.commit({"src/more": "more\n"}, "Added"), project.write({"src/more": "uncommitted\n"})
    assert said(user, project / folder, script)[0] == ["Patchlab baseline", "Added", "Changed", "Keyed", "v1"]
    assert len([*user.state.glob("cache/index-of-history-*.pack")]) == 1
    project.commit({"src/app.py": ""}, "Clean")
    script = f"git log --format=%s; ({OBJECTS}) | grep -ac {TOKEN[4:20]} || :"
    assert said(user, project / folder, script)[0] == ["Clean", "0"]


def test_edits_that_remove_nothing_like_a_key_do_not_load_the_scanner(user, project):
    project.commit({"app.py": "class AbstractConnectionPoolFactory2: pass\nx = 1\n"})
    project.commit({"app.py": "class AbstractConnectionPoolFactory2: pass\nx = 2\n"})
    rules = {"KF_RULE_CACHE_DIR": str(user.folder / "rules")}
    assert "Preparing the rules" not in user.session(project, "git cat-file -e HEAD~2", environment=rules).err
