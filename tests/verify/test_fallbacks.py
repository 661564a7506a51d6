"""Another tool takes over from a verifier when the provider or the tool fails, and only then."""

import json
from pathlib import Path

import pytest

from tests.support.callers import FAULTS, FINE, key_of
from tests.support.suites import RUNNER, TEST

FILES = {"run.sh": RUNNER, "tests/old": "true", "a.txt": "broken\n"}


def test_fallbacks_take_over_on_401_429_and_a_cut_stream_with_the_tests_so_far(user, callers):
    project = user.repository(files=FILES)
    callers.add("refused", FAULTS["auth"], first='[ -z "$LAST_KEY" ] || exit')
    callers.add("limited", FAULTS["rate_limit"])
    callers.add("cut", FAULTS["outage"], first="echo 'grep -q fixed a.txt' > tests/half; echo cheated > a.txt")
    finish = '[ -z "$REFUSED_KEY$CUT_KEY" ] && grep -q broken a.txt && cp tests/half tests/whole'
    last = callers.add("last", FINE, then=finish)
    user.configure(
        f"ca_certificates: [~/trusted.pem]\ndefaults: {{host_port: {[s.port for s in callers.servers.values()]}}}"
    )
    flags = [
        "--verifier=refused",
        "--fallback=limited",
        "--fallback=cut",
        "--fallback=last",
        "-eREFUSED_KEY",
        "-eLAST_KEY",
    ]
    report = user.verify(project, "--patch", project.patch({"a.txt": "fixed\n"}), TEST, "--reruns=0", *flags)
    assert [(one["failed"], one["reason"], one["tool"]) for one in report["fallbacks"]] == [
        ("refused", "auth", "limited"),
        ("limited", "rate_limit", "cut"),
        ("cut", "outage", "last"),
    ]
    assert (report["verdict"], report["verifier"], last.seen[0]["key"]) == ("verified", "last", key_of("last"))
    assert report["classes"] == {"tests/old": "preserved", "tests/half": "fail_to_pass", "tests/whole": "fail_to_pass"}
    for name in ("report.md", "report.html"):
        assert "limited hit a rate limit" in Path(report["folder"], name).read_text()
    assert user.containers() == []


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
