"""`verify --base` and `--pr`."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from patchlab.errors import PatchlabError
from patchlab.planning.request import SessionRequest, StartingPoint
from patchlab.verify.branches import locate_branch, with_base_settings
from patchlab.verify.inputs import of_branch
from patchlab.verify.options import VerifyOptions
from tests.support.forge import Forge
from tests.support.suites import TEST, mend, wrong_words
from tests.support.user import Repository, here


@pytest.fixture
def project(user):
    """On the branch `fix`, which mends one word. `main` has since mended another."""
    project = wrong_words(user)
    project.git("switch", "-qc", "fix")
    mend(project, "one")
    project.git("switch", "-q", "main")
    mend(project, "two")
    project.git("switch", "-q", "fix")
    return project


def clone(project, *flags):
    folder = project.user.folder / "clone"
    project.git("clone", "--quiet", *flags, project.path.as_uri(), folder)
    return Repository(project.user, folder)


def set_up(source, base=None, ref=None, pr=None, **options):
    """All that comes before the sandboxes."""
    request = SessionRequest([(Path(source), None)], {"tool": "shell", "pull_request": pr})
    branch = locate_branch(here(), request, StartingPoint(ref, pr), base)
    request = with_base_settings(here(), request, branch)
    return of_branch(here(), os.urandom(4).hex(), branch, VerifyOptions(**options), request)


def changed(*arguments, **keywords):
    inputs = set_up(*arguments, **keywords)
    return inputs.store.changed_paths(inputs.patch.before, inputs.patch.after)


def refusal(*arguments, **keywords):
    with pytest.raises(PatchlabError) as caught:
        set_up(*arguments, **keywords)
    return caught.value


ONE = {"one.txt", "tests/one"}


def test_a_branch_is_judged_with_the_bases_settings_and_replayed_after_it_has_gone(user, project):
    project.git("switch", "-q", "main")
    project.commit({".patchlab.json": json.dumps({"requirements": {"environment_variables": {"WHOSE": "base"}}})})
    project.git("switch", "-q", "fix")
    own = {"requirements": {"environment_variables": {"WHOSE": "branch"}}}
    project.commit({".patchlab.json": json.dumps(own), "tests/whose": "test $WHOSE = base\n"})
    before, flags = project.fingerprint(), ["--allow-untrusted-manifests"]

    report = user.json("verify", project, "--base=main", TEST, "--reruns=0", *flags)
    classes = {"tests/one": "fail_to_pass", "tests/kept": "preserved", "tests/whose": "preserved"}
    assert (report["verdict"], {one["id"]: one["class"] for one in report["tests"]}) == ("verified", classes)
    assert "not by the branch's .patchlab.json" in report["notes"][1] and report["task"].startswith("Mend one")
    assert (project.fingerprint(), user.json("list")) == (before, [])

    project.git("switch", "-q", "--detach", "main~2")
    project.git("branch", "-D", "fix")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "--quiet", "--prune=now")
    again = user.json("verify", "--replay", report["id"], *flags)
    assert (again["trees"], {one["id"]: one["class"] for one in again["tests"]}) == (report["trees"], classes)


def test_a_pull_request_of_a_url_that_breaks_a_test_is_a_regression(user, project):
    project.git("rm", "-q", "kept")
    project.commit({".patchlab.json": json.dumps({"requirements": {"system_packages": ["jq"]}})})
    project.git("update-ref", "refs/pull/7/head", "HEAD")
    project.git("switch", "-q", "main")
    report = user.json("verify", project.path.as_uri(), "--pr=7", TEST, "--reruns=0", "--strict-trust", code=1)
    assert report["verdict"] == "regression"
    assert report["title"] == "project: pull request 7 against the remote's default branch"


@pytest.mark.slow
def test_a_verifier_gets_the_merge_base_and_the_commits_messages(user, project):
    script = "grep -q 'Mend one' ~/context/task.md && grep -q wrong two.txt && echo grep -q right one.txt > tests/more"
    user.add_tool("checker", f"prompt_command: {json.dumps(['sh', '-c', script, '{prompt}'])}\n")
    report = user.json("verify", project, "--base=main", TEST, "--verifier=checker", "--network=none")
    assert [one["class"] for one in report["tests"] if one["origin"] == "verifier"] == ["fail_to_pass"]


def test_uncommitted_changes_count_and_are_named_unless_a_commit_is_asked_for(project):
    project.write({"three.txt": "right\n", "new.txt": "", ".env": "KEY=1\n"})
    assert {*changed(project, "main")} == ONE | {"three.txt", "new.txt"}
    patch = set_up(project, "main").patch
    assert patch.unseen == [] and "new.txt" in patch.notes[1]
    assert {*changed(project, "main", "HEAD")} == ONE
    assert {*changed(project, "HEAD")} == {"three.txt", "new.txt"}


def test_a_detached_head_and_a_branch_that_is_not_checked_out_are_judged_alike(project):
    project.git("switch", "-q", "--detach")
    assert {*changed(project, "main")} == ONE
    project.git("switch", "-q", "main")
    assert {*changed(project, "main", "fix")} == ONE


def test_what_no_sandbox_would_hold_is_unseen(project):
    project.commit({".env": "KEY=1\n"})
    assert set_up(project, "main").patch.unseen == [".env"]
    assert set_up(project / "tests", "main").patch.unseen == [".env", "one.txt"]


def test_each_side_has_its_own_version_of_a_submodule(user, project):
    library = user.repository("library")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library, "library")
    project.commit()
    Repository(user, project / "library").commit({"a.txt": "newer\n"})
    project.commit()
    for ref in (None, "HEAD"):
        assert ({*changed(project, "HEAD~1", ref)}, set_up(project, "HEAD~1", ref).patch.unseen) == (
            {"library/a.txt"},
            [],
        )
    project.git("update-index", "--cacheinfo", f"160000,{'1' * 40},library")
    project.git("commit", "-qm", "A commit that the submodule lacks")
    assert refusal(project, "HEAD~1", "HEAD").code == "submodule_behind"


def test_what_cannot_be_compared_is_named(project):
    assert refusal(project, "nowhere").code == "unknown_ref"
    assert refusal(project, "fix").code == "nothing_to_verify"
    project.git("switch", "-q", "main")
    project.git("merge", "-q", "--no-edit", "fix")
    assert project.git("rev-parse", "--short=12", "main^1") in refusal(project, "main", "fix").hint
    project.git("switch", "-q", "--orphan", "apart")
    assert refusal(project, "main").code == "no_history"
    project.commit({"other": ""})
    assert refusal(project, "main").code == "no_merge_base"


def test_a_shallow_clone_is_used_only_if_it_shows_the_merge_base(project):
    shallow = clone(project, "--depth=1")
    assert "fetch-depth: 0" in refusal(shallow, "main").hint
    shallow.git("fetch", "-q", "--depth=1", "origin", "main:refs/remotes/origin/main")
    assert refusal(shallow, "main").code == "shallow_clone"
    shallow.git("fetch", "-q", "--depth=2", "origin", "main", "fix")
    assert {*changed(shallow, "main")} == ONE


def test_a_branch_gets_no_credit_for_what_only_the_bases_upstream_has(project):
    project.git("rebase", "-q", "main")
    copy = clone(project)
    copy.git("branch", "main", "origin/main")
    assert len(set_up(copy, "main").patch.notes) == 1
    copy.git("update-ref", "refs/heads/main", "main~1")
    assert {*changed(copy, "main")} == ONE and "behind origin/main" in set_up(copy, "main").patch.notes[-1]
    assert "two.txt" in changed(copy, copy.git("rev-parse", "main"))
    copy.git("update-ref", "refs/remotes/origin/main", "fix")
    assert {*changed(copy, "main")} >= ONE


def test_a_branch_gets_no_credit_for_a_merge_that_is_not_committed(project):
    project.git("merge", "-q", "--no-commit", "main")
    assert [{*changed(project, "main", ref)} for ref in (None, "HEAD")] == [ONE, ONE]


def test_the_forge_is_asked_for_the_target_of_a_pull_request_that_has_no_trial_merge(user, project, monkeypatch):
    project.git("switch", "-qc", "stacked")
    project.commit({"more.txt": ""})
    project.git("switch", "-q", "main")
    with Forge(user) as forge:
        for name, value in user.environment.items():
            monkeypatch.setenv(name, value)
        forge.host(project, "team/shop").git("update-ref", "refs/pull/100/head", "stacked")
        assert "give --base" in set_up(project, pr=100).patch.notes[-1]
        forge.add_pull("team/shop", "fix", "team/shop", "stacked", title="More", body="")
        assert {*changed(project, pr=100)} == {"more.txt"}


def test_a_pull_request_is_judged_against_what_its_target_has_now(project):
    project.git("switch", "-q", "main")
    copy = clone(project)
    before = copy.fingerprint()
    mend(project, "three")
    project.git("rebase", "-q", "main", "fix")
    project.git("update-ref", "refs/pull/7/head", "fix")
    project.git("switch", "-q", "main")
    assert [{*changed(copy, base, pr=7)} for base in (None, "main", "origin/main")] == [ONE] * 3

    project.git("switch", "-qc", "stacked", "fix")
    project.commit({"more.txt": ""})
    project.git("update-ref", "refs/pull/8/head", "HEAD")
    project.git("switch", "-q", "--detach", "fix")
    project.git("merge", "-q", "--no-ff", "--no-edit", "stacked")
    project.git("update-ref", "refs/pull/8/merge", "HEAD")
    project.git("switch", "-q", "main")
    assert {*changed(copy, pr=8)} == {"more.txt"}

    project.git("merge", "-q", "--no-ff", "--no-edit", "fix")
    project.commit({"later.txt": ""})
    assert {*changed(copy, pr=7)} == ONE
    assert (refusal(copy, pr=9).code, copy.fingerprint()) == ("unknown_pull_request", before)


def test_a_pull_request_gets_nothing_of_the_users_and_installs_only_with_consent(user, project):
    user.configure("defaults: {env: [TOKEN=made-up]}")
    project.commit({"requirements.txt": "six\n", ".patchlab/tools/shell.yaml": "not a manifest"})
    project.git("update-ref", "refs/pull/7/head", "fix")
    project.git("switch", "-q", "main")
    project.commit({".patchlab.json": json.dumps({"requirements": {"volume_mounts": [f"{user.home}:/data"]}})})
    copy = clone(project)
    user.run("trust", copy, "--yes")
    copy.git("switch", "-q", "fix")
    own, strangers = set_up(copy, "main"), set_up(copy, pr=7)
    assert (own.variables, len(own.plan.binds), own.plan.tool.scope) == ({"TOKEN": "made-up"}, 1, "bundled")
    assert (strangers.variables, strangers.plan.binds, strangers.plan.tool.scope) == ({}, [], "bundled")
    assert refusal(copy, pr=7, patched_dependencies=True).code == "untrusted"


@pytest.mark.parametrize(
    "flags", [["--from=fix"], ["--base=main", "--patch=x"], ["--pr=1", "--from=fix"], ["--base="], ["--pr=0"]]
)
def test_flags_that_do_not_go_together_are_refused(user, flags):
    user.run("verify", ".", *flags, code=2)


@pytest.mark.slow
def test_the_manuals_workflows_pass_actionlint():
    text = (Path(__file__).parents[2] / "documents" / "verify-branches.md").read_text()
    workflows = re.findall(r"(?s)```yaml\n(.*?)```", text)
    assert len(workflows) == 2
    for workflow in workflows:
        subprocess.run(["actionlint", "-"], input=workflow.encode(), check=True)
