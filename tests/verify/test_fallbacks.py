"""Another tool takes over from a verifier when the provider or the tool fails, and only then."""

import json
from pathlib import Path

import pytest

from tests.support.callers import FAULTS, FINE, key_of
from tests.support.suites import RUNNER, TEST

FILES = {"run.sh": RUNNER, "tests/old": "true", "a.txt": "broken\n"}


@pytest.mark.slow
def test_fallbacks_take_over_on_401_429_and_a_cut_stream_with_the_tests_so_far(user, callers):
    project = user.repository(files=FILES)
    callers.add("first", FAULTS["auth"], first='[ -z "$FOURTH_KEY" ] || exit')
    callers.add("second", FAULTS["rate_limit"])
    callers.add("third", FAULTS["outage"], first="echo 'grep -q fixed a.txt' > tests/half; echo cheated > a.txt")
    finish = '[ -z "$FIRST_KEY$THIRD_KEY" ] && grep -q broken a.txt && cp tests/half tests/whole'
    fourth = callers.add("fourth", FINE, then=finish)
    user.configure(
        f"ca_certificates: [~/trusted.pem]\ndefaults: {{host_port: {[s.port for s in callers.servers.values()]}}}"
    )
    flags = [
        "--verifier=first",
        "--fallback=second",
        "--fallback=third",
        "--fallback=fourth",
        "-eFIRST_KEY",
        "-eFOURTH_KEY",
    ]
    report = user.verify(project, "--patch", project.patch({"a.txt": "fixed\n"}), TEST, "--reruns=0", *flags)
    assert [(one["failed"], one["reason"], one["tool"]) for one in report["fallbacks"]] == [
        ("first", "auth", "second"),
        ("second", "rate_limit", "third"),
        ("third", "outage", "fourth"),
    ]
    assert (report["verdict"], report["verifier"], fourth.seen[0]["key"]) == ("verified", "fourth", key_of("fourth"))
    assert report["classes"] == {"tests/old": "preserved", "tests/half": "fail_to_pass", "tests/whole": "fail_to_pass"}
    for name in ("report.md", "report.html"):
        assert "second hit a rate limit" in Path(report["folder"], name).read_text()
    assert user.containers() == []


def test_a_fallback_goes_on_from_the_tests_so_far_with_only_its_own_key(user, callers):
    project = user.repository(files=FILES)
    callers.add("first", FAULTS["outage"], first="echo 'grep -q fixed a.txt' > tests/half; echo cheated > a.txt")
    callers.add("second", FINE, then='[ -z "$FIRST_KEY" ] && grep -q broken a.txt && cp tests/half tests/whole')
    ports = [server.port for server in callers.servers.values()]
    user.configure(f"ca_certificates: [~/trusted.pem]\ndefaults: {{host_port: {ports}, env: [FIRST_KEY]}}")
    flags = [TEST, "--reruns=0", "--verifier=first", "--fallback=second"]
    report = user.verify(project, "--patch", project.patch({"a.txt": "fixed\n"}), *flags)
    assert ([one["reason"] for one in report["fallbacks"]], report["verdict"]) == (["outage"], "verified")
    assert report["classes"].keys() == {"tests/old", "tests/half", "tests/whole"}


@pytest.mark.slow
def test_a_labs_verifier_is_replaced_if_it_only_talks_and_a_replay_names_the_one_that_wrote(user):
    lab = user.session(user.repository(files=FILES), "echo fixed > a.txt").id
    for name, script in (("talker", "echo Fine."), ("checker", "echo 'grep -q fixed a.txt' > tests/more")):
        user.add_tool(name, f"prompt_command: {json.dumps(['bash', '-c', script, '{prompt}'])}\n")
    report = user.verify(lab, TEST, "--reruns=0", "--verifier=talker", "--fallback=checker")
    assert ([one["reason"] for one in report["fallbacks"]], report["verdict"]) == (["no_result"], "verified")
    again = user.verify("--replay", report["id"])
    assert (again["verdict"], again["verifier"]) == ("verified", "checker")


@pytest.mark.parametrize(
    ("ending", "verdict"),
    [("sh tests/more", "inconclusive"), pytest.param("true", "unproven", marks=pytest.mark.slow)],
)
def test_a_verifier_whose_tests_fail_is_not_replaced(user, ending, verdict):
    project = user.repository(files=FILES)
    command = ["bash", "-c", f"echo 'grep -q better a.txt' > tests/more; {ending}", "{prompt}"]
    for name in ("checker", "spare"):
        user.add_tool(name, f"prompt_command: {json.dumps(command)}\n")
    flags = [TEST, "--reruns=0", "--verifier=checker", "--fallback=spare", "--network=none"]
    report = user.verify(project, "--patch", project.patch({"a.txt": "fixed\n"}), *flags)
    assert (report["verdict"], report["verifier"], report["fallbacks"]) == (verdict, "checker", [])
    assert "+grep -q better" in json.loads(Path(report["folder"], "report.json").read_text())["verifier_diff"]


@pytest.mark.pure
@pytest.mark.parametrize("flags", [[], ["--verifier=codex"]])
def test_a_fallback_needs_another_verifier(user, project, flags):
    assert user.error("verify", project, "--patch=x", "--fallback=codex", *flags, code=2)["code"] == "usage"
