"""Another tool takes over a role when the provider or the tool fails, and only then."""

import json

import pytest

from tests.support.callers import FAULTS, FINE, key_of
from tests.support.crew import REJECT
from tests.support.suites import TEST
from tests.support.user import wait_until

MEMORY = "extractable_artifacts: [{name: memory, container_path: ~/memory, type: file, archive_subpath: memory}]\n"
LIMITED = "echo 'API error: 429 Too Many Requests'"


def taken_over(run):
    return [(one["role"], one["failed"], one["tool"], one["reason"]) for one in run["fallbacks"]]


def test_a_fallback_takes_over_on_401_a_cut_stream_and_429_with_the_work_and_without_the_key(user, crew, callers):
    half = "[ $PATCHLAB_ROLE != executor ] || echo half > half.txt; env"
    first = callers.add("first", FAULTS["auth"], FAULTS["outage"], FAULTS["rate_limit"], first=half)
    look = (
        'echo "$0"; ls; env; echo $PATCHLAB_ROLE >> ~/memory; echo Remembers $(cat ~/memory).; cat ~/context/README.md'
    )
    second = callers.add("second", FINE, first=look, more=MEMORY)
    flags = ["--tool=first", "--fallback=second", "-eFIRST_KEY", "-eSECOND_KEY", f"-eCOPY=of {key_of('first')}"]
    flags += ["-eOPENAI_API_KEY=made-up-for-the-first", "-eCOLOUR=red", *callers.flags]
    done = user.run("run", "Mend the word", "--json", "--wait", TEST, *flags, cwd=crew.project)
    run = json.loads(done.out)
    assert (run["state"], run["verdict"], crew.work(run["id"])) == ("succeeded", "verified", {"half.txt", "word.txt"})
    assert taken_over(run) == [
        ("planner", "first", "second", "auth"),
        ("executor", "first", "second", "outage"),
        ("reviewer", "first", "second", "rate_limit"),
    ]
    assert [(one["session"], one["attempt"]) for one in run["fallbacks"]] == [(1, None), (3, 1), (5, 1)]
    assert run["fallbacks"][0]["hosts"][0] == "second.test" and "401" in run["fallbacks"][0]["detail"]
    assert " ".join(run["fallbacks"][0]) == "role failed tool reason detail hosts attempt session time"
    assert "Attempt 1, by second" in done.err and done.err.count("first hit a rate limit") == 2

    assert [one["key"] for one in first.seen + second.seen] == [key_of("first")] * 3 + [key_of("second")] * 3
    failed, executed, reviewed = (crew.log(run["id"], number) for number in (3, 4, 6))
    assert "SECOND_KEY" not in failed and "\nhalf.txt\n" in executed and "broke off" in executed
    assert "COLOUR=red" in executed and "`second.test`" in executed
    assert not [text for text in ("FIRST_KEY", "COPY", "OPENAI", "first.test", "made-up") if text in executed]
    assert "Remembers reviewer." in reviewed and "broke off" not in reviewed


def test_failing_tests_and_a_rejection_call_no_fallback(crew):
    crew.add("spare")
    executor = f"echo broken > kept.txt; {LIMITED}"
    reviewer = f'{REJECT}; echo "$result" > $PATCHLAB_RESULT; {LIMITED}; exit 1'  # Its decision stands.
    run = crew.queue("--wait", "--retries=0", "--fallback=spare", executor=executor, reviewer=reviewer, code=1)
    assert (run["state"], run["verdict"], run["fallbacks"]) == ("rejected", "regression", [])
    assert run["rounds"][0]["review"]["reasons"] == ["It needs a note."]


@pytest.mark.slow
def test_fallbacks_go_in_order_and_one_that_exits_with_its_tests_code_ends_the_run(crew):
    crew.add("keyless", "exit 1;", "authentication: {method: environment_variables, variable_names: [NO_KEY]}\n")
    crew.add("silent", "exit;")
    crew.add("spare")
    planner = 'echo "$result" > $PATCHLAB_RESULT; echo "FAILED tests/test_it.py: status 429"; exit 1'
    flags = [f"--fallback={name}" for name in ("silent", "keyless", "scripted", "spare")]
    run = crew.queue("--wait", *flags, tool="keyless", planner=planner, code=1)
    assert taken_over(run) == [
        ("planner", "keyless", "silent", "no_key"),
        ("planner", "silent", "scripted", "no_result"),
    ]
    assert run["failure"]["code"] == "tool_failed" and "The planner, scripted," in run["failure"]["cause"]


@pytest.mark.slow
def test_a_fallback_is_not_credited_with_the_failed_tools_result(crew):
    crew.add("silent", "exit;")
    executor = f'echo "$result" > $PATCHLAB_RESULT; {LIMITED}; exit 1'
    run = crew.queue("--wait", "--fallback=silent", executor=executor, code=1)
    assert taken_over(run) == [("executor", "scripted", "silent", "rate_limit")]
    assert (run["failure"]["code"], crew.work(run["id"])) == ("missing_result", {"word.txt"})


@pytest.mark.slow
def test_a_cancel_calls_no_fallback_and_a_new_worker_keeps_to_one(user, crew):
    crew.add("failing", f"{LIMITED}; exit 1;")
    crew.add("holding", f"planner=hold; {LIMITED};")
    lab = crew.queue("--fallback=holding", "--fallback=scripted", tool="failing")["id"]
    wait_until(lambda: crew.record(lab)["session"] == 2, 120)
    crew.await_hold(lab, "planning")
    crew.kill_worker(lab)
    assert "taken up again" in user.run("runs").err
    run = user.json("cancel", lab)
    assert (run["state"], taken_over(run)) == ("cancelled", [("planner", "failing", "holding", "rate_limit")])
    assert (len(user.record(lab)["sessions"]), user.containers()) == (2, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "more", "code", "reasons"),
    [
        ("sleep 99;", "", "timeout", []),
        ("echo No line, waiting; echo more; sleep 99;", "faults: {outage: ^No line}\n", None, ["outage"]),
        (f"{LIMITED}; exit 130;", "", "tool_failed", []),
        ("", "validation: {command: ['false']}\n", None, ["tool_failed"]),
    ],
    ids=["hang", "retrying", "interrupt", "unbuilt"],
)
def test_other_endings_call_a_fallback_only_if_the_tool_or_provider_is_at_fault(crew, first, more, code, reasons):
    crew.add("odd", first, more)
    flags = ["--planner=scripted", "--reviewer=scripted", "--fallback=scripted", "--timeout=15"]
    run = crew.queue("--wait", *flags, tool="odd", code=int(bool(code)))
    assert ([one["reason"] for one in run["fallbacks"]], (run["failure"] or {}).get("code")) == (reasons, code)


@pytest.mark.slow
def test_the_settings_name_fallbacks_and_a_role_keeps_its_fallback_for_a_retry(user, crew):
    crew.add("failing", "[ $PATCHLAB_ROLE != executor ] || exit 3;")
    settings = {"fallbacks": ["nobody"], **{role: {"fallbacks": []} for role in ("planner", "reviewer")}}
    crew.project.commit({".patchlab.json": json.dumps({"run": settings | {"executor": {"fallbacks": ["scripted"]}}})})
    assert (
        "run.executor.fallbacks: ['scripted']"
        in user.run("run", "Mend", "--tool=failing", cwd=crew.project, code=1).err
    )
    scripts = {"executor": "touch note$PATCHLAB_ATTEMPT", "reviewer": f"[ -e note2 ] || {REJECT}"}
    run = crew.queue("--wait", "--allow-untrusted-manifests", tool="failing", **scripts)
    assert (run["attempts"], taken_over(run)) == (2, [("executor", "failing", "scripted", "tool_failed")])


def test_a_fallback_that_cannot_serve_is_refused_before_the_run_is_queued(user, crew):
    crew.add("roaming", more="hosts: ['*']\n")
    for name, code in {
        "nobody": "unknown_tool",
        "scripted": "usage",
        "": "usage",
        "roaming": "fallback_too_wide",
    }.items():
        flags = ["--tool=scripted", f"--fallback={name}"]
        assert user.error("run", "Mend", *flags, cwd=crew.project, code=1 + (code == "usage"))["code"] == code
    assert crew.project.lab_refs() == []
