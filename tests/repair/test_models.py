"""Both of the models' runtimes, through both makers' libraries. They run in this process, which imports those once."""

import json
import socket

import msgspec
import pytest

from patchlab.repair.attempt import attempt
from patchlab.repair.job import Job
from patchlab.repair.workspace import Workspace
from tests.support.repairs import FIX, ISSUE, RIGHT, UNITTEST, WRONG
from tests.support.scripted_model import ANSWERED, ASKED, Reply, call

KEY = "made-up-key-q7vz3kx9w2mjh5tr8bn4"
RUNTIMES = pytest.mark.parametrize("runtime", ["agentless", "deepagents"])
KINDS = pytest.mark.parametrize("kind", ["openai", "anthropic"])
PLACES = Reply('{"places": ["stats.py#mean", "nowhere.py"]}')
USELESS = FIX | {"new": "+ len"}

pytestmark = pytest.mark.xdist_group("models")


def plan(*edits):
    return call("RepairPlan", cause="It multiplies.", edits=edits)


def sample(*edits):
    return Reply(f"Here you are:\n```json\n{json.dumps({'reason': 'It multiplies.', 'edits': edits})}\n```")


@pytest.fixture
def run(repairs, monkeypatch):
    monkeypatch.setattr("patchlab.repair.models._PAUSES", (0, 0))

    def run(server, runtime, kind="openai", **settings):
        monkeypatch.setenv(f"{kind.upper()}_API_KEY", KEY)
        given = {"runtime": runtime, "model": f"{kind}:mock", "base_url": server.url(kind), "test_command": UNITTEST}
        job = Job().but(given | {"live_check": False} | settings)
        report = msgspec.to_builtins(attempt(Workspace(repairs.project.path), job, ISSUE, repairs.home, keep=True))
        assert repairs.project.read("stats.py") == (RIGHT if report["repaired"] else WRONG), report
        assert repairs.project.git("status", "--porcelain") == (" M stats.py" if report["repaired"] else "")
        return report

    return run


@KINDS
@RUNTIMES
def test_a_bug_is_repaired_and_paid_for(run, repairs, model, runtime, kind):
    server = model(Reply("OK"), *([PLACES, sample(FIX)] if runtime == "agentless" else [plan(FIX)]))
    report = run(server, runtime, kind, live_check=True, price=(1, 10))
    calls, usage = len(server.seen), report["usage"]
    assert report["repaired"] and {one["key"] for one in server.seen} == {KEY}
    assert (usage["responses"], usage["input_tokens"]) == (calls - 1, calls * ASKED)
    assert usage["cost"] == pytest.approx(calls * (ASKED + 10 * ANSWERED) / 1e6)
    assert "* len(values)" in str(server.seen[-1]) and "AssertionError" in str(server.seen[-1])
    assert len(repairs.events(report, "model_answered")) == calls


@KINDS
def test_edits_are_sampled_at_a_temperature_unless_the_model_refuses_one(run, model, kind):
    server = model(PLACES, sample(FIX), Reply("`temperature` is deprecated for this model.", status=400), sample(FIX))
    report = run(server, "agentless", kind)
    assert report["repaired"] and "3 of 3 samples" in report["detail"]
    assert [one.get("temperature") for one in server.seen] == [None, 1, 1, None, None]


@KINDS
@RUNTIMES
@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply(f"Bad key {KEY}", status=401), "model_auth"),
        (Reply(status=429), "model_rate_limit"),
        (Reply(status=500), "model_server"),
        (Reply("It is", fault="reset"), "model_stream_cut"),
        (Reply("It is", fault="ended"), "model_stream_cut"),
        (Reply(fault="noise"), "malformed_output"),
        (Reply('{"edits": "none'), "malformed_output"),
        (Reply('{"cause": 1, "edits": 2}', "RepairPlan"), "malformed_output"),
    ],
)
def test_a_failing_model_ends_the_run_with_its_class(run, repairs, model, runtime, kind, reply, expected):
    report = run(model(reply), runtime, kind)
    assert (report["failure_class"], report["layer"]) == (expected, "model"), report["detail"]
    kept = {path.name: path.read_text() for path in repairs.home.rglob("*") if path.is_file()}
    assert {"report.md", "report.html", "report.json", "trace.jsonl", "context.json", "before.log"} <= kept.keys()
    assert KEY not in str(kept)


@RUNTIMES
@pytest.mark.parametrize("name", ["anthropic:mock", "openai:mock", "openai:mock-codex"])  # The last takes Responses.
def test_an_answer_that_fails_after_its_start_is_tried_again_unless_that_cannot_help(run, model, runtime, name):
    kind = name.partition(":")[0]
    passing = Reply("It is", error="overloaded_error" if kind == "anthropic" else "server_error")
    for error, expected, calls in (
        (passing.error, "model_server", 3),
        ("rate_limit_exceeded", "model_rate_limit", 3),
        ("invalid_request_error", "model_request", 1),
    ):
        server = model(Reply("It is", error=error))
        report = run(server, runtime, kind, model=name, live_check=True)
        assert (report["failure_class"], len(server.seen)) == (expected, calls), report["detail"]
        assert report["usage"]["estimated"] and report["usage"]["input_tokens"] > 0

    first, last = (PLACES, sample(FIX)) if runtime == "agentless" else (call("ls", path="/repo"), plan(FIX))
    server = model(first, passing, Reply("It is", fault="reset"), last)
    assert run(server, runtime, kind, model=name, attempts=1)["repaired"]
    assert server.seen[1] == server.seen[2] == server.seen[3] == server.seen[-1]


@pytest.mark.parametrize(
    ("kind", "newest", "others", "ending"),
    [
        (
            "anthropic",
            "claude-sonnet-9-10",
            ["claude-opus-10", "claude-sonnet-9-9", "claude-sonnet-9-20400101"],
            {"id": "claude-sonnet-10", "lifecycle": "deprecated", "deprecated_at": "2040-01-01T00:00:00Z"},
        ),
        (
            "openai",
            "gpt-6.10-sol",
            ["gpt-5", "gpt-6.9-sol", "gpt-7-pro", "gpt-7-audio", "whisper-9"],
            {"id": "gpt-7", "shutdown_date": "2040-01-01"},
        ),
    ],
)
def test_the_default_model_comes_from_the_keys_list_and_errors_name_that(run, model, kind, newest, others, ending):
    def listing(reply, *names):
        server = model(reply)
        server.models = [*({"id": name} for name in names), {"id": "gone", "lifecycle": "retired"}]
        return server

    report = run(listing(plan(FIX), "ours-a", "ours-b", "\x1b[31m"), None, kind, model=None)
    assert report["failure_class"] == "preflight_failed" and "can use: ours-a, ours-b. Pass" in report["detail"]
    report = run(listing(Reply(status=404), newest, *others), None, kind)
    assert report["failure_class"] == "model_not_found" and all(name in report["hint"] for name in (newest, *others))

    unlisted = model(Reply(status=401))
    assert run(unlisted, None, kind, model=None)["failure_class"] == "model_auth"
    assert unlisted.seen[0]["model"] == {"anthropic": "claude-sonnet-4-5", "openai": "gpt-5"}[kind]

    server = listing(plan(FIX), *others, newest)
    server.models.append(ending)
    report = run(server, None, kind, model=None)
    assert (report["repaired"], report["settings"]["model"], server.seen[0]["model"]) == (True, newest, newest)
    assert ("tool_choice" in server.seen[0]) == (kind == "openai")


@RUNTIMES
@pytest.mark.parametrize(
    "budget",
    [
        {"max_responses": 2},
        {"max_tokens": 13_000, "max_answer_tokens": 6000},
        {"max_cost": 0.5, "price": (0, 1000), "max_answer_tokens": 350},
    ],
)
def test_no_call_is_made_that_the_budget_cannot_cover(run, model, runtime, budget):
    server = model(call("ls", path="/repo"))
    report = run(server, runtime, attempts=50, **budget)
    usage = report["usage"]
    assert (report["failure_class"], report["layer"]) == ("budget_spent", "budget")
    assert 0 < len(server.seen) == usage["responses"] <= budget.get("max_responses", 7)
    assert usage["input_tokens"] + usage["output_tokens"] <= 13_000 and (usage["cost"] or 0) <= 0.5


def test_a_bad_key_is_found_before_any_test_runs(run, repairs, model):
    report = run(model(Reply(status=401)), "agentless", live_check=True)
    assert report["failure_class"] == "model_auth" and not repairs.events(report, "reproduced")


def test_a_server_that_is_not_there_is_named(run, model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        report = run(model(), "agentless", base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
    assert report["failure_class"] == "model_unreachable"


def test_agentless_tries_the_most_agreed_sample_first(run, model):
    report = run(model(PLACES, sample(FIX), sample(USELESS)), "agentless")
    assert [trial["failure_class"] for trial in report["trials"]] == ["tests_failed", None]


def test_deepagents_reads_delegates_and_learns_from_the_tests(run, repairs, model):
    repairs.project.commit({"AGENTS.md": "\ufeffKeep habit-1.\r\n"})
    server = model(
        call("task", subagent_type="localiser", description="Find it."),
        call("read_file", file_path="/repo/test_stats.py"),
        Reply("It is in mean."),
        call("write_file", file_path="/repo/stats.py", content="gone"),
        plan({"path": "test_stats.py", "old": "4.5", "new": "18"}),
        plan(USELESS),
        plan(FIX),
    )
    report = run(server, "deepagents")
    last = [str(one["messages"][-1]) for one in server.seen]
    assert [trial["failure_class"] for trial in report["trials"]] == ["edit_refused", "tests_failed", None]
    assert "Keep habit-1." in str(server.seen[0]["messages"][0]) and "class Stats" in last[2]
    assert "It is in mean." in last[3] and "is a test" in last[5] and "[12, 11]" in last[6]
    offered = {tool["function"]["name"] for one in server.seen for tool in one["tools"]}
    assert offered == {"ls", "read_file", "glob", "grep", "task", "write_todos", "RepairPlan"}


def test_deepagents_can_go_without_subagents(run, model):
    server = model(plan(FIX))
    assert run(server, "deepagents", subagents=False)["repaired"]
    assert "task" not in [tool["function"]["name"] for tool in server.seen[0]["tools"]]


def test_an_edit_that_breaks_another_test_is_a_regression(run, model):
    report = run(model(plan(FIX, {"path": "stats.py", "old": "max(", "new": "min("})), "deepagents", attempts=1)
    assert report["failure_class"] == "regression" and "test_top" in report["detail"]


@pytest.mark.parametrize(
    ("runtime", "reply", "reason"),
    [
        ("deepagents", Reply(f"Bad key {KEY}", status=401), "model_auth"),
        ("agentless", Reply(status=429), "model_rate_limit"),
        ("agentless", Reply("It is", fault="reset"), "model_stream_cut"),
        ("agentless", Reply("No JSON."), "malformed_output"),
    ],
)
def test_a_fallback_model_takes_over_with_its_own_key(run, repairs, model, monkeypatch, runtime, reply, reason):
    first, second = model(reply), model(*([PLACES, sample(FIX)] if runtime == "agentless" else [plan(FIX)]))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "another-made-up-key")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", second.url("anthropic"))
    report = run(first, runtime, fallbacks=["anthropic:spare"])
    assert report["repaired"] and KEY not in str(report)
    assert [(one["failed"], one["model"], one["reason"]) for one in report["fallbacks"]] == [
        ("openai:mock", "anthropic:spare", reason)
    ]
    assert [{one["key"] for one in server.seen} for server in (first, second)] == [{KEY}, {"another-made-up-key"}]
    for name in ("report.md", "report.html"):
        assert "took over from" in (repairs.home / "runs" / report["id"] / name).read_text()


def test_a_fallback_hears_of_failed_edits_shares_the_budget_and_gets_no_key_on_another_server(run, model):
    first, local = model(Reply("OK"), plan(USELESS), Reply(status=500)), model(plan(FIX))
    fallbacks = ["anthropic:keyless", "same-server", f"local@{local.url('openai')}"]
    report = run(first, "deepagents", fallbacks=fallbacks, live_check=True)
    assert [one["reason"] for one in report["fallbacks"]] == ["model_server", "no_key", "model_server"]
    assert ([one["failure_class"] for one in report["trials"]], report["usage"]["responses"]) == (
        ["tests_failed", None],
        2,
    )
    assert (first.seen[-1]["model"], local.seen[0]["key"]) == ("same-server", "none")
    assert "sum(values) + len" in str(local.seen[0])


def test_failing_tests_a_spent_budget_and_bad_settings_call_no_fallback_model(run, model):
    for settings, expected in (
        ({"attempts": 1}, "tests_failed"),
        ({"max_responses": 1}, "budget_spent"),
        ({"fallbacks": ["anthropic:"]}, "preflight_failed"),
        ({"model": "gpt-5", "max_cost": 5}, "preflight_failed"),  # The fallback's price is not known.
    ):
        server = model(plan(USELESS))
        report = run(server, "deepagents", **{"fallbacks": ["spare"]} | settings)
        assert (report["failure_class"], report["fallbacks"]) == (expected, [])
        assert "spare" not in [one["model"] for one in server.seen]


def test_a_first_model_with_no_key_is_passed_over(run, model):
    server = model(Reply("OK"), plan(FIX))
    given = {"model": "anthropic:mock", "base_url": None, "fallbacks": [f"local@{server.url('openai')}"]}
    report = run(server, "deepagents", live_check=True, **given)
    assert (report["repaired"], report["fallbacks"][0]["reason"]) == (True, "no_key")
