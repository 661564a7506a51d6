"""Interactive sessions, in a pseudo-terminal."""

import signal
import termios
import time

import pexpect
import pytest

from tests.support.user import wait_until

pytestmark = pytest.mark.session

PROMPT = "workspace$"


def open_shell(user, project, *flags):
    terminal = user.at_terminal("create", project, "--tool=shell", "--network=none", *flags)
    terminal.expect_exact(PROMPT)
    return terminal


def enter(terminal, line, expected=PROMPT):
    terminal.sendline(line)
    terminal.expect_exact(expected)


def test_the_tool_gets_the_size_and_the_keys_and_the_terminal_is_sane_afterwards(user, project):
    terminal = open_shell(user, project)
    enter(terminal, "stty size", "50 200")
    terminal.setwinsize(30, 100)
    enter(terminal, "until [ $(stty size | tr -d ' ') = 30100 ]; do sleep 0.1; done; echo re''sized", "resized")
    enter(terminal, "sh -c 'echo sl''eeping; exec sleep 1000'", "sleeping")
    terminal.sendcontrol("c")
    enter(terminal, "echo x >> count.txt; echo do''ne", "done")
    terminal.sendcontrol("p")  # Bash recalls the line before.
    enter(terminal, "", "done")
    enter(terminal, "exit 5", "+ count.txt")
    flags = termios.tcgetattr(terminal.child_fd)[3]
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == 5
    assert flags & termios.ECHO
    assert flags & termios.ICANON
    assert "+x\n+x\n" in user.run("patch", cwd=project).out


def test_detaching_leaves_the_tool_running_to_be_attached_again(user, project):
    terminal = open_shell(user, project, "--name=work")
    enter(terminal, "kept=memory; echo s''et", "set")
    for _ in range(2):
        time.sleep(0.5)  # Podman looks for the keys only in reads of one byte.
        terminal.sendcontrol("]")
    terminal.expect_exact("patchlab attach work")
    assert terminal.wait() == 0

    terminal = user.at_terminal("attach", "work")
    terminal.expect_exact("Attached")
    enter(terminal, "echo $kept > kept.txt; exit 2", "+ kept.txt")
    assert terminal.wait() == 2
    assert "+memory" in user.run("patch", "work").out


@pytest.mark.parametrize("event", ["terminal closes", "patchlab is killed"])
def test_the_work_outlives_the_command(user, project, event):
    terminal = open_shell(user, project)
    enter(terminal, "echo edit > edit.txt; echo wri''tten", "written")
    if event == "patchlab is killed":
        terminal.kill(signal.SIGKILL)
    terminal.close(force=False)
    listed = user.run("list")
    lab = listed.out.split()[0]
    assert f"Recovered lab {lab}" in listed.err
    assert "running" in listed.out
    assert project.git("show", f"patchlab/{lab}:edit.txt") == "edit"
    assert "Recovered" not in user.run("list").err
    user.run("stop", lab)


def test_ctrl_c_ends_a_one_shot_tool_and_keeps_its_work(user, project):
    terminal = user.at_terminal(
        "create", project, "--tool=shell", "--network=none", "-p", "touch x; echo go''ing; sleep 1000"
    )
    terminal.expect_exact("going")
    terminal.sendintr()
    terminal.expect_exact("+ x")
    assert terminal.wait() == 130
    assert user.json("list")[0]["status"] == "stopped"


def test_a_shell_opens_in_a_stopped_lab(user, project):
    lab = user.session(project, "echo first > first.txt").id
    terminal = user.at_terminal("shell", lab)
    terminal.expect_exact(PROMPT)
    enter(terminal, "cp first.txt second.txt; exit", "+ second.txt")
    assert terminal.wait() == 0


def test_a_tool_that_finishes_in_the_background_is_recorded_by_the_next_command(user, project):
    lab = user.session(project, "until [ -e /tmp/go ]; do sleep 0.1; done; touch x; exit 3", "--detach").id
    user.podman("exec", *user.containers(), "touch", "/tmp/go", check=False)
    wait_until(lambda: not user.podman("ps", "--quiet", f"--filter=name={lab}"))
    assert "its tool exited (exit code 3)" in user.run("list").err
    assert project.git("ls-tree", "--name-only", f"patchlab/{lab}", "x") == "x"


def test_a_patch_on_a_terminal_is_coloured_and_carries_no_codes_of_the_tools(user, project):
    lab = user.session(project, r"printf '\e]0;title\a\n' > x").id
    user.environment["PAGER"] = "cat"
    coloured = user.at_terminal("patch", lab).read()
    user.environment["NO_COLOR"] = "1"
    plain = user.at_terminal("patch", lab).read()
    assert "\x1b[32m+\\x1b]0;title\\x07" in coloured
    assert "\x1b" not in plain
