"""Knowing which lab needs the user: activity, `wait`, `send` and notifications."""

import json
import os
import signal
from types import SimpleNamespace

import pytest

from patchlab import JobCancelled, Patchlab, PatchlabError
from patchlab.labs.activity import read_signals
from patchlab.labs.lab import Lab
from patchlab.labs.notifications import Notifier
from patchlab.labs.sending import checked_message
from patchlab.labs.signals import LONG_AGO, Tracker
from patchlab.labs.waiting import Wait
from patchlab.records.lab import LabRecord, Options, Signals
from patchlab.sandbox.terminal import modes_after, titles_in
from tests.support import agent
from tests.support.user import here, wait_until

TITLES = {"working": "^Busy", "idle": "^Ready"}
HOLD = "until rm /tmp/go 2>/dev/null; do sleep 0.1; done"


def listen(user):
    """Returns a function that gives the events so far. The desktop's go to the file `desktop`."""
    user.configure(f"checkpoints: {{interval: 1h}}\nnotify_command: [sh, -c, 'cat >>{user.home}/events']\n")
    user.write("events", "")
    user.write("bin/notify-send", f'#!/bin/sh\necho "$4" >>{user.home}/desktop\n')
    (user.home / "bin/notify-send").chmod(0o755)
    user.environment["PATH"] = f"{user.home}/bin:{user.environment['PATH']}"
    return lambda: [*map(json.loads, (user.home / "events").read_text().splitlines())]


def inside(user, lab, script):
    """Without Patchlab, which would fetch the files."""
    return user.podman("exec", user.record(lab)["sandbox"]["container"], "sh", "-c", script, check=False)


def stopped(user, *arguments):
    return [(one["name"], one["activity"]) for one in user.json("wait", "--timeout=60", *arguments)]


@pytest.mark.session
def test_a_tool_goes_through_its_turns_and_the_user_is_told(user, project):
    events = listen(user)
    agent.add(user, titles=TITLES)
    lab = agent.start(user, project, "--name=one")
    task = f"echo 'é $(x)' > new.txt\n\t{HOLD}"
    assert user.json("send", "one", "-", stdin=f"{task}\n".encode()) == {"id": lab, "session": 1, "resumed": False}
    assert [user.lab(lab)[key] for key in ("activity", "task", "base_branch")] == ["working", task, "main"]
    assert user.error("wait", lab, "--timeout=0", code=124)["code"] == "wait_timeout"

    inside(user, lab, "touch /tmp/go")
    (done,) = user.json("wait", lab, "--timeout=60")
    assert (done["activity"], done["work"]) == ("idle", "unextracted")
    assert done["change"] == {"files": 1, "added": 1, "removed": 0}
    assert [one["subject"] for one in user.json("history", lab)[1:]] == ["Changed new.txt"]

    user.run("send", lab, "ask")
    assert stopped(user, lab) == [("one", "waiting")]
    wait_until(lambda: len(events()) == 2)
    assert [(one["event"], one["id"]) for one in events()] == [("finished", lab), ("waiting", lab)]
    wait_until(lambda: "Lab one is waiting for your answer." in (user.home / "desktop").read_text())

    # A new watcher takes over from one that was killed, and the question is dismissed.
    (watcher,) = user.watchers()
    os.kill(watcher, signal.SIGKILL)
    wait_until(lambda: not user.watchers())
    assert stopped(user, lab) == [("one", "waiting")]
    assert [one["event"] for one in events()] == ["finished", "waiting"]
    # Its title shows an interruption, of which its hooks say nothing.
    user.run("send", lab, rf"printf '\e]0;Busy\a'; {HOLD}; printf '\e]0;Ready\a'; {HOLD}; printf '\e]0;Busy\a'; {HOLD}")
    inside(user, lab, "touch /tmp/go")
    assert stopped(user, lab) == [("one", "idle")]
    assert user.shell(lab, "cat new.txt answer.txt; touch /tmp/go") == "é $(x)\n$'\\E'"

    wait_until(lambda: user.lab(lab)["activity"] == "working")
    user.podman("kill", *user.containers())
    assert [user.lab(lab)[key] for key in ("status", "activity")] == ["stopped", None]
    wait_until(lambda: not user.watchers())
    assert (events()[-1]["event"], events()[-1]["exit_code"]) == ("finished", 137)


def test_a_message_waits_for_the_terminal_of_a_tool_that_says_too_early_that_it_is_ready(user, project):
    # It discards what is typed while it starts.
    agent.add(user, script="/patchlab/activity ready </dev/null; timeout --foreground 4 cat >/dev/null" + agent.SCRIPT)
    lab = agent.start(user, project)
    user.run("send", lab, "touch one\ntouch two")
    assert stopped(user, lab) == [(None, "idle")]
    assert [one["path"] for one in user.json("diff", lab)] == ["one", "two"]


def test_one_shot_tools_are_waited_for_resumed_and_destroyed_together(user, project):
    events, other = listen(user), user.repository("other")
    slow = user.session(other, HOLD, "--detach", "--name=slow").id
    quick = user.session(project, "echo one > x", "--name=quick").id
    assert stopped(user, slow, quick) == [("quick", None)]
    assert user.error("send", slow, "more")["code"] == "lab_busy"
    assert user.error("send", "quick", code=2)["code"] == "usage"
    job = Patchlab().wait([slow, quick], all=True)
    job.cancel()
    with pytest.raises(JobCancelled):
        job.result()

    rows = [line.split() for line in user.at_terminal("list", cwd=project).read().splitlines()]
    assert rows == [
        ["ID", "NAME", "STATUS", "WORK", "CHANGE", "TOOL", "BASE", "REPOSITORY", "TASK"],
        f"{quick} quick stopped unapplied 1 file +1 -0 shell main project echo one > x".split(),
        f"{slow} slow working none - shell main other {HOLD}".split(),
    ]
    assert user.json("send", f"{HOLD}; echo two >> x", cwd=project)["resumed"]
    for lab in (slow, quick):
        inside(user, lab, "touch /tmp/go")
    assert stopped(user, "--all", slow, quick) == [("slow", None), ("quick", None)]
    assert project.git("show", f"patchlab/{quick}:x") == "one\ntwo"
    wait_until(lambda: not user.watchers())
    assert sorted(one["message"] for one in events()) == ["Lab quick has finished.", "Lab slow has finished."]

    # This tool may end before it has a watcher.
    user.run("send", slow, "exit 3")
    assert [one["exit_code"] for one in user.json("wait", slow)] == [3]
    wait_until(lambda: [one["exit_code"] for one in events()] == [0, 0, 3])
    assert "not UTF-8" in user.error("send", slow, "-", stdin=b"\xff\xfe", code=2)["message"]

    gone = user.json("fork", slow)["id"]
    wait = Wait(here(), [gone, slow], every=True, timeout=None)
    user.run("destroy", gone)
    assert [lab.id for lab in wait.stopped_labs()] == [slow]

    assert user.error("destroy", slow, "mistyped")["code"] == "unknown_lab"
    answer = user.json("destroy", quick, slow, "slow", code=1)
    assert [(one["id"], one["destroyed"]) for one in answer] == [(quick, False), (slow, True)]


@pytest.mark.session
def test_attach_redraws_and_a_refusal_rings_the_bell_once(user, project):
    events = listen(user)
    agent.add(user)
    lab = agent.start(user, project, "--network=allowlist")
    user.run("wait", lab, "--timeout=60")
    os.kill(*user.watchers(), signal.SIGKILL)
    wait_until(lambda: not user.watchers())
    # The size is the one that it has already. The command starts a new watcher, which so has this terminal.
    terminal = user.at_terminal("attach", lab, size=(40, 120))
    terminal.expect_exact("\x1b[?2004h")
    terminal.expect_exact("redrawn")
    wait_until(lambda: inside(user, lab, "stty -F /proc/1/fd/1 size") == "40 120")
    inside(user, lab, "for n in 1 2; do git ls-remote https://other.test/; done")
    terminal.expect_exact("\a")
    assert [one["target"] for one in user.lab(lab)["refused"]] == ["other.test:443"]
    user.run("stop", lab)
    terminal.read()
    wait_until(lambda: not user.watchers())
    assert [(one["event"], one["hosts"]) for one in events()] == [("refused", ["other.test:443"])]


@pytest.mark.pure
@pytest.mark.parametrize(
    ("signals", "expected"),
    [
        ("", None),
        ("ready", "idle"),
        ("working \x1b[2J", "working"),
        ("working Busy ended", None),
        ("Ready working", "working"),  # The user's settings may keep the title from ever showing work.
        ("working Busy Ready", "idle"),
        ("working Busy waiting Ready", "waiting"),
        ("working Busy waiting Ready Busy", "working"),
        ("working Busy Other", "working"),
    ],
)
def test_hooks_and_titles_give_one_activity(signals, expected):
    tracker = Tracker(Signals(TITLES))
    for word in signals.split():
        (tracker.see if word[0].isupper() else tracker.hear)(word, LONG_AGO)
    assert tracker.activity(0) == expected


@pytest.mark.pure
def test_a_short_turn_is_seen_and_a_short_pause_is_not():
    tracker = Tracker(Signals())
    tracker.hear("working", 10)
    tracker.hear("idle", 10)
    assert [tracker.activity(now) for now in (10.2, 11)] == ["working", "idle"]


@pytest.mark.pure
def test_terminal_codes_are_found_however_the_output_is_split():
    output = "a\x1b]0;✳ one\x07\x1b[?1049;2004h\x1b]2;two\x1b\\\x1b[?1049l\x1b[?7h".encode()
    for pieces in ([output], [bytes([byte]) for byte in output]):
        assert ([*titles_in(pieces)], modes_after(pieces)) == ([("✳ one", 13), ("two", 35)], [2004])


@pytest.mark.pure
def test_only_the_end_of_a_regular_signal_file_is_read(tmp_path):
    (tmp_path / "file").write_text("x" * 10**6 + "\nidle\nwork")
    (tmp_path / "link").symlink_to("file")
    os.mkfifo(tmp_path / "pipe")
    words, place = read_signals(str(tmp_path / "file"))
    assert (words[-1], len(words[0]) < 5000, place) == ("idle", True, 10**6 + 6)
    assert [read_signals(str(tmp_path / name)) for name in ("link", "pipe", "none")] == [([], 0)] * 3


@pytest.mark.pure
@pytest.mark.parametrize(
    "text", [" \n", "a\x1b[201~b", "a\rb", "\x03", "\x9b", "\udc80", "x" * 100_001, None], ids=range(8)
)
def test_a_message_that_is_not_plain_text_is_refused(text):
    with pytest.raises(PatchlabError, match="The message"):
        checked_message(text)


@pytest.mark.pure
def test_a_question_that_shows_twice_within_a_moment_is_told_of_once(user, monkeypatch):
    events, record = listen(user), LabRecord(id="0123abcd", name=None, branch="patchlab/0123abcd", options=Options())
    notifier = Notifier(Lab(here(), record.id, record), None)
    for now in (100, 100.8, 105):
        with monkeypatch.context() as change:
            change.setattr("patchlab.labs.notifications.time", SimpleNamespace(monotonic=lambda now=now: now))
            notifier.waiting()
            notifier.finish()
    assert [one["event"] for one in events()] == ["waiting", "waiting"]
