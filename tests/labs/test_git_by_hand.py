"""The tool and the user both run git themselves, and the lab keeps up."""

import shutil

import pytest

from patchlab.workspace.markers import newly_marked
from patchlab.workspace.store import FILE, Change, Entry, Store
from tests.support.user import here

MARKED = b"<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> side\n"
LINES = "".join(f"{number}\n" for number in range(1, 10))


def test_only_a_whole_new_set_of_markers_counts(tmp_path):
    store = Store(here(), tmp_path / "store")
    store.create()

    def marked(files):
        entries = {path: [one and Entry(FILE, store.write_blob(one)) for one in pair] for path, pair in files.items()}
        return newly_marked(store, [Change(path, *pair) for path, pair in entries.items()])

    conflicted = {
        "plain": (b"a\n", MARKED),
        "crlf": (None, MARKED.replace(b"\n", b"\r\n")),
        "diff3": (None, MARKED.replace(b"=======", b"||||||| base\nold\n=======")),
        "longer": (None, b"<<<<<<<<< a\n=======\n=========\n>>>>>>>>> b"),
        "large": (None, b"x" * (2**20 - 4) + b"\n" + MARKED),
        "second": (MARKED, MARKED * 2),
    }
    harmless = {
        "heading": (None, b"Chapter\n=======\n"),
        "half": (None, b"<<<<<<< HEAD\n>>>>>>> side\n"),
        "indented": (None, b"  " + MARKED.replace(b"\n", b"\n  ")),
        "binary": (None, b"\0\n" + MARKED),
        "edited": (MARKED, MARKED.replace(b"ours", b"mine")),
    }
    assert marked(conflicted | harmless) == list(conflicted)
    assert marked({"from": (MARKED, None), "to": (None, MARKED)}) == []
    assert store.changes_by([store.commit(store.empty_tree)]) == {}


@pytest.mark.session
def test_the_tools_unfinished_merge_is_refused_until_it_is_settled(user, project):
    done = user.session(project, "echo x > b.txt; git stash -q; echo y > b.txt; git commit -qam Y; git stash pop; true")
    lab = done.id
    assert f"left conflict markers in {project}: b.txt" in done.err
    assert "--keep-markers" in user.run("apply", lab, code=1).err
    assert project.read("b.txt") == "b\n"
    user.run("apply", lab, "--conflicts", code=1)
    assert ("<<<<<<<" in project.read("b.txt"), project.subjects()) == (True, ["First"])
    user.run("apply", lab, "--undo")
    user.run("apply", lab, "--keep-markers", "--branch=meant")
    assert "<<<<<<<" in project.git("show", "meant:b.txt")
    user.run("resume", lab, "--no-interactive")
    user.run("apply", lab, code=1)
    user.shell(lab, "echo both > b.txt")
    user.run("apply", lab)
    assert (project.read("b.txt"), "<<<<<<<" in project.git("log", "-p")) == ("both\n", False)


@pytest.mark.session
def test_an_untracked_file_that_reaches_a_branch_is_named(user, project):
    project.write({"notes.txt": "Private \n", "diary": LINES * 3, "clean.txt": "Untouched\n"})
    done = user.session(project, "sed -i 's/ *$//' *.txt; mv diary log; echo x >> log; echo new > new")
    assert f"now on patchlab/{done.id}, whole: diary (as log), notes.txt." in done.err
    assert "that the lab changed: diary (as log), notes.txt." in user.run("apply", done.id, "--branch=pr").err


@pytest.mark.session
def test_work_that_git_brought_counts_as_applied(user):
    project = user.repository(files={"a": LINES})
    lab = user.idle(project)
    branch, first = f"patchlab/{lab}", project.git("rev-parse", "HEAD")
    for script in ("sed -i s/1/one/ a; echo n > n", "sed -i s/one/ONE/ a"):
        user.shell(lab, script)
        user.run("extract", lab)
    user.run("stop", lab)
    patch = user.run("patch", lab).stdout_bytes

    def is_safe_to_remove():
        items = user.json("gc", "--older-than=0", "--dry-run")["items"]
        return next(one["removed"] for one in items if one["name"] == lab)

    def start_again():
        project.git("reset", "--hard", first)
        project.commit({"a": LINES.replace("9", "nine")})

    def edit():
        project.commit({"a": project.read("a").replace("ONE", "mine")})

    for way in (f"merge --no-edit {branch}", f"merge --squash {branch}", f"cherry-pick {first}..{branch}", "apply -3"):
        start_again()
        project.git(*way.split(), stdin=patch)
        project.commit()
        edit()
        assert is_safe_to_remove(), way
    assert user.json("apply", lab)["repositories"][str(project)]["outcome"] == "nothing"
    assert (user.lab(lab)["work"], user.run("diff", lab).out, is_safe_to_remove()) == ("applied", "", True)
    start_again()
    assert not is_safe_to_remove()
    user.run("apply", lab, "--undo")

    project.git("cherry-pick", f"{branch}~")
    project.commit({"n": "mine\n"})
    assert f"unapplied work in {project}: a." in user.run("destroy", lab, code=1).err
    user.run("apply", lab)
    assert (project.read("a")[:4], project.read("n")) == ("ONE\n", "mine\n")
    user.run("apply", lab, "--undo")

    project.commit({"a": project.read("a").replace("one", "uno")})
    project.git("cherry-pick", branch, check=False)
    project.write({"a": "settled\n"})
    project.git("commit", "--all", "--no-edit")
    project.git("switch", "-c", "other", first)
    done = user.resume(lab, "cat a n")
    assert ("settled\nmine\n" in done.err, "both changed" in done.err) == (True, False)
    assert user.run("diff", lab).out == ""
    user.run("destroy", lab)


@pytest.mark.session
def test_a_commit_that_only_looks_like_the_work_does_not_count(user, project):
    lab = user.idle(project)
    project.commit({"b.txt": "b\nagain\n"}, "Add")
    project.commit({"b.txt": "b\n"}, "Remove")
    user.run("sync", lab)
    user.shell(lab, "echo again >> b.txt")
    project.git("switch", "-c", "upstream", "HEAD~2")
    project.commit({"u": "u\n"})
    project.git("rebase", "upstream", "main")
    user.run("apply", lab)
    assert project.read("b.txt") == "b\nagain\n"

    user.shell(lab, "echo x > x")
    user.run("extract", lab)
    project.git("cherry-pick", f"patchlab/{lab}")
    user.shell(lab, "rm x")
    user.run("apply", lab)
    assert not (project / "x").exists()


@pytest.mark.session
def test_files_that_were_put_away_during_a_resume_merge_when_they_are_back(user, project):
    project.write({"new.py": LINES, "moved.py": "m\n", "b.txt": "b\ndraft\n"})
    lab = user.session(project, "echo lab | tee -a new.py moved.py b.txt").id
    shutil.move(project / "moved.py", user.folder)
    project.git("stash", "--include-untracked")
    done = user.resume(lab, "echo more >> new.py")
    assert "Your files lack moved.py, new.py, so the sandbox keeps the lab's version." in done.err
    assert "so it keeps them: b.txt." in done.err and "markers" not in done.err
    project.git("stash", "pop")
    shutil.move(user.folder / "moved.py", project)
    project.write({"new.py": "0\n" + LINES})
    wanted = [f"0\n{LINES}lab\nmore\n", "m\nlab\n", "b\ndraft\nlab\n"]
    user.run("apply", lab)
    assert [project.read(name) for name in ("new.py", "moved.py", "b.txt")] == wanted
    user.run("apply", lab, "--undo")
    assert "".join(wanted) in user.resume(lab, "cat new.py moved.py b.txt").err
