"""What returns is exact, and what cannot return is named."""

import os
import shutil
import sys

import pytest

from tests.support.user import MEASURED, Repository

pytestmark = pytest.mark.session

FILES = {"a.txt": "one\ntwo\n", "crlf.txt": b"one\r\ntwo\r\n", "run.sh": "true\n", "folder/inner.txt": "inner\n"}
EDITS = {
    "bytes": r"sed -i s/two/2/ crlf.txt; printf 'caf\351\n' > latin.txt; printf one > a.txt",
    "additions": r"echo x >> a.txt; printf '\0\1\2' > b.bin; touch empty; mkdir build; echo '<svg/>' > build/x.svg",
    "shapes": "chmod +x run.sh; rm a.txt; mkdir a.txt; mv folder/inner.txt a.txt/; rmdir folder; ln -s run.sh folder",
    "names": r"""mv a.txt 'a b'; touch "i's" '"q"' é $'new\nline' $'\xff' 'back\slash' ' ' -- -n '100%s' ':(x)' '*'""",
    "own commits": "echo 1 >> a.txt; git commit -qam One; git switch -qc b; echo 2 >> run.sh; git stash -q; touch c",
    "no .git": "rm -rf .git; echo x >> a.txt",
    "nested repositories": (
        "git init -q bare; touch bare/f; git init -q 'full é'; cd 'full é'; touch g; git add g; "
        "git -c user.name=T -c user.email=t@example.test commit -qm G; git init -q deep; touch deep/h; cd ..; "
        "git init -q folder; touch folder/new; rm a.txt; git init -q a.txt; touch a.txt/i; git init -q hollow"
    ),
    "same size and time": "cp -p a.txt /tmp/was; printf 'ONE\\ntwo\\n' > a.txt; touch -r /tmp/was a.txt",
    "unreadable": "echo x > closed; chmod 000 closed; echo y > folder/new; chmod 000 folder",
    "own attributes": "echo '*.txt filter=none diff=none' > .gitattributes; echo x >> crlf.txt",
    "everything deleted": "rm -rf ~/workspace",
    "patchlab's files deleted": "echo x >> a.txt; rm -rf /patchlab/*",
}


@pytest.mark.parametrize("edit", EDITS)
def test_apply_and_plain_git_apply_are_exact(user, edit):
    project = user.repository(files=FILES)
    twin = Repository(user, shutil.copytree(project, user.folder / "twin"))
    lab = user.session(project, f"set -e; {EDITS[edit]}").id
    twin.git("apply", stdin=user.run("patch", lab).stdout_bytes)
    user.run("apply", lab)
    assert project.files() == twin.files() == user.sandbox_files(lab)
    assert project.git("status", "--short") == ""


@pytest.mark.parametrize("setting", ["* text=auto eol=crlf", "*.txt working-tree-encoding=UTF-16LE", "* ident"])
def test_converted_files_cross_as_working_bytes_and_return_converted(user, setting):
    encoding = "utf-16-le" if "UTF" in setting else "utf-8"
    project = user.repository(files={".gitattributes": setting + "\n", "a.txt": "$Id$\none\n".encode(encoding)})
    (project / "a.txt").unlink()
    project.git("checkout", ".")
    lab = user.idle(project)
    assert user.sandbox_files(lab) == project.files()
    assert user.shell(lab, "touch a.txt; git status --short") == user.run("diff", lab).out == ""
    user.shell(lab, "sed -i s/e/E/ a.txt")
    user.run("apply", lab)
    assert project.git("show", "HEAD:a.txt") == "$Id$\nonE"
    assert user.sandbox_files(lab) == project.files()


def test_nothing_from_the_tools_git_runs_on_the_host(user, project):
    trap = f"touch {user.folder}/ran"
    script = f"""git config core.fsmonitor '{trap}'; git config filter.x.clean '{trap}'; git config gpg.program '{trap}'
        echo '* filter=x' > .gitattributes; mkdir -p .git/hooks; echo '{trap}' > .git/hooks/post-commit"""
    user.run("apply", user.session(project, script).id)
    assert project.read(".gitattributes") == "* filter=x\n"
    assert not (user.folder / "ran").exists()


def test_ignored_and_outside_files_are_named_and_saved_up_to_the_limit(user):
    project = user.repository(files={".gitignore": "__pycache__/\n*.log\n", "src/a.py": ""})
    user.configure("return_limits: {saved_bytes: 100k}\n")
    script = """cd src; mkdir -p __pycache__ node_modules/x empty; touch __pycache__/a.pyc node_modules/x/i.js
        echo node_modules > .gitignore; echo log > run.log; head -c 200k /dev/zero > big.log; echo n > ../notes.md
        mkfifo pipe"""
    done = user.session(project / "src", script)
    assert user.run("diff", done.id).out == "+ src/.gitignore\n"
    assert {one["path"]: (one["reason"].split(",")[0], one["saved"]) for one in done.report["leftovers"]} == {
        "notes.md": ("outside every mount", True),
        "src/run.log": ("ignored", True),
        "src/big.log": ("ignored", False),
        "src/__pycache__": ("dependencies or a cache", False),
        "src/node_modules": ("dependencies or a cache", False),
        "src/empty": ("an empty folder", False),
        "src/pipe": ("an empty folder", False),
    }
    assert sorted(path.name for path in done.folder.glob("saved/**/*") if path.is_file()) == ["notes.md", "run.log"]
    assert "src/big.log (ignored; not saved)" in done.err


def test_a_file_that_becomes_a_pipe_returns_as_deleted(user, project):
    done = user.session(project, "rm a.txt; mkfifo a.txt; echo x >> b.txt")
    assert user.run("diff", done.id).out == "- a.txt\n~ b.txt\n"
    assert [one["path"] for one in done.report["leftovers"]] == ["a.txt"]


def test_what_git_rejects_is_saved_and_the_rest_returns(user, project):
    script = """echo x >> a.txt; echo short > 'git~1'; mkdir .GIT sub; echo upper > .GIT/config; ln -s a sub/.gitmodules
        printf '[submodule "../x"]\\npath = x\\nurl = -u\\n' > .gitmodules"""
    done = user.session(project, script)
    assert user.run("diff", done.id).out == "~ a.txt\n"
    assert {one["path"] for one in done.report["leftovers"]} == {
        "git~1",
        ".GIT/config",
        ".gitmodules",
        "sub/.gitmodules",
    }
    assert (done.folder / "saved" / "git~1").read_text() == "short\n"
    assert (done.folder / "saved" / ".GIT~" / "config").read_text() == "upper\n"
    project.git("fsck", "--strict")


def test_a_withheld_file_is_not_overwritten(user, project):
    project.write({".env": "real\n", "config/.env": "real too\n"})
    done = user.session(project, "echo fake > .env; echo file > config; echo x >> a.txt")
    assert ".env, config (it collides with a path that was kept out of the sandbox; saved)" in done.err
    user.run("apply", done.id)
    assert (project.read(".env"), project.read("config/.env")) == ("real\n", "real too\n")
    assert project.read("a.txt").endswith("x\n")


def test_code_that_the_host_may_run_is_flagged(user, project):
    script = "mkdir -p .github/workflows .husky .patchlab; touch .github/workflows/ci.yml .envrc .husky/x .patchlab/y z"
    done = user.session(project, script)
    assert "may run this code: .envrc, .github/workflows/ci.yml, .husky/x, .patchlab/y\n" in done.err


def test_terminal_codes_in_names_are_printed_escaped(user, project):
    done = user.session(project, r"touch $'\e[31mred' $'\e]0;x\a.log'; echo '*.log' > .gitignore")
    printed = done.err + user.run("diff", done.id, "--stat").out + user.run("apply", done.id).err
    assert "\x1b" not in printed
    assert printed.count(r"\x1b[31mred") == 3


def test_a_checked_out_branch_is_not_disturbed_and_catches_up_later(user, project):
    lab = user.idle(project)
    project.git("switch", f"patchlab/{lab}")
    before = project.fingerprint(), project.git("rev-parse", "HEAD")
    user.shell(lab, "echo x > x.txt")
    assert "it is checked out" in user.run("stop", lab).err
    assert (project.fingerprint(), project.git("rev-parse", "HEAD")) == before
    project.git("switch", "main")
    user.run("list")
    assert project.git("show", f"patchlab/{lab}:x.txt") == "x"


def test_work_for_a_repository_that_has_gone_is_kept_as_a_patch(user, project):
    lab = user.idle(project)
    user.shell(lab, "echo four >> a.txt")
    project.path.rename(user.folder / "moved")
    report = user.json("stop", lab)
    assert report["commit_shas"] == {str(project): None}
    Repository(user, user.folder / "moved").git("apply", "--check", report["fallback_patches"][str(project)])
    user.run("destroy", lab, code=1)

    (user.folder / "moved").rename(project.path)
    assert user.json("extract", lab)["fallback_patches"] == {}
    assert project.git("show", f"patchlab/{lab}:a.txt").endswith("four")


@pytest.mark.parametrize(
    ("limit", "excess"), [("files: 20", "mkdir x; touch x/{1..30}"), ("bytes: 1m", "truncate -s 300M x")]
)
def test_past_a_return_limit_the_work_stays_reachable(user, project, limit, excess):
    user.configure(f"return_limits: {{{limit}}}\n")
    error = user.error("create", project, "--tool=shell", "--network=none", "-p", f"echo real > real.txt; {excess}")
    assert error["code"] == "return_limit"
    (lab,) = user.json("list")
    assert lab["work"] == "unextracted"
    user.run("destroy", lab["id"], code=1)
    assert user.error("resume", lab["id"])["code"] == "return_limit"
    user.shell(lab["id"], "rm -r x")
    assert user.run("diff", lab["id"]).out == "+ real.txt\n"


def test_a_container_that_can_no_longer_start_gives_up_its_work(user, project):
    lab = user.idle(project)
    user.podman("exec", "--user=0", *user.containers(), "sh", "-c", "echo x > /home/patchlab/workspace/x; rm /bin/sh")
    user.podman("kill", *user.containers())
    assert user.run("diff", lab).out == "+ x\n"
    assert len(user.containers()) == 1


def test_a_file_that_only_root_can_read_returns(user, project):
    lab = user.idle(project)
    user.run("exec", lab, "--root", "--", "sh", "-c", "umask 077; mkdir own; echo x > own/x")
    assert user.run("diff", lab).out == "+ own/x\n"


@pytest.mark.slow
def test_a_large_file_is_streamed_both_ways(user, request):
    """The secret scanner takes memory for a file of any size, so a small file gives the level to compare with."""
    command = [sys.executable, "-c", MEASURED]
    for megabytes in (3, 3, request.config.getoption("megabytes")):  # The first may compile the scanner's rules.
        project = user.repository(f"project-{os.urandom(4).hex()}")
        with (project / "in.bin").open("wb") as file:
            file.writelines(os.urandom(2**20) for _ in range(megabytes))
        lab = user.session(project, "echo x >> in.bin; mv in.bin out.bin", command=command).id
        user.run("apply", lab, command=command)
        assert (project / "out.bin").stat().st_size == megabytes * 2**20 + 2
    peaks = [int(peak) // 1024 for peak in (user.folder / "peak").read_text().split()]
    print("Peak MiB of create and of apply, small and then large:", peaks[2:])
    small_create, _, large_create, large_apply = peaks[2:]
    assert (large_create - small_create < 10, large_apply < 80) == (True, True)


def test_a_path_too_long_to_open_is_named(user, project):
    done = user.session(project, "touch x; for n in {1..25}; do mkdir $(printf %0200d 0); cd 0*; done; touch f")
    assert ("path is too long" in done.err, user.run("diff", done.id).out) == (True, "+ x\n")
