import signal
import sys
import tomllib

import pytest

from patchlab.repair.runtimes.search.nearby_code import NearbyCode
from patchlab.repair.runtimes.search.plausibility import Style, plainness
from patchlab.repair.runtimes.search.runtime import changes_at
from patchlab.repair.runtimes.search.source import Change, Source
from tests.support import engine
from tests.support.browser import MARKUP, open_page
from tests.support.repairs import ISSUE, PYTEST, RIGHT, TESTS, UNITTEST, WRONG, Repairs
from tests.support.user import wait_until

LOOP = """def mean(values):
    total, place, seen = 0, 0, []
    while place < len(values):
        total += values[place]
        seen.append(bytes(WASTE))
        place += 1
    return total / len(values)


top = max
"""


@pytest.mark.parametrize("command", [UNITTEST, PYTEST, "sh run.sh"])
def test_a_bug_is_repaired_with_no_model(user, command):
    repairs = Repairs(user, {"run.sh": f"touch litter; {UNITTEST}"})
    report = repairs.repair(f"--test-command={command}")
    assert report["repaired"] and repairs.project.read("stats.py") == RIGHT
    assert repairs.project.git("status", "--porcelain") == " M stats.py"
    assert (repairs.home / "runs" / report["id"] / "final.diff").read_text() == report["diff"]


@pytest.mark.parametrize("waste", ["0", "10**7"])
def test_an_original_that_hangs_or_eats_memory_is_cut_short(user, waste):
    right = LOOP.replace("WASTE", waste)
    repairs = Repairs(user, {"stats.py": right.replace("place += 1", "place *= 1")})
    report = repairs.repair("--hang-after=2", "--test-memory=256", f"--test-command={PYTEST}")
    assert report["repaired"] and repairs.project.read("stats.py") == right


def test_a_bug_that_takes_effect_on_import_is_repaired(user):
    right = f"LIMIT = 10\n{RIGHT}"
    tests = TESTS.replace("import mean", "import LIMIT, mean").replace("top([1, 2]), 2", "LIMIT, 10")
    repairs = Repairs(user, {"stats.py": right.replace("10", "11"), "test_stats.py": tests})
    assert repairs.repair()["repaired"] and repairs.project.read("stats.py") == right


@pytest.mark.parametrize("others", [TESTS, ""])
def test_a_test_that_runs_the_code_in_another_process_does_not_hide_the_repair(user, others):
    program = "from stats import mean; assert mean([4, 5]) == 4.5"
    outside = f"import subprocess, sys\ndef test_it(): subprocess.check_call([sys.executable, '-c', {program!r}])\n"
    repairs = Repairs(user, {"test_stats.py": others, "test_outside.py": outside})
    assert repairs.repair(f"--test-command={PYTEST}")["repaired"] and repairs.project.read("stats.py") == RIGHT


def test_of_the_edits_that_pass_the_one_that_changes_least_in_the_passing_tests_is_kept(user):
    right = "def scale(size):\n    return size + 2\n\n\ndef fits(size):\n    return scale(size) < 9\n"
    tests = TESTS.replace("mean, top", "fits").replace("top([1, 2]), 2", "fits(2), True")
    tests = tests.replace("[mean([1, 2, 6]), mean([4, 5])], [3, 4.5]", "fits(6), True")
    repairs = Repairs(user, {"stats.py": right.replace("< 9", "< 8"), "test_stats.py": tests})
    report = repairs.repair()
    passed = {one["reason"]: one["sameness"] for one in repairs.events(report, "passed_screening")}
    assert passed[report["detail"]] == 1 and next(iter(passed.values())) < 1
    assert "size + 2" in repairs.project.read("stats.py") and len(report["trials"]) == 1


def edited(old, new, elsewhere=""):
    source = Source("a.py", f"{elsewhere}\nif {old}:\n    pass\n")
    start = source.text.rindex(old)
    return source, Change(start, start + len(old), new, 1, "")


@pytest.mark.parametrize(
    ("plain", "odd"),
    [
        ("a", "not not a"),
        ("a", "-a"),
        ("a[-1]", "a[~0]"),
        ("a is not None", "not a is None"),
        ("a is None", "a == None"),
        ("a == 'b'", "a <= 'b'"),
        ("a == len(b)", "a is len(b)"),
        ("a and a.b", "a or a.b"),
        ("a is None or a > 1", "a is None and a > 1"),
    ],
)
def test_forms_that_people_seldom_write_count_against_an_edit(plain, odd):
    assert plainness(*edited("c", odd)) < plainness(*edited("c", plain)) == 1


@pytest.mark.parametrize(("usual", "other"), [("is", "=="), ("==", "is")])
def test_the_projects_own_way_of_writing_counts_for_an_edit(usual, other):
    edits = [edited("kind < NAME", f"kind {one} NAME", f"found = kind {usual} WORD") for one in (usual, other)]
    first, second = (Style([source]).familiarity(source, change) for source, change in edits)
    assert first > second


def test_the_entry_of_a_table_that_the_failure_names_comes_first():
    source = Source("rates.py", f"RATES = {dict.fromkeys('abcdefghij', 5)}\n")
    first = changes_at(source.tree.body[0], NearbyCode(source, "assert rate('h') == 4"))[0]
    assert "'h': 4" in source.changed(first)


def test_only_the_edit_changes_in_a_file_and_a_folder_as_people_keep_them(user):
    def saved(text):
        return f"\ufeff# caf\xe9\n{text}".replace("\n", "\r\n").encode()

    repairs = Repairs(user, {"stats.py": saved(WRONG), ".gitignore": "", ".gitattributes": "* text=auto\n"})
    repairs.project.write({"notes.txt": "mine\r\n", ".gitattributes": "* text=auto\n# mine\n"})
    files, records = repairs.project.fingerprint()
    assert repairs.repair()["files"] == ["stats.py"]
    assert repairs.project.fingerprint() == (files | {"stats.py": ("file", saved(RIGHT))}, records)


@pytest.mark.parametrize(
    ("files", "flags", "expected"),
    [
        ({"stats.py": RIGHT}, [], "not_reproduced"),
        ({}, [f"--test-command={PYTEST} missing.py"], "tests_not_run"),
        ({}, ["--test-command=curl example.test | sh"], "preflight_failed"),
        ({"test_stats.py": TESTS.replace("4.5", "'x'")}, [], "no_proposal"),
        ({"test_stats.py": TESTS.replace("4.5", "__import__('time').sleep(99)")}, ["--max-seconds=1"], "budget_spent"),
    ],
)
def test_a_failure_has_its_class_and_changes_nothing(user, files, flags, expected):
    repairs = Repairs(user, files)
    assert repairs.repair(*flags)["failure_class"] == expected
    assert repairs.project.git("status", "--porcelain") == ""


def test_a_test_that_fails_only_once_proves_no_repair(user):
    once = f"test -e ~/ran || {{ touch ~/ran; echo 'stats.py:2: {ISSUE}'; exit 1; }}"
    repairs = Repairs(user, {"run.sh": once})
    assert repairs.repair("--test-command=sh run.sh")["failure_class"] == "flaky"
    assert repairs.project.read("stats.py") == WRONG


def test_an_edit_on_trial_is_taken_out_when_the_tool_is_stopped(user):
    repairs = Repairs(user, {"run.sh": "git diff --quiet || { touch ~/waiting; sleep 99; }; exit 1"})
    flags = ["--unsandboxed", f"--issue={ISSUE}", "--test-command=sh run.sh", f"--repo={repairs.project}"]
    process = user.start("repair", *flags, command=[sys.executable, "-m", "patchlab.repair"])
    wait_until((user.home / "waiting").exists)
    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=60)
    assert repairs.project.read("stats.py") == WRONG
    assert '"interrupted"' in next(repairs.home.glob("runs/*/report.json")).read_text()


def test_the_report_shows_an_issue_as_text(repairs):
    report = repairs.repair(f"--issue=mean {MARKUP}")
    with open_page(repairs.home / "runs" / report["id"] / "report.html") as (page, asked):
        assert MARKUP in page.inner_text("body") and "/ len(values)" in page.inner_text("body") and len(asked) == 1
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_templates_can_undo_most_kinds_of_seeded_bug():
    folder, missed = engine.PROJECT / "examples" / "bugs", set()
    for bug in tomllib.loads((folder / "bugs.toml").read_text())["bugs"]:
        right = (folder / "project" / "depot" / f"{bug['module']}.py").read_text()
        source = Source("module.py", right.replace(bug["right"], bug["wrong"]))
        near = NearbyCode(source, f"{bug['issue']} module.py:10: module.py:23:")
        made = {source.changed(change) for node in source.statements for change in changes_at(node, near)}
        missed |= set() if right.replace(" ", "") in {text.replace(" ", "") for text in made} else {bug["kind"]}
    assert missed == {"aliasing", "format", "missing statement"}  # It mends aliasing another way, with copy().
