"""Runs whose work changes what tests expect, and runs that get nowhere."""

from tests.support.crew import REJECT

NAMING = """result='{"decision": "accept", "removed_on_purpose": ["tests/kept"]}'"""


def test_a_reviewer_may_let_an_updated_test_through_and_only_the_user_makes_that_verified(user, crew):
    login = "authentication: {method: environment_variables, variable_names: [BUILDER_KEY]}\nhosts: [allowed.test]\n"
    crew.add("builder", more=login)
    scripts = {"executor": "echo $BUILDER_KEY; sed -i 's/^kept/held/; s/q kept/q held/' kept.txt tests/kept"}
    flags = ["--wait", "--reviewer=scripted", "--env=BUILDER_KEY=made-up-key"]
    run = crew.queue(*flags, tool="builder", reviewer='echo "$0 $BUILDER_KEY"', **scripts)
    assert (run["state"], run["attempts"], run["verdict"]) == ("succeeded", 1, "tests_changed")
    reviewed = crew.log(run["id"], 3)
    assert "grep -q kept kept.txt | grep -q held kept.txt" in reviewed
    assert (crew.log(run["id"], 2), "made-up-key" in reviewed) == ("made-up-key\n", False)
    assert user.error("apply", run["id"], "--require-verified")["code"] == "not_verified"
    assert user.verify(run["id"], "--accept=tests/kept", "--reruns=0")["verdict"] == "verified"
    user.run("apply", run["id"], "--require-verified")


def test_a_reviewer_must_name_a_test_that_is_removed(crew):
    executor = "rm -f kept.txt tests/kept; echo $PATCHLAB_ATTEMPT > attempt"
    run = crew.queue("--wait", executor=executor, reviewer=f"[ $PATCHLAB_ATTEMPT = 1 ] || {NAMING}")
    assert (run["state"], run["attempts"], run["verdict"]) == ("succeeded", 2, "regression")


def test_a_run_stops_when_a_retry_gives_the_same_work(user, crew):
    run = crew.queue("--wait", "--retries=5", reviewer=REJECT, code=1)
    assert (run["state"], [one["repeats"] for one in run["rounds"]]) == ("rejected", [None, 1])
    assert (len(user.json("evidence")), len(user.record(run["id"])["sessions"])) == (1, 4)
    assert "same work as in attempt 1" in user.run("runs", run["id"]).out
