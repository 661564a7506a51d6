import json

import pytest

from tests.support.repairs import FIX, ISSUE, RIGHT, WRONG
from tests.support.scripted_model import call

APPLY = "/diff review\n/apply check\n/apply\n"


def hooks(**commands):
    listed = {moment: [{"command": command}] for moment, command in commands.items()}
    return {".patchlab/repair/hooks.json": json.dumps({"hooks": listed})}


def test_a_diff_is_applied_only_after_its_review_and_check(repairs):
    assert "First: /diff review" in repairs.chat(f"{ISSUE}\n/apply", code=1).err
    assert "First: /apply check" in repairs.chat("/diff review\n/apply", "--continue", code=1).err
    assert "First: /approve" in repairs.chat("/apply check\n/reject apply no\n/apply", "--continue", code=1).err
    assert "not applied" in repairs("transcript", "--gate=applied", code=1).out
    assert "it was rejected" in repairs("transcript", "--gate=reviewed", code=1).out
    assert repairs.project.read("stats.py") == WRONG

    repairs.project.write({"stats.py": WRONG + "\n\n# Mine.\n"})
    assert "Changed since the run" in repairs.chat("/approve apply yes\n/apply", "--continue", code=1).err
    repairs.project.write({"stats.py": WRONG})
    repairs.chat("/apply\n/gate applied", "--continue")
    assert repairs.project.read("stats.py") == RIGHT
    metrics = json.loads(repairs("transcript", "--gate=applied", "--gate=cost=0", "--json").out)["metrics"]
    assert (metrics["runs"], metrics["validated"], metrics["apply_rate"]) == (1, 1, 0.2)


def test_a_diff_outlasts_a_run_that_fails_and_its_removal_by_hand_is_noticed(repairs):
    said = repairs.chat(f"{ISSUE}\n/budget seconds 0\nAnother\n/trace", "--max-responses=7", code=1).out
    assert "budget_spent" in said and "still waiting" in said and "The last diff is not applied" in said
    assert "responses 7" in repairs.chat(f"{APPLY}/gate applied\n/verify\n/budget", "--continue").out
    repairs.project.write({"stats.py": WRONG + "\n\n# Mine.\n"})
    assert "not applied" in repairs.chat("/gate applied", "--continue", code=1).err
    assert "The tests fail" in repairs.chat("/verify", "--continue", code=1).err


def test_a_projects_command_cannot_lift_the_users_budget(repairs, model):
    repairs.project.commit({".patchlab/repair/commands/big.md": "---\nmax-responses: -1\n---\nMend the mean."})
    server = model(call("RepairPlan", cause="It multiplies.", edits=[FIX]))
    flags = ["--model=mock", "--no-live-check", "--max-responses=0", "--base-url", server.url("openai")]
    assert "Not repaired" in repairs.chat("/big", *flags, code=1).out and not server.seen


def test_every_command_in_the_help_answers(repairs):
    names = [line.split()[0] for line in repairs.chat("/help").out.splitlines() if line.startswith("  /")]
    lines = [ISSUE, *(name for name in names if name != "/clear"), "/clear", "/stauts"]
    done = repairs("chat", "--unsandboxed", "--test-command=python -m unittest", stdin="\n".join(lines).encode())
    complaints = [line.removeprefix("Error: ") for line in done.err.splitlines() if line.startswith("Error")]
    expected = [
        "No task",
        "The tests fail",
        "It cannot be applied",
        "Use it",
        "Use it",
        "No diff",
        "There is no checkpoint",
        "There is no c",
    ]
    assert len(names) > 30 and all(one.startswith(start) for one, start in zip(complaints, expected, strict=True))
    assert "Did you mean /status?" in complaints[-1]


def test_the_plan_feedback_profile_and_custom_command_reach_the_model(repairs, model):
    repairs.project.commit(
        {
            ".patchlab/repair/agents/careful.md": "\ufeff---\r\nsubagents: false\r\n---\r\nBe habit-1.\r\n",
            ".patchlab/repair/commands/fix/big.md": "---\ndescription: Too large\n---\nThe $ARGUMENTS is habit-2.",
        }
    )
    risky = FIX | {"new": "/ eval('len')"}
    server = model(call("RepairPlan", cause="It multiplies.", edits=[risky]))
    script = """/agent careful\n/plan set habit-3; done-4\n/plan done 2\n/feedback habit-5\n/checkpoint here
        /feedback gone-6\n/restore here\n/context add stats.py#top\n/permissions apply auto\n/fix:big mean\n/export"""
    out = repairs.chat(script, "--model=mock", "--no-live-check", "--base-url", server.url("openai")).out
    (asked,) = map(str, server.seen)
    assert all(text in asked for text in ("habit-1", "The mean is habit-2", "habit-3", "habit-5", 'lines="5-6"'))
    assert not any(text in asked for text in ("done-4", "gone-6", "localiser"))
    assert "Risk: high" in out and repairs.project.read("stats.py") == WRONG
    assert "apply\\_deferred" in next(repairs.home.glob("chats/*.md")).read_text()


@pytest.mark.parametrize(
    ("commands", "said"),
    [
        ({"UserPromptSubmit": "! grep -q large"}, "exit code 1"),
        ({"PreRun": """echo '{"decision": "block", "reason": "Not today"}'"""}, "Not today"),
        ({"PreApply": "echo Frozen; exit 2"}, "Frozen"),
    ],
)
def test_a_hook_blocks(repairs, commands, said):
    repairs.project.commit(hooks(**commands))
    done = repairs.chat(f"{ISSUE}\n{APPLY}", code=1)
    assert said in done.out + done.err and repairs.project.read("stats.py") == WRONG


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("hooks.json", '{"hooks": {"PreAply": []}}', "PreAply"),
        ("hooks.json", "", "hooks.json"),
        ("hooks.json", '{"hooks": {"PreRun": [], "PreRun": []}}', "PreRun is given twice"),
        ("agents/a.md", "---\nbase_url: http://other.test\n---\n", "only a flag can set base_url"),
        ("agents/a.md", "---\nattempts: many\n---\n", "attempts"),
    ],
)
def test_a_bad_file_is_named(repairs, name, text, said):
    repairs.project.commit({f".patchlab/repair/{name}": text})
    assert said in repairs.chat("/agent a", code=1).err


def test_a_transcript_that_a_kill_cut_short_goes_on(repairs):
    repairs.chat("/feedback kept")
    (path,) = repairs.home.glob("chats/*.jsonl")
    path.write_text(path.read_text() + '{"format": 1, "ti')
    for _ in range(2):
        assert "kept" in repairs.chat("/feedback", "--continue").out
    path.write_text("nonsense\n" + path.read_text())
    assert "damaged at line 1" in repairs("transcript", code=1).err
