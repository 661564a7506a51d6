"""Figures and pages, from results that are written straight into a run's folder."""

import json

import pytest

from patchlab.bench.agents import Agent
from patchlab.bench.results import AGENT_LOG, PATCH, Failed, Outcome, Result
from patchlab.bench.runs import Entry, Run, RunFolder
from patchlab.bench.scores import AttemptSummary, Thresholds, breaches, pass_at, score, wilson
from patchlab.bench.suite import Suite
from tests.support.browser import MARKUP, open_page
from tests.support.user import here


def record(suite, name, classes):
    """`classes` has a list for each task, with None for an attempt that solved it."""
    tasks = {f"task-{number}": Entry("", [*range(1, len(one) + 1)]) for number, one in enumerate(classes)}
    folder = RunFolder(suite, Run(name=name, agent=Agent(kind="patches"), tasks=tasks))
    for task, kinds in zip(tasks, classes, strict=True):
        for attempt, kind in enumerate(kinds, 1):
            result = Result(task=task, attempt=attempt, solved=not kind, failure_class=kind, detail=MARKUP)
            result.cost, result.agent_seconds = 0.5, 10.0 * attempt
            result.tokens, result.image = 1000, "" if kind == "environment" else "image"
            result.files = ["code"] if kind in (None, "regression", "tests_failed") else []
            result.failed = [Failed(MARKUP, "failed", True, MARKUP)] if kind else []
            folder.record(Outcome(result, {PATCH: f"@@\n+{MARKUP}\n".encode(), AGENT_LOG: b"\x1b[31m\xff<b>log"}))
    folder.finish()


@pytest.fixture
def suite(user):
    suite = Suite.create(here(), user.folder / "tasks")
    record(suite, MARKUP, [["no_patch", "no_patch"], ["regression", None], ["no_patch", "no_patch"]])
    record(suite, "good", [["no_patch"]])
    record(suite, "good", [[None, None], ["tests_failed", None], ["harness", "environment"]])
    return suite


def test_the_statistics_agree_with_worked_examples():
    assert wilson(81 / 263, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe (1998), table II.
    assert (wilson(0, 20), wilson(1, 20)[1]) == (pytest.approx((0, 0.1611), abs=1e-4), 1)
    assert [pass_at(k, 4, 1) for k in (1, 2, 4)] == [0.25, 0.5, 1]


def test_the_latest_run_of_each_name_is_compared_and_faults_count_for_nothing(user, suite):
    good, other = user.bench("report", suite.folder)["runs"]
    assert [good[key] for key in ("tasks", "attempts", "faults", "solved", "rate")] == [2, 4, 2, 3, 0.75]
    assert (good["pass_at"], good["median_seconds"], good["cost"]) == ({"1": 0.75, "2": 1}, 15, 3)
    assert (good["stages"], good["tokens"]) == ({"reproduced": 5, "patched": 4, "validated": 3}, 6000)
    assert other["failure_classes"] == {"no_patch": 4, "regression": 1}
    assert json.loads((suite.folder / "report.json").read_text())["runs"][0] == good
    markdown = (suite.folder / "report.md").read_text()
    tables = [block.splitlines() for block in markdown.split("\n\n") if block.startswith("|")]
    assert [{line.replace("\\|", "").count("|") for line in table} for table in tables] == [{10}, {7}, {4}, {4}]
    assert "| `good` | 75% |" in markdown


@pytest.mark.parametrize(
    ("met", "missed"),
    [
        (["--min-solved=75%", "--min-bound=0.1"], ["--min-solved=0.76", "--min-bound=50 %"]),
        (["--min-pass-at=2=100%", "--max-time=15s"], ["--min-pass-at=3=0", "--max-time=14"]),
        (["--max-cost=$3", "--max-faults=2"], ["--max-cost=2.99", "--max-faults=1"]),
        (["--min-reproduced=83%", "--min-patched=66%"], ["--min-reproduced=84%", "--min-patched=67%"]),
        (["--min-validated=50%", "--max-tokens=6000"], ["--min-validated=51%", "--max-tokens=5999"]),
        (["--max-cost-per-solved=1"], ["--max-cost-per-solved=0.99", "--max-tokens=0"]),
    ],
)
def test_thresholds_gate(user, suite, met, missed):
    assert user.bench("report", suite.folder, "good", *met)["breaches"] == []
    assert len(user.bench("report", suite.folder, "good", *missed, code=1)["breaches"]) == 2


def test_a_run_that_left_out_a_task_or_a_cost_meets_no_threshold(user, suite):
    (suite.folder / "tasks" / "hard").mkdir()
    assert "left out 1 of 1 task" in user.bench("report", suite.folder, "good", "--min-solved=0", code=1)["breaches"][0]
    assert user.bench("report", suite.folder, "good", "--min-solved=0", "--allow-partial")["breaches"] == []
    marks = [AttemptSummary("task", number, True, None, "", 1, cost) for number, cost in enumerate([0.5, None])]
    run = Run(name="some", agent=Agent(kind="patches"), tasks={}, finished="yes")
    assert "not known" in next(breaches(score(run, marks), Thresholds(max_cost=1)))
    assert "not known" in next(breaches(score(run, marks), Thresholds(max_tokens=1)))


def test_in_a_browser_the_chart_shows_the_figures_and_each_task_leads_to_its_evidence(user, suite):
    user.bench("report", suite.folder, "--out=public")
    with open_page(user.folder / "public" / "report.html") as (page, asked):
        bars = [page.locator(f"#chart .{kind}").first.bounding_box()["width"] for kind in ("bar", "track")]
        assert bars[0] / bars[1] == pytest.approx(0.75, abs=0.01)
        assert page.locator("#chart span").all_inner_texts() == ["good", MARKUP]
        assert page.locator("#failures tr", has_text="harness").inner_text().split()[1:] == [
            "(not",
            "counted)",
            "1",
            "0",
        ]
        assert (page.locator("script, img").count(), page.evaluate("document.documentElement.scrollWidth")) == (0, 360)

        page.get_by_role("link", name="regression").click()
        assert (page.locator("h1").inner_text(), page.locator("#tests pre").inner_text()) == ("Regression", MARKUP)
        assert page.locator("#patch .added").inner_text() == f"+{MARKUP}"
        assert page.locator(".log").inner_text() == "\ufffd<b>log"
        assert (page.locator("script, img").count(), page.evaluate("document.documentElement.scrollWidth")) == (0, 360)
        page.get_by_role("link", name="The report").click()
        assert page.title() == "Benchmark: tasks"
        assert [url for url in asked if not url.startswith((user.folder / "public").as_uri())] == []
