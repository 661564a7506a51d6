"""The real tools report their activity and take messages, against a scripted model, in sandboxes with no route out."""

import re

import pytest

from tests.support.user import wait_until
from tests.tools.test_bundled import TRIALS, bundled, tool, watch  # noqa: F401

REPORTING = [name for name in TRIALS if "activity" in bundled(name)]
SCRIPT = "touch /tmp/held; until rm /tmp/go 2>/dev/null; do sleep 0.1; done; echo turn >>turns.txt\n"
# Codex otherwise asks only in its plan mode.
FLAGS = {"codex": ["--enable=default_mode_request_user_input"]}
INTERRUPTIONS = {"opencode": "\x1b\x1b", "copilot": "\x1b\x1b"}
# Codex would stop at a dialog for it.
HOOKS = '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}'

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tools")]


@pytest.mark.parametrize("tool", REPORTING, indirect=True)
def test_a_tool_works_waits_idles_and_takes_messages(user, project, tool):  # noqa: F811
    user.write("script.sh", SCRIPT)
    user.configure(
        (user.home / ".config/patchlab/configuration.yaml").read_text()
        + f"checkpoints: {{interval: 1h}}\nnotify_command: [sh, -c, 'cat >>{user.home}/events']\n"
    )
    project.commit({".codex/hooks.json": HOOKS})
    flags = [flag for flag in tool.flags if flag != "--timeout=2m"]
    flags += FLAGS.get(tool.name, [])
    lab = user.json("create", project, "--detach", "--context", user.home / "script.sh", *flags)["id"]

    def inside(script):
        return user.podman("exec", *user.containers(), "sh", "-c", script, check=False)

    def begin_turn(text):
        assert "Warning" not in user.run("send", lab, text).err
        wait_until(lambda: inside("rm /tmp/held && echo held") == "held")
        assert user.lab(lab)["activity"] == "working"

    def stops():
        return user.json("wait", lab, "--timeout=60")[0]["activity"]

    def interrupt(keys):
        terminal = user.at_terminal("attach", lab, size=(40, 120))
        terminal.expect(r"question-\d|colour")
        for key in keys:
            watch(terminal, 0.7)
            terminal.send(key)
        wait_until(lambda: watch(terminal, 0.3) or user.lab(lab)["activity"] == "idle")
        terminal.close()

    assert stops() == "idle"
    begin_turn("question-1 run-script\nA second line, with 'quotes' and $signs.")
    inside("touch /tmp/go")
    assert stops() == "idle"
    assert r"run-script\nA second line, with 'quotes' and $signs." in inside("cat /tmp/model-requests")
    assert [one["subject"] for one in user.json("history", lab)[1:]] == ["Changed turns.txt"]

    if asks := tool.name != "pi":  # Its model has no way to ask.
        user.run("send", lab, "question-2 ask-2")
        assert stops() == "waiting"
        wait_until(lambda: "waiting" in (user.home / "events").read_text())
        assert re.findall(r'"event":"(\w+)"', (user.home / "events").read_text()) == ["finished", "waiting"]
        if "files" in tool.manifest["activity"]:
            assert {"working", "waiting", "idle"} <= {*inside("cat /patchlab-result/activity").split()}

    # The message takes the place of an answer. The turn is then interrupted by hand, which not every hook reports.
    begin_turn("question-3")
    interrupt(INTERRUPTIONS.get(tool.name, "\x1b"))

    if asks:
        user.run("send", lab, "question-4 ask-4")
        assert stops() == "waiting"
        interrupt("\x1b")

    begin_turn("question-5")
    inside("kill -KILL -1; sleep 1")  # `kill` returns before a large process has died.
    assert user.lab(lab)["activity"] is None
    assert stops() is None
    assert user.json("send", lab, "question-6")["resumed"]
    wait_until(lambda: inside("rm /tmp/held && touch /tmp/go && echo held") == "held")
    if repeats := tool.name == "vibe":  # It runs the script again for the turn that was cut off.
        wait_until(lambda: inside("touch /tmp/go") or user.lab(lab)["activity"] is None)
    assert stops() is None
    turns = project.git("show", f"patchlab/{lab}:turns.txt").split()
    assert len(turns) > 2 if repeats else turns == ["turn", "turn"]
