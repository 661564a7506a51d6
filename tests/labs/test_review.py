"""Looking at part of a lab's work, and applying part of it."""

import pexpect
import pytest

import patchlab

LINES = "".join(f"line {number}\n" for number in range(30))


def test_a_renamed_folder_is_shown_as_renames_and_either_name_chooses_both_sides(user):
    project = user.repository(files={"old/a.txt": LINES, "old/b.bin": b"\0b", "c.txt": "c\n"})
    done = user.session(project, "mv old new; echo more >> new/a.txt; echo d >> c.txt")
    assert "3 files changed" in done.err
    assert "  ~ c.txt\n  > old/a.txt -> new/a.txt\n  > old/b.bin -> new/b.bin\n  Patch" in done.err
    lab = done.id
    assert user.run("diff", lab, "--stat").out.splitlines() == [
        "~ c.txt                   +1 -0",
        "> old/a.txt -> new/a.txt  +1 -0",
        "> old/b.bin -> new/b.bin  binary",
        "3 files changed, 2 insertions, 0 deletions",
    ]
    rows = user.json("diff", lab, "--stat", "--path=new/a.txt")
    assert [(one["path"], one["status"], one["lines"], one["renamed_from"], one["renamed_to"]) for one in rows] == [
        ("new/a.txt", "added", [1, 0], "old/a.txt", None),
        ("old/a.txt", "deleted", [0, 0], None, "new/a.txt"),
    ]
    assert "No changes match --path." in user.run("patch", lab, "--path=nothing").err

    project.git("apply", stdin=user.run("patch", lab, "--path=old/a.txt").stdout_bytes)
    patched = project.files()
    assert (sorted(patched), project.read("c.txt")) == (["c.txt", "new/a.txt", "old/b.bin"], "c\n")
    project.git("stash", "--include-untracked")
    assert "  > old/a.txt -> new/a.txt\n" in user.run("apply", lab, "--path=new/a.txt").err
    assert project.files() == patched
    assert user.json("apply", lab, "--path=old/")["repositories"][str(project)]["files"] == ["new/b.bin", "old/b.bin"]
    assert user.run("diff", lab).out == "~ c.txt\n"


def answer(user, lab, *exchanges, flags=()):
    """Run `apply -p`, and return all that it showed."""
    terminal, shown = user.at_terminal("apply", lab, "-p", *flags), ""
    for question, key in exchanges:
        terminal.expect_exact(f"{question} [y,n,a,d,q,?]? ")
        shown += terminal.before
        terminal.sendcontrol("c") if key == "^C" else terminal.sendline(key)
    terminal.expect(pexpect.EOF)
    terminal.close()
    return shown + terminal.before


def test_hunks_are_chosen_at_a_terminal_and_the_rest_is_applied_later(user):
    project = user.repository(files={".gitattributes": "a.txt eol=crlf\n", "a.txt": LINES.replace("\n", "\r\n")})
    project.commit({"b.txt": LINES, "c.txt": LINES})
    start = project.files()
    lab = user.session(project, r"sed -i -E 's/line (0|15|29)/\tnew \1/' ?.txt; printf '\033]0;x\a\377' > d").id
    user.resume(lab, "echo e > e")
    assert "needs a terminal" in user.error("apply", lab, "-p", code=2)["message"]
    assert "cannot be used together" in answer(user, lab, flags=["--no-commit", "--squash"])
    first, second, third = (f"({number}/3) Apply this hunk" for number in (1, 2, 3))
    answer(user, lab, (first, "y"), (second, "^C"))
    assert "nothing was applied" in answer(user, lab, (first, "q"))
    assert project.files() == start

    keys = [(first, "?"), (first, "n"), (second, "y"), (third, "n"), (first, "n"), (second, "a"), (first, "y")]
    shown = answer(user, lab, *keys, (second, "d"), ("the new file", "y"), ("the new file", "q"))
    assert all(part in shown for part in ("d - leave this", "+\tnew 15", r"+\x1b]0;x\x07\xff", "unapplied: 6 hunks"))
    assert "\x1b]" not in shown
    assert (project / "a.txt").read_bytes() == start["a.txt"][1].replace(b"line 15", b"\tnew 15")
    assert project.read("b.txt") == LINES.replace("line 15", "\tnew 15").replace("line 29", "\tnew 29")
    assert project.read("c.txt") == LINES.replace("line 0", "\tnew 0")
    assert (len(project.subjects()), project.git("status", "--short")) == (3, "")
    assert user.run("diff", lab).out == "~ a.txt\n~ b.txt\n~ c.txt\n+ e\n"

    user.run("apply", lab)
    assert project.git("rev-parse", "HEAD^{tree}") == project.git("rev-parse", f"patchlab/{lab}^{{tree}}")
    for _ in range(2):
        user.run("apply", lab, "--undo")
    assert (project.files(), len(project.subjects())) == (start, 2)


def test_the_api_applies_the_hunks_that_it_showed_or_nothing(user):
    one, two = (user.repository(name, {"f": LINES}) for name in ("one", "two"))
    lab = patchlab.Patchlab().lab(user.idle(one, f"--source={two}", "--mount=one", "--mount=two"))
    user.shell(lab.id, "sed -i -E 's/line (0|29)/new/' one/f two/f")
    hunks = lab.hunks()
    assert [hunk.workspace_path for hunk in hunks] == ["one/f", "one/f", "two/f", "two/f"]
    assert hunks[0].text == "@@ -1,4 +1,4 @@\n-line 0\n+new\n line 1\n line 2\n line 3\n"
    assert lab.hunks(path="two/") == lab.hunks(repository=two) == hunks[2:]

    user.shell(lab.id, "sed -i '1s/new/changed/' two/f")
    for ids, code in (([], "usage"), ([hunks[0].id, hunks[2].id], "hunks_changed")):
        with pytest.raises(patchlab.PatchlabError) as refusal:
            lab.apply(hunks=ids)
        assert refusal.value.code == code
    assert one.read("f") == two.read("f") == LINES
    lab.apply(hunks=[hunks[0].id, hunks[3].id])
    assert (one.read("f"), two.read("f")) == (LINES.replace("line 0", "new"), LINES.replace("line 29", "new"))
    assert len(lab.hunks()) == 2


def test_the_work_up_to_a_revision_is_shown_and_applied_and_later_work_is_never_taken_back(user, project):
    lab = user.session(project, "echo 1 > n; echo x > x").id
    user.resume(lab, "echo 2 > n; rm x")
    user.resume(lab, "echo 3 > n; echo z > z")
    first, second, _ = (one["revision"] for one in user.json("history", lab) if one["kind"] == "session")
    assert user.run("diff", lab, f"--revision={first}").out == "+ n\n+ x\n"
    assert user.run("patch", lab, f"--revision={second}", "--path=n").out.endswith("\n+2\n")
    assert user.error("apply", lab, "--revision=99")["code"] == "unknown_revision"
    for command in ("diff", "patch", "apply"):
        assert "together" in user.error(command, lab, "--revision=0", "--session=1", code=2)["message"]

    user.run("apply", lab, f"--revision={second}", "--squash")
    assert (project.read("n"), "echo 3" in project.git("log")) == ("2\n", False)
    assert user.json("inspect", lab)["repositories"][0]["unapplied_sessions"] == [3]
    assert "nothing to apply" in user.run("apply", lab, f"--revision={first}").err
    user.run("apply", lab)
    assert (project.read("n"), project.subjects()[0], len(project.subjects())) == ("3\n", "echo 3 > n; echo z > z", 3)

    for _ in range(2):
        user.run("apply", lab, "--undo")
    project.git("merge", "--ff-only", f"patchlab/{lab}")
    merged = project.fingerprint()
    user.run("apply", lab, f"--revision={first}")
    assert project.fingerprint() == merged
