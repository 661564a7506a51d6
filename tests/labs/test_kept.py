"""What the tool made, and no branch holds, is named, survives `resume`, and goes only with consent."""

import tarfile

import pytest

from patchlab.records.lab import SandboxRecord
from patchlab.sandbox.payload import Payload
from tests.support.user import wait_until

pytestmark = pytest.mark.session


def only_copies(done):
    return {one["path"] for one in done.report["leftovers"] if one["only_copy"]}


def test_stashes_survive_until_the_tool_takes_them_back(user, project):
    done = user.session(project, "echo ONE >> a.txt; git stash -q; echo TWO > new.py; git stash push -qu -m 'my note'")
    assert only_copies(done) == {"stash", "stash@{1}"} and "changed nothing" not in done.err
    patch = (done.folder / "saved" / "unmerged-branches.patch").read_text()
    assert ("+ONE" in patch, "+TWO" in patch) == (True, True)
    assert "only copies of stash, stash@{1}" in user.run("destroy", done.id, code=1).err

    project.commit({"b.txt": "the host's\n"})
    assert "stash@{0}: On main: my note" in user.resume(done.id, "git stash list; git fsck").err
    done = user.resume(done.id, "set -e; git stash pop -q; git stash pop -q; grep -q host b.txt")
    assert (done.report["leftovers"], user.run("diff", done.id).out) == ([], "~ a.txt\n+ new.py\n")
    user.run("apply", done.id)
    user.run("destroy", done.id)


@pytest.mark.parametrize("start", ["cold", "cached"])
def test_worktrees_branches_lone_commits_and_home_files_survive(user, project, start):
    if start == "cached":
        user.warm(project)
    script = """set -e
        git worktree add -q ../wt -b wt; echo W > ../wt/f.py; rm ../wt/b.txt
        git worktree add -q --detach trees/inner; (cd trees/inner; echo I > i; git add i; git commit -qm I)
        git checkout -q --detach; echo D > d; git add d; git commit -qm Lone; git checkout -q main
        git switch -qc side; echo S > s; git add s; git commit -qm Side; git tag -a v1 -m One; git switch -qc fix main
        git init -q nested; (cd nested; touch n; git add n; git -c user.name=T -c user.email=t@t.test commit -qm N)
        echo N > ~/notes.md; mkdir -p ~/.config/app ~/tools; echo C > ~/.config/app/rc; echo '# mine' >> ~/.bashrc
        printf x > ~/tools/$'odd\\nname'; chmod 700 ~/tools/*; ln -s ../notes.md ~/tools/link; touch -d 2001-01-01 ~/old
        echo T > .git/todo.md; echo E > .env"""
    done = user.session(project, script)
    named = {"~/wt", "side", "tags/v1", "nested/.git", ".git/todo.md", ".env"}
    named |= {"~/notes.md", "~/.config/app/rc", "~/.bashrc", "~/tools", "~/old"}
    assert {name for name in only_copies(done) if not name.startswith("detached-")} == named
    assert len(only_copies(done)) == len(named) + 2
    assert (done.folder / "saved/home~/notes.md").read_text() == "N\n"
    assert "+W" in (done.folder / "saved/unmerged-branches.patch").read_text()
    assert user.run("diff", done.id).out == "+ nested/n\n"
    user.run("apply", done.id)
    assert "~/notes.md" in user.run("gc", "--older-than=0").err + user.run("destroy", done.id, code=1).err

    user.resume(done.id, "true")
    check = """set -e; cat ~/notes.md ~/tools/link ~/.config/app/rc .env .git/todo.md; tail -n1 ~/.bashrc
        test -x ~/tools/odd*; date -r ~/old +%Y; git -C ../wt status -sb; git -C nested log --format=%s
        git branch --show-current; git merge -q --no-edit side; cat s trees/inner/i
        git log --branches --format=%s | grep Lone"""
    printed = user.run("resume", user.json("fork", done.id)["id"], "-p", check).out.splitlines()
    assert printed == [*"NNCET", "# mine", "2001", "## wt", " D b.txt", "?? f.py", "N", "fix", "S", "I", "Lone"]


def test_caches_and_build_output_raise_no_question(user):
    project = user.repository(files={".gitignore": "*.o\ndist/\napp\nnode_modules\n.coverage\nenv/\n", "a.c": ""})
    script = """mkdir -p dist node_modules/x env ~/.cache/pip ~/.npm ~/.shell
        touch dist/a.js a.o .coverage env/pyvenv.cfg
        touch env/activate node_modules/x/i.js ~/.cache/pip/x ~/.npm/x ~/.shell/state; cp /bin/true app
        echo ls > ~/.bash_history; git config --global user.name T
        git switch -qc fix; echo x >> a.c; git commit -qam X"""
    done = user.session(project, script)
    assert (only_copies(done), "history" in done.err) == (set(), False)
    user.resume(done.id, "test -e dist/a.js && test -e ~/.bash_history")
    user.run("apply", done.id)
    user.run("destroy", done.id)


def test_source_files_are_work_whatever_their_folder_is_called(user):
    rules = "build/\nlib/\ntarget/\nvendor/\ndist/\n"
    project = user.repository(files={".gitignore": rules, "src/a": "", "web/package.json": "{}"})
    project.commit({".patchlab.json": '{"ignore_detected": ["node"]}'})
    work = ["src/build/plan.json", "src/lib/api.js", "src/target/arm.py", "vendor/x/x.php", "build/make.py"]
    others = ["web/dist/app.js", "web/lib/app.js", "target/CACHEDIR.TAG", "target/debug/x", "web/vendor/autoload.php"]
    others += ["py/pyvenv.cfg", "py/bin/activate", "~/e/pyvenv.cfg", "~/e/bin/pip"]
    paths = " ".join([*work, *others, "~/notes/target/plan.md", ".git/plans/p.md"])
    script = f"for path in {paths}; do mkdir -p ${{path%/*}}; echo x > $path; done; echo '*' > py/.gitignore"
    done = user.session(project, script)
    roots = {"src/build", "src/lib", "src/target", "vendor", "build", "~/notes/target/plan.md", ".git/plans"}
    assert only_copies(done) == roots
    assert {"path": "py", "reason": "dependencies or a cache", "saved": False, "only_copy": None} in done.report[
        "leftovers"
    ]
    user.resume(done.id, f"cat {' '.join(work)} && ! test -e py && ! test -e ~/e")


def test_work_in_the_corners_of_git_survives(user, project):
    script = """set -e
        git worktree add -q ../wt -b wt; (cd ../wt; echo E >> a.txt; echo U > u; chmod 000 u; git init -q hollow
            git clone -q ~/workspace inner; echo I > inner/i)
        echo R > r; git add r; git commit -qm Backup; git update-ref refs/backup/r HEAD; git reset -q --hard HEAD~
        git checkout -q --detach; for n in 1 2; do echo $n > n$n; git add -A; git commit -qm N$n; done
        GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -q -i main
        echo STAGED > s; git add s; rm s"""
    done = user.session(project, script)
    assert {name.partition("-")[0] for name in only_copies(done)} == {"~/wt", "backup/r", "detached", "stash"}
    check = """set -e; git stash pop -q; cat s ../wt/u ../wt/inner/i; tail -n1 ../wt/a.txt; git show refs/backup/r:r
        git -C ../wt/inner status -s; git log --branches --format=%s | grep N2"""
    assert user.run("resume", done.id, "-p", check).out.splitlines() == ["STAGED", *"UIER", "?? i", "N2"]


def test_a_stash_or_branch_that_the_workspace_has_taken_in_raises_no_question(user, project):
    script = """set -e; git switch -qc side; echo S > s; git add s; git commit -qm S; git switch -q main
        git merge -q --squash side; git commit -qm Squashed
        echo x >> a.txt; echo u > u; git stash -qu; git stash apply -q; git add -A; echo y > later"""
    done = user.session(project, script)
    assert {one["path"]: one["only_copy"] for one in done.report["leftovers"]} == {"side": None, "stash": None}
    user.run("apply", done.id)
    user.run("destroy", done.id)


def test_ignored_files_come_back_if_the_tools_git_tracks_them_or_they_were_moved(user):
    project = user.repository(files={"tests/in.log": "in\n", "data/in2.log": "in2\n"})
    project.commit({".gitignore": "*.log\n"})
    project.write({"copied.log": "mine\n"})
    script = """git mv tests checks; mv data input; echo f > 'forced é.log'; echo n > notes.log
        git add -f forced*.log copied.log; git commit -qm Move"""
    done = user.session(project, script, f"--copy={project / 'copied.log'}")
    assert [one["path"] for one in done.report["leftovers"]] == ["notes.log"] == [*only_copies(done)]
    user.run("apply", done.id)
    tracked = project.git("ls-files", "-z").split("\0")[:-1]
    assert tracked == [".gitignore", "checks/in.log", "forced é.log", "input/in2.log"]
    assert "only copies of notes.log" in user.run("destroy", done.id, code=1).err


def test_work_that_is_too_large_to_save_survives_too(user, project):
    user.configure("return_limits: {saved_bytes: 10k, bytes: 1m}\n")
    done = user.session(project, "head -c 50k /dev/urandom | tee ~/data > big; git stash -qu")
    assert [(one["saved"], one["only_copy"]) for one in done.report["leftovers"]] == [(False, "sandbox")] * 2
    user.resume(done.id, "git stash pop -q && cmp big ~/data && truncate -s 2M ~/data")
    assert "~/data" in user.error("resume", done.id, "-p", "true")["message"]
    user.shell(done.id, "rm ~/data")
    user.resume(done.id, "test -e big")


def test_what_the_host_has_made_meanwhile_wins_and_the_tools_version_stays_saved(user):
    project = user.repository(files={".gitignore": "*.log\n"})
    project.write({"same.log": "old\n", "newer.log": "old\n", "dropped.log": "old\n"})
    copies = [f"--copy={project / name}.log" for name in ("same", "newer", "dropped")]
    done = user.session(project, "for n in same newer dropped added; do echo tool >> $n.log; done", *copies)
    project.write({"newer.log": "host\n", "added.log": "host\n"})
    project.git("add", "--force", "added.log")
    second = user.run("resume", done.id, *copies[:2], "-p", "cat *.log; rm same.log")
    assert second.out == "host\nhost\nold\ntool\n"
    assert "only copies of added.log, dropped.log, newer.log." in user.run("destroy", done.id, code=1).err
    assert (done.folder / "saved/added.log").read_text() == "tool\n"


def test_a_stash_does_not_bring_back_a_file_that_is_now_withheld(user, project):
    project.write({".env": "TOKEN=made-up\n"})
    done = user.session(project, "echo x >> a.txt; git stash -q", "--include-secrets")
    search = "! git cat-file --batch-all-objects --batch | grep -a made-up"
    assert "they stay in" in user.resume(done.id, search, "--withhold-secrets").err
    assert "only copies of stash" in user.run("destroy", done.id, code=1).err


MEMORY = "extractable_artifacts: [{name: memory, container_path: ~/.memory, type: directory, archive_subpath: m}]\n"


@pytest.mark.parametrize(("ending", "removal", "code"), [("exit 3", [], 3), ("sleep 1000", ["--force"], 143)])
def test_the_result_outlives_its_container(user, project, ending, removal, code):
    user.add_tool("minded", MEMORY)
    script = f"mkdir ~/.memory; echo said > ~/.memory/m; echo N > ~/notes; echo x > x; echo DONE; exec sh -c '{ending}'"
    lab = user.session(project, f"until [ -e /tmp/go ]; do sleep 0.1; done; {script}", "--detach", tool="minded").id
    (container,) = user.containers()
    user.podman("exec", container, "touch", "/tmp/go", check=False)
    wait_until(lambda: "DONE" in user.podman("logs", container)) if removal else user.podman("wait", container)
    user.podman("rm", "--volumes", *removal, container)
    assert user.run("diff", lab).out == "+ x\n"
    assert user.json("inspect", lab)["sessions"][0]["exit_code"] == code
    assert user.run("resume", lab, "-p", "cat ~/.memory/m ~/notes").out == "said\nN\n"
    user.run("destroy", lab, "--force")
    assert lab not in user.podman("volume", "ls")


def test_a_sandbox_that_cannot_describe_itself_still_gives_up_its_home_and_stashes(user, project):
    done = user.session(project, "echo N > ~/notes; echo x >> a.txt; git stash -q; rm -rf /patchlab/*")
    assert only_copies(done) == {"~/notes", "stash"}


def test_of_a_tools_own_state_only_the_users_work_is_saved_and_no_credential(user, project):
    user.write("token", "made-up\n")
    user.write("rules.md", "mine\n")
    user.add_tool(
        "keyed",
        "authentication: {method: file_copy, copies: [{host: ~/token, container: ~/token}]}\n"
        "personal_files: [{host: ~/rules.md, container: ~/.keyed/rules.md}]\nwork_paths: [~/.keyed/plan.md]\n",
    )
    done = user.session(project, "echo renewed | tee -a ~/token ~/.keyed/{rules.md,plan.md,state}", tool="keyed")
    assert only_copies(done) == {"~/.keyed"}
    assert sorted(path.name for path in done.folder.glob("saved/home~/.keyed/*")) == ["plan.md", "rules.md"]
    stored = [path for path in done.folder.rglob("*") if path.is_file() and b"made-up" in path.read_bytes()]
    assert stored == []


@pytest.mark.pure
def test_what_patchlab_writes_into_a_sandbox_is_older_than_the_sandboxs_first_second(tmp_path):
    """A sandbox that is read from outside has only the times to tell the tool's files by."""
    trees = dict.fromkeys(("baseline", "fetched", "recorded", "rules"), "")
    sandbox = SandboxRecord(
        container="", image="", home="/h", state="attached", launched=True, terminal=False, created=1000.9, **trees
    )
    with tarfile.open(tmp_path / "payload.tar", "w") as archive:
        Payload(archive, None, tmp_path, sandbox, None).write("/h/context/README.md", "Written much later.")
        assert [member.mtime for member in archive.getmembers()] == [999]
