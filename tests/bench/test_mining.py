import json
import shutil

import pytest

from patchlab.bench import history
from patchlab.bench.task import InvalidTask
from patchlab.workspace.sources import resolve_sources
from patchlab.workspace.store import Store
from tests.support.engine import BASE_IMAGE
from tests.support.suites import TEST, Tasks, mend, wrong_words
from tests.support.user import here


def test_each_commit_makes_a_task_or_has_a_reason_and_is_tried_only_once(user):
    project = wrong_words(user)
    project.commit({"tests/broken": "false\n"}, "Only a test")
    project.commit({"README.md": "Words.\n"}, "Only words")
    project.commit({"more.txt": "", "tests/true": "true\n"}, "Proves nothing")
    project.git("switch", "-qc", "topic")
    project.commit({"tests/one": "grep -q right one.txt\n"}, "Show that one is wrong")
    project.commit({"one.txt": "right\n"}, "Put it right")
    project.commit({}, "Apply suggestions from code review")
    project.commit({}, "mend `one`")
    project.git("switch", "-q", "main")
    project.git("merge", "--no-ff", "topic", "-m", "Merge pull request #7 from somebody/topic\n\nMend one")
    before = project.fingerprint()

    found = user.bench("mine", project, "--out=tasks", TEST, f"--image={BASE_IMAGE}")
    assert (found["candidates"], found["new"], found["valid"]) == (5, 5, 1)
    assert {one["title"]: one["reason"][:33] for one in found["rejected"]} == {
        "Proves nothing": "No test goes from failing to pass",
        "Only words": "It changes no test.",
        "Only a test": "It changes tests, but no code.",
        "First": "It has no parent here, so there i",
    }
    task = Tasks(user)("show", found["tasks"][0][-10:-3])
    assert (task["fail_to_pass"], task["pass_to_pass"]) == (["tests/one"], ["tests/kept", "tests/true"])
    assert task["prompt"].startswith("# Mend one\n\nShow that one is wrong\n\nPut it right\n\nMake this change")
    assert (project.fingerprint(), user.containers(), list(user.state.glob("evidence/*"))) == (before, [], [])

    mend(project, "two")
    again = user.bench("mine", project, "--out=tasks", TEST, f"--image={BASE_IMAGE}")
    assert (again["candidates"], again["new"], again["valid"], again["rejected"]) == (6, 1, 2, found["rejected"])

    shutil.rmtree(user.folder / "tasks" / "tasks" / found["tasks"][0])
    after = user.bench("mine", project, "--out=tasks", TEST, f"--image={BASE_IMAGE}")
    assert (after["new"], after["valid"], after["rejected"][0]["reason"][:20]) == (0, 1, "Its task was deleted")


def test_an_unfair_test_can_be_left_out(tasks):
    def edit(**fields):
        path = tasks.folder("two") / "task.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | fields))
        (result,) = tasks("validate", "--update", "--task", tasks.ids["two"])["results"]
        return result["reason"], tasks("show", tasks.ids["two"])["pass_to_pass"]

    reason, kept = edit(pass_to_pass=[])
    assert "left_out" in reason and kept == ["tests/kept", "tests/one"]
    assert edit(left_out=["tests/one"]) == ("updated", ["tests/kept"])


def test_a_flaky_test_is_reported_and_not_counted(user):
    project = wrong_words(user)
    project.commit({"tests/luck": "echo >> /tmp/runs; test $(wc -l < /tmp/runs) != 2\n"})
    mend(project, "one")
    user.bench("mine", project, "--out=tasks", TEST, "--max-commits=1")
    task = Tasks(user)("show", "project")
    assert (task["flaky"], task["fail_to_pass"], task["pass_to_pass"]) == (
        ["tests/luck"],
        ["tests/one"],
        ["tests/kept"],
    )


def test_bad_input_is_named_and_nothing_is_overwritten(user, project):
    def error(*arguments, code=1):
        return user.bench(*arguments, code=code)["error"]["code"]

    assert error("mine", project, "--out", project) == "not_empty"
    assert error("mine", user.home, "--out=tasks") == "invalid_source"
    assert error("mine", user.repository("new", commit=False), "--out=tasks") == "no_history"
    assert error("list", project) == "no_suite"
    project.commit({".patchlab.json": json.dumps({"requirements": {"system_packages": ["jq"]}})})
    assert error("mine", project, "--out=tasks") == "untrusted"
    assert not (user.folder / "tasks").exists()


@pytest.fixture
def draft(user):
    store = Store(here(), user.folder / "store")
    store.create()

    def draft(folder):
        (source,) = resolve_sources(here(), [(folder, ".")])
        store.borrow_from(source.host)
        commit = history.commits_of(source.host, "HEAD", 1)[0]
        return history.draft(store, source, commit, history.TaskOptions(tests=("true",)))

    draft.store = store
    return draft


def test_the_base_has_submodules_and_no_secrets(user, draft):
    project, library = wrong_words(user, ["one"]), user.repository("library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library, "library")
    project.commit({".env": "KEY=1\n", "deploy.pem": "-----BEGIN PRIVATE KEY-----\n", "public.pem": "A certificate\n"})
    project.write({".env": "KEY=2\n"})
    mend(project, "one")
    bundle = draft(project.path)
    assert {"library/a.txt", "public.pem", ".env", "deploy.pem"} & {*draft.store.paths(bundle.task.base)} == {
        "library/a.txt",
        "public.pem",
    }
    assert b"KEY" not in bundle.oracle + bundle.hidden_tests


def test_dependencies_come_from_the_last_commit_that_changed_them_and_never_from_a_later_one(user, draft):
    project = wrong_words(user)
    project.commit({"requirements.txt": "six\n"})
    wanted, found = project.git("rev-parse", "HEAD^{tree}"), []
    for word in ("one", "two"):
        project.write({"requirements.txt": "six\nidna\n"} if word == "two" else {})
        mend(project, word)
        found.append(draft(project.path))
    assert [one.task.setup.tree for one in found] == [wanted, wanted]
    assert history.with_own_dependencies(draft.store, found[0]) is None
    own = history.with_own_dependencies(draft.store, found[1]).task
    assert [change.path for change in draft.store.changes(own.base, own.setup.tree)] == ["requirements.txt"]


def test_a_merge_of_several_pull_requests_is_not_one_change(user, draft):
    project = wrong_words(user)
    project.git("switch", "-qc", "stable")
    mend(project, "one", "Mend one (#1)")
    mend(project, "two", "Mend two (#2)")
    project.git("switch", "-q", "main")
    project.git("merge", "--no-ff", "--no-edit", "stable")
    with pytest.raises(InvalidTask, match="2 pull requests"):
        draft(project.path)


MESSAGE = """Round totals to cents (#41)

`total()` was off for `total([0.1, 0.2])`. It now uses `round(sum(prices), digits)`, so
return round(sum(prices), digits)
is all there is to it. See [the
manual](https://example.test/manual), https://example.test/pull/41 and 1a2b3c4d.

```diff
-    return sum(prices)
+    something else
```

Fixes #40
Closes https://example.test/issues/39
Signed-off-by: Test User <user@example.test>
"""


def test_the_prompt_says_what_is_wanted_and_not_how(user, draft):
    project = user.repository(
        files={"shop/cart.py": "def total(prices):\n    return sum(prices)\n", "shop/CHANGES.md": ""}
    )
    files = {
        "shop/cart.py": "def total(prices, digits=2):\n    return round(sum(prices), digits)\n",
        "shop/test_cart.py": "def test_it():\n    assert total([0.1, 0.2]) == total([0.3], digits=1)\n",
        "shop/test_tax.py": "from tax import rates\n",
        "shop/tax/__init__.py": "",
        "shop/unseen.py": "",
        "shop/CHANGES.md": "- Totals are rounded. {pr}`41`\n",
    }
    project.commit(files, MESSAGE)
    bundle = draft(project / "shop")
    assert bundle.prompt.partition("\n\nMake this")[0] == (
        "# Round totals to cents\n\n`total()` was off for `total([0.1, 0.2])`. It now uses `[...]`, so\n[...]\n"
        "is all there is to it. See the\nmanual, and.\n\nThe changelog describes it so:\n\n- Totals are rounded.\n\n"
        "The tests use these new names: `digits`.\n\nThe tests expect these new files: `tax/__init__.py`."
    )
    assert (bundle.task.folder, bundle.hidden_tests.count(b"diff --git a/test_cart.py")) == ("shop", 1)


def test_finding_no_task_is_a_failure_and_the_reasons_are_kept(user, project):
    assert user.bench("mine", project, "--out=tasks", TEST, code=1)["valid"] == 0
    assert len(user.bench("list", "tasks", "--rejected")) == 1


def test_tasks_carry_the_projects_recipe_which_old_commits_lack_and_another_machine_asks_about(user):
    project = wrong_words(user)
    project.commit({"tests/ready": 'test "$FROM_RECIPE" = yes && test -e ~/prepared\n'})
    mend(project, "one")
    recipe = {"containerEnv": {"FROM_RECIPE": "yes"}, "postCreateCommand": "sh .devcontainer/prepare.sh"}
    project.write(
        {".devcontainer/devcontainer.json": json.dumps(recipe), ".devcontainer/prepare.sh": "touch ~/prepared"}
    )
    user.run("trust", project, "--yes")
    user.bench("mine", project, "--out=tasks", TEST, "--max-commits=1")
    tasks = Tasks(user)
    assert tasks("show", "project")["pass_to_pass"] == ["tests/kept", "tests/ready"]

    tasks("export", "--format=swebench", "--out=tasks.jsonl")
    shutil.rmtree(project.path)
    shutil.rmtree(user.state / "trust")
    assert tasks.run("true", code=1)["error"]["code"] == "untrusted"
    assert user.bench("import", "tasks.jsonl", "--out=more", code=1)["error"]["code"] == "untrusted"
    agent = "sh tests/ready && test ! -e .devcontainer && echo right > one.txt"
    assert tasks.run(agent, "--allow-untrusted-manifests")["solved"] == 1


@pytest.mark.slow
def test_a_recipes_image_never_holds_a_later_commits_code(user):
    project = wrong_words(user)
    project.commit({"Containerfile": f"FROM {BASE_IMAGE}\nCOPY one.txt /built-on\n"})
    mend(project, "one")
    user.run("trust", project, "--yes")
    user.session(project, "grep right /built-on")
    user.bench("mine", project, "--out=tasks", TEST, "--max-commits=1")
    assert Tasks(user).attempt("one", "cat /built-on")["log"].strip() == "wrong"
