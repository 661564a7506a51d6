"""What a sandbox gets from the repositories that people really have."""

import json
import os

import pytest

from tests.support.user import Repository

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nmade-up\n-----END OPENSSH PRIVATE KEY-----\n"
LIST = "find . -name .git -prune -o ! -type d -print | sort | xargs"


def workspace(user, lab):
    return [name.removeprefix("./") for name in user.shell(lab, LIST).split()]


def test_a_dirty_tree_goes_in_as_it_stands_and_an_idle_tool_changes_nothing(user, project):
    project.write({"staged.txt": "staged\n"})
    project.git("add", "staged.txt")
    project.write({"a.txt": "unstaged\n", "untracked.txt": "untracked\n"})
    (project / "b.txt").unlink()
    done = user.session(project, "cat *.txt; git status --short; git log --format=%s")
    assert "unstaged\nstaged\nuntracked\nPatchlab baseline\n" in done.err
    assert done.report["commit_shas"] == done.report["patches"] == {str(project): None}
    assert (user.run("patch", done.id).out, user.lab(done.id)["work"]) == ("", "none")


def test_ignored_files_stay_out_unless_they_are_tracked(user, project):
    user.write(".config/git/ignore", "*.global\n")
    project.write(
        {".gitignore": "*.log\n", "a.log": "a\n", "b.log": "b\n", "x.global": "", ".git/info/exclude": "mine"}
    )
    project.write({"mine": ""})
    project.git("add", "-f", "a.log")
    project.commit()
    lab = user.idle(project)
    assert workspace(user, lab) == [".gitignore", "a.log", "a.txt", "b.txt"]
    user.shell(lab, "echo more >> a.log; touch c.log y.global")
    assert user.run("diff", lab).out == "~ a.log\n"


def test_secrets_are_withheld_named_and_not_deleted(user, project):
    project.commit({".env": "TOKEN=hush1\n", ".env.example": "TOKEN=\n", "cert.pem": "public\n"})
    project.write({".env": "TOKEN=hush2\n", "web/.env.local": "hush3", "deploy": KEY, ".netrc": "hush4"})
    search = "(git cat-file --batch-all-objects --batch; grep -ra . . ~/context) | grep -ac 'hush[0-9]\\|made-u[p]'"
    done = user.session(project, f"echo found $({search}); ls -Am; echo x > x.txt")
    assert "found 0\n.env.example, .git, a.txt, b.txt, cert.pem\n" in done.err
    assert ".env, .netrc, deploy, web/.env.local" in done.err
    assert project.git("grep", "-l", "hush", f"patchlab/{done.id}") == f"patchlab/{done.id}:.env"
    assert project.git("show", f"patchlab/{done.id}:.env") == "TOKEN=hush1"
    user.run("apply", done.id)
    assert project.read(".env") == "TOKEN=hush2\n"


def test_secrets_that_are_let_in_never_reach_a_branch(user, project):
    project.write({".env": "hush\n"})
    done = user.session(project, "cat .env; echo more >> .env", "--include-secrets")
    assert "hush\n" in done.err
    assert ".env" not in project.git("ls-tree", f"patchlab/{done.id}")
    assert (done.folder / "saved" / ".env").read_text() == "hush\nmore\n"


def test_files_that_git_crypt_decrypts_are_withheld(user, project):
    project.git("crypt", "init")
    project.commit({".gitattributes": "vault.txt filter=git-crypt diff=git-crypt\n", "vault.txt": "hush\n"})
    assert workspace(user, user.idle(project)) == [".gitattributes", "a.txt", "b.txt"]


def test_include_and_exclude_choose_the_files_and_delete_none(user):
    project = user.repository(files={"src/a.py": "a", "src/big.bin": "b", "docs/d.md": "d"})
    lab = user.idle(project, "--include", "src/**", "--exclude", "*.bin")
    assert workspace(user, lab) == ["src/a.py"]
    user.shell(lab, "echo new > src/new.py; echo clash > src/big.bin")
    user.run("apply", lab)
    assert {name: text for name, (_, text) in project.files().items()} == {
        "src/a.py": b"a",
        "src/big.bin": b"b",
        "docs/d.md": b"d",
        "src/new.py": b"new\n",
    }


@pytest.mark.parametrize("kind", ["worktree", "shallow", "detached", "no commit", "merging", "split index"])
def test_unusual_repositories_work(user, kind):
    project = user.repository(commit=kind != "no commit")
    if kind == "worktree":
        project.git("worktree", "add", "../linked")
        project = Repository(user, user.folder / "linked")
    elif kind == "shallow":
        project.commit({"c.txt": "c"})
        project.git("clone", "--depth=1", f"file://{project}", "../clone")
        project = Repository(user, user.folder / "clone")
    elif kind == "detached":
        project.git("checkout", "--detach")
    elif kind == "split index":
        project.git("update-index", "--split-index", "--untracked-cache")
    elif kind == "merging":
        project.git("checkout", "-b", "other")
        project.commit({"b.txt": "other\n"})
        project.git("checkout", "main")
        project.commit({"b.txt": "main\n"})
        project.git("merge", "other", check=False)
    before = project.fingerprint()
    lab = user.session(project, "echo four >> a.txt; git log --oneline", "--history=5").id
    assert project.fingerprint() == before
    user.run("apply", lab)
    assert project.files() == before[0] | {"a.txt": ("file", b"one\ntwo\nthree\nfour\n")}


def test_edits_that_git_was_told_to_overlook_go_in(user, project):
    project.commit({"sparse.txt": "s\n"})
    project.git("update-index", "--assume-unchanged", "a.txt")
    project.git("update-index", "--skip-worktree", "b.txt", "sparse.txt")
    project.write({"a.txt": "assumed\n", "b.txt": "skipped\n"})
    (project / "sparse.txt").unlink()
    done = user.session(project, "cat *.txt; touch new")
    assert "assumed\nskipped\n" in done.err
    assert project.git("show", f"patchlab/{done.id}:sparse.txt") == "s"


def test_a_submodules_change_lands_on_its_own_branch_and_follows_its_parent(user, project):
    library = user.repository("library", {"lib.c": "old\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library, "deps/lib")
    project.commit()
    submodule = Repository(user, project / "deps/lib")
    lab = user.session(project, "cat deps/lib/lib.c >> a.txt; echo new > deps/lib/lib.c").id
    assert submodule.git("show", f"patchlab/{lab}:lib.c") == "new"
    assert project.git("diff", "--name-only", "main", f"patchlab/{lab}") == "a.txt"
    assert user.run("diff", lab).out == "~ a.txt\n~ deps/lib/lib.c\n"
    project.git("apply", "--check", stdin=user.run("patch", lab).stdout_bytes)
    user.resume(lab, "grep new deps/lib/lib.c")
    user.run("apply", lab)
    assert (submodule.read("lib.c"), submodule.git("status", "--short")) == ("new\n", "")
    user.run("destroy", lab)
    assert submodule.lab_refs() == []


def test_an_lfs_file_goes_in_as_content_and_returns_as_an_lfs_object(user, project):
    project.git("lfs", "install", "--local")
    project.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "m.bin": b"\0weights"})
    lab = user.session(project, "! command -v git-lfs && grep -q weights m.bin && printf 2 >> m.bin").id
    assert project.git("show", f"patchlab/{lab}:m.bin").startswith("version https://git-lfs")
    user.resume(lab, "grep -q weights2 m.bin")
    user.run("apply", lab)
    assert ((project / "m.bin").read_bytes(), project.git("status", "--short")) == (b"\0weights2", "")
    project.git("lfs", "fsck")


def test_links_stay_links_and_are_never_followed(user, project):
    (user.folder / "outside").mkdir()
    (user.folder / "outside" / "private").write_text("private")
    for name, target in (("folder", user.folder / "outside"), ("dangling", "nowhere"), ("passwd", "/etc/passwd")):
        (project / name).symlink_to(target)
    project.commit()
    done = user.session(project, "readlink dangling passwd; rm folder; mkdir folder; echo mine > folder/private")
    assert "nowhere\n/etc/passwd\n" in done.err
    user.run("apply", done.id)
    assert (project.read("folder/private"), (user.folder / "outside" / "private").read_text()) == ("mine\n", "private")


def test_awkward_git_settings_do_not_stop_a_commit(user, project):
    user.write(".gitconfig", "[commit]\ngpgsign = true\n[gpg]\nprogram = false\n[diff]\nnoprefix = true\n")
    for hook in ("pre-commit", "reference-transaction", "post-index-change"):
        project.write({f".git/hooks/{hook}": f"#!/bin/sh\ntouch {user.folder}/hook-ran\nexit 1\n"})
        (project / ".git/hooks" / hook).chmod(0o755)
    elsewhere = {"GIT_DIR": "/nowhere", "GIT_INDEX_FILE": "/nowhere/index", "GIT_WORK_TREE": "/"}
    lab = user.session(project, "echo x > x.txt", environment=elsewhere).id
    assert "Signing failed" in user.run("apply", lab, environment=elsewhere).err
    assert project.git("show", "HEAD:x.txt") == "x"
    assert not (user.folder / "hook-ran").exists()


def test_a_sources_sibling_is_never_read(user):
    project = user.repository(files={"small/a": "a", "huge/b": "b"})
    project.write({"huge/untracked": "u"})
    watched = [project / "huge", project / "huge/b", project / "huge/untracked"]
    for path in watched:
        os.utime(path, (1, path.stat().st_mtime))  # An access time this old is updated by any read.
    lab = user.idle(project / "small")
    assert workspace(user, lab) == ["small/a"]
    assert [path.stat().st_atime for path in watched] == [1, 1, 1]


def test_context_and_copies_go_in_and_reach_no_branch(user, project):
    project.commit({".gitignore": "local.db\n"}, "Ignore the database")
    project.write({"local.db": "rows\n", "a.txt": "edited\n"})
    user.write("notes/plan.md", "the plan\n")
    flags = ["--context", user.home / "notes", "--copy", project / "local.db", "--copy", "home/notes/plan.md:docs/"]
    read = "cat ~/context/notes/plan.md local.db docs/plan.md ~/context/sources/project/*"
    done = user.session(project, f"{read}; echo x | tee local.db docs/plan.md", *flags)
    for expected in ("the plan\nrows\nthe plan\nmain\n", "Ignore the database", "+edited"):
        assert expected in done.err
    assert done.report["commit_shas"][str(project)] is None
    assert {one["path"] for one in done.report["leftovers"] if one["saved"]} == {"docs/plan.md", "local.db"}
    assert "the plan\nx\nx\n" in user.resume(done.id, read).err
    assert user.error("create", project, "--tool=shell", "--copy=home/notes/plan.md:a.txt")["code"] == "invalid_copy"


def test_sources_come_from_patchlab_json(user):
    user.repository("repos/one"), user.repository("two")
    sources = {"sources": [{"path": "repos/one", "mount": "first"}, "two"]}
    (user.folder / ".patchlab.json").write_text(json.dumps(sources))
    lab = user.json("create", "--tool=shell", "--network=none", "-p", "touch first/x two/y")["id"]
    assert user.run("diff").out == user.run("diff", lab).out == "+ first/x\n+ two/y\n"


def test_removing_a_submodule_is_named_and_empties_nothing(user, project):
    project.git("-c", "protocol.file.allow=always", "submodule", "add", user.repository("library"), "lib")
    project.commit()
    done = user.session(project, "rm -r lib")
    assert "lib (the removal of a submodule" in done.err
    assert set(done.report["commit_shas"].values()) == {None}
