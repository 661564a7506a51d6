"""A whole session, from `create` to `apply`."""

import json
import socket
import threading
from pathlib import Path

import pytest

pytestmark = pytest.mark.session


def test_an_edit_returns_as_a_branch_and_a_patch(user, project):
    done = user.session(project, "echo four >> a.txt; rm b.txt; echo new > c.txt; echo from the tool")
    root, branch = str(project), f"patchlab/{done.id}"
    assert done.report["commit_shas"] == {root: project.git("rev-parse", branch)}
    assert (done.report["session"], done.report["exit_code"]) == (1, 0)
    assert project.git("diff", "--name-status", "main", branch) == "M\ta.txt\nD\tb.txt\nA\tc.txt"
    assert "from the tool" in done.err
    assert f"patchlab apply {done.id}" in done.err
    assert user.run("diff", done.id).out == "~ a.txt\n- b.txt\n+ c.txt\n"
    assert user.run("patch", cwd=project).stdout_bytes == Path(done.report["patches"][root]).read_bytes()
    assert [user.lab(done.id)[key] for key in ("status", "work")] == ["stopped", "unapplied"]

    user.run("apply", done.id[:5])
    assert project.read("a.txt") == "one\ntwo\nthree\nfour\n"
    assert project.git("status", "--porcelain") == ""
    assert user.lab(done.id)["work"] == "applied"

    user.run("destroy", done.id)
    assert (user.json("list"), user.containers(), project.lab_refs()) == ([], [], [])


def test_the_host_is_byte_identical_after_a_session(user, project):
    project.write({"a.txt": "stashed\n"})
    project.git("stash")
    project.write({"staged.txt": "staged\n"})
    project.git("add", "staged.txt")
    project.write({"a.txt": "unstaged\n", "untracked.txt": "new\n"})
    before = project.fingerprint()
    lab = user.session(project, "echo tool | tee a.txt staged.txt untracked.txt; rm b.txt").id
    for command in ("diff", "patch", "inspect", "extract"):
        user.run(command, lab)
    user.run("apply", lab, "--dry-run")
    user.resume(lab, "echo more > more.txt")
    user.run("destroy", lab, "--force")
    assert project.fingerprint() == before
    assert project.git("fsck", "--no-dangling") == ""


def test_two_repositories_go_in_and_two_branches_come_out(user):
    web, api = user.repository("web", {"src/app.js": "a\n", "README": "r\n"}), user.repository("api")
    flags = ["--mount", "front", "--source", api, "--mount", "back"]
    done = user.session(web / "src", "ls -m; echo b >> front/app.js; echo c > back/c.txt", *flags)
    assert "back, front" in done.err
    assert web.git("show", f"patchlab/{done.id}:src/app.js") == "a\nb"
    assert api.git("show", f"patchlab/{done.id}:c.txt") == "c"
    assert user.run("diff", done.id).out == "+ back/c.txt\n~ front/app.js\n"

    both = user.run("patch", done.id)
    assert f"# === Patch for {web} ===" in both.out
    assert "so `git apply` refuses it" in both.err
    assert "--repository" in user.error("apply", done.id, code=2)["hint"]
    user.run("apply", done.id, "--repository", api)
    assert (api.read("c.txt"), web.read("src/app.js")) == ("c\n", "a\n")
    outcomes = user.json("apply", done.id, "--all")["repositories"]
    assert {root: one["outcome"] for root, one in outcomes.items()} == {str(web): "committed", str(api): "nothing"}
    assert web.read("src/app.js") == "a\nb\n"


def test_the_tools_exit_code_is_passed_on_after_its_work_is_saved(user, project):
    done = user.session(project, "echo x > x.txt; exit 7", code=7)
    assert done.report["exit_code"] == 7
    assert project.git("show", f"patchlab/{done.id}:x.txt") == "x"


def test_stdout_carries_only_the_tools_output(user, project):
    done = user.run("create", project, "--tool=shell", "--network=none", "-p", "-", stdin=b"echo out; echo err >&2")
    assert done.out == "out\n"
    assert "err\n" in done.err


def test_a_tool_without_a_terminal_reads_the_pipe(user, project):
    user.run("create", project, "--tool=shell", "--network=none", stdin=b"echo piped > p.txt\n")
    assert user.run("diff", cwd=project).out == "+ p.txt\n"


def test_prompts_and_arguments_stay_text(user, project):
    user.add_tool("echo", """prompt_command: [printf, '[%s]', 'ask={prompt}']\n""")
    prompt = "$(touch x) `id` '\"\\ {prompt}\n--verbose"
    done = user.session(project, prompt, "--", "--flag", "$HOME; x", tool="echo")
    assert f"[ask={prompt}][--flag][$HOME; x]" in done.err


def test_an_idle_sandbox_takes_commands_and_each_extract_commits_once(user, project):
    lab = user.idle(project, "--name", "try")
    assert [user.lab(lab)[key] for key in ("status", "work")] == ["running", "none"]
    assert user.shell("try", "cat > in.txt; pwd", stdin=b"fed\n") == "/home/patchlab/workspace\n"
    user.shell(lab, "exit 3", code=3)
    assert user.lab(lab)["work"] == "unextracted"
    assert user.run("diff", lab).out == "+ in.txt\n"
    assert project.subjects(f"patchlab/{lab}") == ["First"]

    first = user.json("extract", lab)
    assert user.json("extract", lab) == first
    user.shell(lab, "echo again >> in.txt")
    assert user.json("extract", lab)["session"] == 2
    assert len(project.subjects(f"patchlab/{lab}")) == 3
    for _ in range(2):
        user.run("apply", lab)
    assert (len(project.subjects()), project.read("in.txt")) == (3, "fed\nagain\n")


def test_exec_works_after_the_tool_has_exited_and_does_not_run_it_again(user, project):
    lab = user.session(project, "echo ran >> count.txt; echo kept > ~/outside; exit 4", code=4).id
    assert user.shell(lab, "cat count.txt ~/outside; echo later > later.txt") == "ran\nkept\n"
    assert project.git("show", f"patchlab/{lab}:later.txt") == "later"
    assert user.lab(lab)["status"] == "stopped"
    assert user.json("inspect", lab)["sessions"][0]["exit_code"] == 4


def test_a_second_create_builds_nothing(user, project):
    user.add_tool("fresh", f"dockerfile:\n  install: ['echo {user.folder} > /built']\n")
    first, second = (user.session(project, "cat /built", tool="fresh") for _ in range(2))
    assert "Building image" in first.err
    assert "Building" not in second.err
    assert "Using cached image" in second.err
    assert {"fresh": "installed"} in [image["tools"] for image in user.json("images")]


def test_the_sandbox_has_no_privileges_to_gain_and_none_of_the_hosts_variables(user, project):
    script = "id -un; grep -E 'CapEff|NoNewPrivs' /proc/self/status; ls -m /sys/class/net; env"
    done = user.session(project, script, "-e", "GIVEN=a b", "-e", "PASSED", environment={"PASSED": "p", "KEY": "k"})
    for expected in ("patchlab\n", "CapEff:\t0000000000000000", "NoNewPrivs:\t1", "\nlo\n", "GIVEN=a b", "PASSED=p"):
        assert expected in done.err
    assert "KEY=" not in done.err
    assert "a b" not in (user.state / "labs" / done.id / "lab.json").read_text()


def test_an_open_network_reaches_a_server_on_the_host(user, project):
    lab = user.idle(project, "--network=open")
    address = user.shell(lab, "getent hosts host.containers.internal").split()[0]
    with socket.create_server(("", 0)) as server:
        threading.Thread(target=lambda: server.accept()[0].sendall(b"hello\n"), daemon=True).start()
        assert user.shell(lab, f"head -1 < /dev/tcp/{address}/{server.getsockname()[1]}") == "hello\n"


def can_limit(user):
    """An ordinary user's Podman can only where cgroup controllers are delegated."""
    host = json.loads(user.podman("info", "--format=json"))["host"]
    delegated = host["cgroupVersion"] == "v2" and {"memory", "cpu", "pids"} <= set(host["cgroupControllers"] or ())
    return delegated or not host["security"]["rootless"]


def test_a_memory_hog_is_killed_and_its_work_is_kept(user, project):
    before = project.fingerprint()
    hog = "echo early > early.txt; exec tail < <(head -c 1G /dev/zero)"
    done = user.session(project, hog, "--memory=64m", code=137, cwd=project)
    assert project.fingerprint() == before
    assert done.report["ending"] == "out_of_memory"
    assert "ran out of memory" in done.err
    assert project.git("show", f"patchlab/{done.id}:early.txt") == "early"


def test_limits_reach_the_container_and_are_inherited(user, project):
    def limits():
        found = json.loads(user.podman("inspect", *user.containers()))[0]["HostConfig"]
        return found["Memory"], found["CpuQuota"], found["PidsLimit"]

    user.configure("resource_limits: {memory: 2G, pids: 500}\n")
    project.write({".patchlab/configuration.yaml": "resource_limits: {memory: 8g, pids: 300, cpus: 0.5}\n"})
    lab = (done := user.session(project, "true")).id
    if not can_limit(user):
        assert "cannot enforce these limits" in done.err
        assert "cannot enforce" not in user.resume(lab, "true").err
        return
    assert "cannot enforce" not in done.err
    assert limits() == (2 * 2**30, 50_000, 300)
    user.resume(lab, "true", "--memory=0", "--pids-limit=900")
    user.resume(lab, "true")
    assert limits() == (0, 50_000, 900)


def test_a_timeout_ends_the_tool_and_keeps_its_work(user, project):
    done = user.session(project, "echo w > w.txt; trap '' TERM HUP; sleep 1000", "--timeout=1s", code=124)
    assert done.report["ending"] == "timeout"
    assert user.run("diff", done.id).out == "+ w.txt\n"


def test_a_detached_tool_is_logged_and_stopped(user, project):
    lab = user.session(
        project, "trap 'echo bye > bye.txt; exit 0' TERM; echo working; sleep 1000 & wait", "--detach"
    ).id
    assert user.lab(lab)["status"] == "running"
    assert user.run("logs", lab).out == "working\n"
    assert user.error("resume", lab)["code"] == "lab_busy"
    assert user.json("stop", lab)["ending"] == "stopped"
    assert project.git("show", f"patchlab/{lab}:bye.txt") == "bye"
    user.resume(lab, "echo second")
    assert (user.run("logs", lab).out, user.run("logs", lab, "--session=1").out[:8]) == ("second\n", "working\n")


@pytest.mark.parametrize("elsewhere", [[], ["/srv/new/notes.md"]])
def test_what_is_put_into_a_sandbox_is_its_users_and_leaves_the_images_folders_alone(user, project, elsewhere):
    user.write("notes.md", "Mine.\n")
    places = ["~/.new/deep/notes.md", "~/.closed/notes.md", "~/.link/notes.md", *elsewhere]
    personal = [{"host": "~/notes.md", "container": place} for place in places]
    install = "cd /home/patchlab && mkdir -m 700 .closed .real && ln -s .real .link"
    user.add_tool("own", f"dockerfile: {{install: ['{install}']}}\npersonal_files: {json.dumps(personal)}\n")
    script = "cd; echo others: $(find . /patchlab /srv/* ! -user patchlab 2>/dev/null); stat -c %a .closed; cat .real/*"
    assert "others:\n700\nMine.\n" in user.session(project, script, tool="own").err
