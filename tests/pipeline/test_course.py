"""Runs from their start to each of their ends."""

import json

import pytest

from tests.support.crew import REJECT

TASK = "Mend the word\n\nIt's `$HOME` \x1b[31m{prompt}"


def test_work_that_is_accepted_at_once_is_an_ordinary_lab(user, crew):
    before, looking = crew.project.fingerprint(), 'echo "$0"; cat word.txt; echo x | tee kept.txt new.txt'
    run = crew.queue("--wait", "--token-budget=5000", task=TASK, planner=looking, reviewer=looking)
    states = ["queued", "planning", "executing", "reviewing", "publishing", "succeeded"]
    assert (run["state"], run["attempts"], run["verdict"]) == ("succeeded", 1, "verified")
    assert [one["state"] for one in run["history"]] == states
    assert (crew.work(run["id"]), crew.project.fingerprint(), user.containers()) == ({"word.txt"}, before, [])
    assert crew.project.subjects(f"patchlab/{run['id']}") == ["Mend the word", "First"]

    planned, reviewed = crew.log(run["id"], 1), crew.log(run["id"], 3)
    assert TASK in planned and "5,000 tokens" in planned and "\nwrong\n" in planned
    assert all(text in reviewed for text in (TASK, "Edit word.txt", "+right", "Patchlab: verified", "\nright\n"))
    assert "Mended it" not in reviewed
    assert "\x1b" not in user.run("runs", run["id"]).out
    sessions = user.json("inspect", run["id"])["sessions"]
    assert [one["path"] for one in sessions[2]["leftovers"]] == ["kept.txt", "new.txt"]

    assert user.json("verify", run["id"])["verdict"] == "verified"  # No test command could be detected here.
    twin = user.session(crew.project, "echo right > word.txt").id
    assert user.json("verify", twin, "--test=true", code=1)["verdict"] == "unproven"
    assert "Warning" not in user.run("apply", run["id"], "--require-verified").err
    assert crew.project.read("word.txt") == "right\n"
    user.shell(run["id"], "echo mine > mine.txt")
    assert crew.work(run["id"]) == {"mine.txt"}


def test_a_rejection_goes_back_with_its_reasons_and_only_the_executor_remembers(user, crew):
    memory = "extractable_artifacts: [{name: memory, container_path: ~/memory, type: file, archive_subpath: memory}]\n"
    crew.add("minded", "echo $PATCHLAB_ROLE >> ~/memory; cat ~/memory; ", memory)
    executor = "! grep -q 'needs a note' ~/context/patchlab-run/review.md || touch note"
    run = crew.queue("--wait", tool="minded", executor=executor, reviewer=f"[ -e note ] || {REJECT}")
    assert (run["state"], run["attempts"], crew.work(run["id"])) == ("succeeded", 2, {"word.txt", "note"})
    assert (crew.log(run["id"], 4), crew.log(run["id"], 5)) == ("executor\nexecutor\n", "reviewer\n")
    assert user.run("resume", run["id"], "-p", "More", code=None).out == "executor\nexecutor\n\n"


def test_a_reviewer_cannot_accept_a_regression_and_work_rejected_at_the_limit_is_kept_and_marked(user, crew):
    run = crew.queue("--wait", "--retries=1", executor='echo "$0"; echo broken > kept.txt', code=1)
    assert (run["state"], run["attempts"], run["verdict"]) == ("rejected", 2, "regression")
    assert [one["review"]["decision"] for one in run["rounds"]] == ["accept", "accept"]
    assert all(text in crew.log(run["id"], 4) for text in ("tests/kept passed before the change", "\n-kept\n+broken\n"))
    assert (crew.work(run["id"]), user.lab(run["id"])["run"]) == ({"word.txt", "kept.txt"}, "rejected")
    assert "rejected" in user.run("list").out and "has not succeeded (rejected)" in user.run("apply", run["id"]).err


@pytest.mark.slow
def test_work_that_makes_the_tests_hang_is_not_accepted(crew):
    crew.project.commit({"tests/kept": "[ ! -e slow ] || sleep 99\n"})
    run = crew.queue("--wait", "--retries=0", "--timeout=4", executor="touch slow", code=1)
    assert run["state"] == "rejected" and "no longer finish" in run["rounds"][0]["evidence"]["objections"][0]


@pytest.mark.parametrize(
    ("scripts", "stage", "code", "said"),
    [
        ({"planner": """result='{"summary": "None.", "steps": []}'"""}, "planning", "invalid_result", "$.steps"),
        ({"planner": "result="}, "planning", "missing_result", "patchlab-result.json"),
        ({"planner": "echo No credit; exit 3"}, "planning", "tool_failed", "code 3. No credit"),
        ({"executor": """result='{"status": "blocked", "summary": "Why?"}'"""}, "executing", "blocked", "Why?"),
        ({"reviewer": """result='{"decision": "reject"}'"""}, "reviewing", "invalid_result", "needs `reasons`"),
    ],
)
def test_a_bad_result_fails_the_run_with_its_stage_and_cause(user, crew, scripts, stage, code, said):
    run = crew.queue("--wait", code=1, **scripts)
    assert (run["state"], run["failure"]["stage"], run["failure"]["code"]) == ("failed", stage, code)
    assert said in run["failure"]["cause"] and user.containers() == []
    assert crew.work(run["id"]) == (set() if stage == "planning" else {"word.txt"})


def test_the_repositorys_settings_need_trust_and_give_each_role_its_tool_prompt_and_timeout(user, crew):
    user.run("init", crew.project)
    assert "Nothing in" in user.run("trust", crew.project).err
    settings = json.loads(crew.project.read(".patchlab.json"))
    settings["run"]["planner"] = {"tool": "printer", "prompt": "Be habit-1."}
    settings["run"]["executor"] = {"tool": "scripted", "timeout": "2s"}
    crew.project.commit({".patchlab.json": json.dumps(settings)})
    printing = 'echo "$0"; tag=$(echo "$0" | grep -o "result-[0-9a-f]*" | tail -1); '
    crew.add("printer", printing + """echo "<$tag>"' {"summary": "Said.", "steps": ["x"]}'"</$tag>"; exit; """)
    refused = user.run("run", "Mend", cwd=crew.project, code=1).err
    assert "run.planner.prompt: Be habit-1." in refused and user.json("list") == []

    run = crew.queue("--wait", "--allow-untrusted-manifests", tool=None, executor="hold", code=1)
    assert (run["plan"]["summary"], run["tools"]["reviewer"]) == ("Said.", "scripted")
    assert "habit-1" in crew.log(run["id"], 1)
    assert (run["failure"]["stage"], run["failure"]["code"], crew.work(run["id"])) == (
        "executing",
        "timeout",
        {"word.txt"},
    )


@pytest.mark.slow
def test_a_run_keeps_the_settings_that_it_was_queued_with(user, crew):
    def settings(colour):
        return {".patchlab.json": json.dumps({"requirements": {"environment_variables": {"COLOUR": colour}}})}

    crew.project.commit(settings("red") | {"tests/word": 'grep -q right word.txt && [ "$COLOUR" = red ]'})
    user.run("trust", crew.project, "--yes")
    lab = crew.queue(planner="hold", executor="echo $COLOUR")["id"]
    crew.await_hold(lab, "planning")
    crew.project.commit(settings("blue"))
    user.run("trust", crew.project, "--yes")
    assert user.error("stop", lab)["code"] == "lab_busy"
    crew.release(lab)
    assert (crew.wait(lab)["verdict"], crew.log(lab, 2)) == ("verified", "red\n")


def test_a_race_across_two_repositories_is_won_on_the_evidence(user, crew):
    other = user.repository("other")
    crew.add("idle", "cd project; executor='echo wrong > word.txt'; ")
    crew.add("keen", "cd project; executor='echo more > ../other/new.txt'; ")
    sources = [f"--source={crew.project}", "--mount=project", f"--source={other}", "--mount=other"]
    flags = ["--tool=idle", "--tool=keen", "--name=race", "--network=none", "--test=cd project && sh run.sh"]
    run = user.json("run", "Mend", *sources, *flags, "--retries=0", "--wait")
    assert [(one["tools"]["executor"], one["state"], one["verdict"]) for one in run["race"]] == [
        ("keen", "succeeded", "verified"),
        ("idle", "rejected", "unproven"),
    ]
    idle = run["race"][1]["rounds"][0]["evidence"]
    assert idle["objections"] == ["The work changes no file."] and "before and after: tests/word" in idle["reason"]
    assert other.git("show", f"patchlab/{run['id']}:new.txt") == "more" and user.lab(run["id"])["name"] == "race-2"
    assert "The race, best first" in user.run("runs", "race-1").out


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["Mend", "--tool=shell"], "usage"),
        ([" ", "--tool=scripted"], "usage"),
        (["Mend", "--tool=scripted", "--reviewer=nobody"], "unknown_tool"),
        (["Mend", "--tool=scripted", "--tool=nobody"], "unknown_tool"),
        (["Mend"], "no_tool"),
    ],
)
def test_a_task_that_cannot_run_is_refused_before_it_is_queued(user, crew, arguments, code):
    assert user.json("run", *arguments, cwd=crew.project, code=2 if code == "usage" else 1)["error"]["code"] == code
    assert (user.json("list"), crew.project.lab_refs()) == ([], [])
