"""`doctor --tool`."""

import signal
import subprocess

import pytest

import patchlab
from tests.support.callers import FAULTS, FINE, key_of
from tests.support.user import heed_signals, wait_until


def statuses(result):
    return [f"{one['check']} {one['status']}" for one in result["checks"]]


def left_behind(user):
    volumes = user.podman("volume", "ls", "--quiet", f"--filter=label=patchlab.state={user.state}").split()
    return [*user.containers(), *volumes, *user.state.glob("evidence/*"), *user.state.glob("labs/*")]


def test_a_tool_that_works_can_play_every_role_and_sees_nothing_of_the_project(user, crew, callers):
    server = callers.add("first", FINE, first='[ "$(ls -A | grep -vx .git)" = word.txt ] || exit')
    before = crew.project.fingerprint()
    done = user.run("doctor", "--tool=first", *callers.flags, cwd=crew.project)
    assert "spends tokens" in done.err and done.out.count("ok  ") == 6
    assert done.out.endswith("first can play these roles: planner, executor, reviewer, verifier.\n")
    assert [one["key"] for one in server.seen] == [key_of("first")] * 3
    assert (left_behind(user), crew.project.fingerprint(), crew.project.lab_refs()) == ([], before, [])


def test_a_refused_key_is_named_after_one_request(user, callers):
    server = callers.add("first", FAULTS["auth"])
    result = user.json("doctor", "--tool=first", *callers.flags, code=1)
    assert (statuses(result), result["roles"], len(server.seen)) == (["key problem"], [], 1)
    assert result["checks"][0]["fix"] == "Check FIRST_KEY." and "401" in result["checks"][0]["message"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "found", "roles"),
    [
        ("executor='echo wrong > word.txt';", "edit problem", ["planner", "reviewer"]),
        ("executor='echo odd > word.txt';", "edit warning", ["planner", "executor", "reviewer", "verifier"]),
        ("reviewer='result=Fine';", "result problem", ["planner", "executor", "verifier"]),
        ("echo 730219; exit;", "model ok", []),
        ("echo Usage; exit;", "model problem", []),
        ("echo 'HTTP 429'; exit 1;", "model problem", []),
        ("sleep 99;", "model problem", []),
    ],
)
def test_a_tool_gets_only_the_roles_that_it_played(user, crew, first, found, roles):
    crew.add("partial", first)
    result = patchlab.Patchlab().check_tool("partial", network="none", timeout=10).result()
    assert found in statuses(patchlab.views.to_json(result)) and result.roles == roles


def test_ctrl_c_leaves_nothing(user, crew):
    crew.add("scripted", "echo waiting; sleep 99;")
    process = subprocess.Popen([*user.command, "doctor", "--tool=scripted", "--network=none"], preexec_fn=heed_signals)
    wait_until(lambda: any("waiting" in user.podman("logs", name, check=False) for name in user.containers()))
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert (process.returncode, left_behind(user)) == (130, [])


@pytest.mark.pure
@pytest.mark.parametrize(
    ("flags", "code"),
    [(["--tool=nobody"], "unknown_tool"), (["--tool=shell"], "no_model"), (["--tool="], "usage"), (["-eA=b"], "usage")],
)
def test_what_cannot_be_checked_is_refused(user, flags, code):
    assert user.error("doctor", *flags, code=1 + (code == "usage"))["code"] == code
    assert not list(user.state.glob("evidence/*"))
