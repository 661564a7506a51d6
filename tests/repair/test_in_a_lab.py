"""The bundled manifest, on real Podman."""

import json
import sys

import pytest
from ruamel.yaml import YAML

from tests.support.engine import PROJECT
from tests.support.repairs import FILES, FIX, ISSUE, RIGHT, WRONG
from tests.support.scripted_model import call

TEST = "--test-command=python3 -m unittest"

pytestmark = pytest.mark.xdist_group("repair")


@pytest.fixture
def project(user):
    user.configure("ca_certificates: [/etc/ssl/certs/ca-certificates.crt]\n")
    return user.repository(files=FILES)


def test_a_chat_goes_from_a_plan_to_a_gated_apply_and_outlives_its_sandbox(user, project):
    # `search` needs neither the models' libraries nor embeddings, which are most of the image's build.
    manifest = YAML(typ="safe").load(PROJECT / "tool_manifests/repair.yaml")
    recipe = manifest["dockerfile"]
    recipe["pip"] = [name for name in recipe["pip"] if not name.startswith(("deepagents", "langchain", "genai"))]
    recipe["install"] = [step.replace("$tool/bin/pip install", "false") for step in recipe["install"]]
    user.write(".config/patchlab/tools/repair.yaml", json.dumps(manifest))
    (user.folder / "first").write_text(
        f"/mode plan\n/plan set find it; mend it\n{ISSUE}\ngo ahead\n/checkpoint found\n/diff review\n/apply check\n"
        "/gate reviewed\n/apply\n/verify\n/gate applied\n"
    )
    (user.folder / "second").write_text("/plan\n/rewind\n/verify\n")
    flags = ["--tool=repair", "--name=chat", "--network=none", "--context=first", "--context=second"]

    def converse(*arguments):
        terminal = user.at_terminal(*arguments)
        terminal.timeout = 600
        return terminal.read()

    said = converse("create", project, *flags, "--", TEST, "--script=~/context/first")
    assert "The tests pass." in said and "Passed: applied" in said, said
    (lab,) = user.json("list")
    assert project.git("show", f"{lab['branch']}:stats.py") + "\n" == RIGHT and project.read("stats.py") == WRONG

    said = converse("resume", "chat", "--", TEST, "--script=~/context/second")
    assert "Resumed chat" in said and "2. mend it" in said and "The tests fail." in said, said
    assert user.run("patch", "chat").out == ""

    kept = sorted(user.state.glob("labs/*/**/repair/chats/*.jsonl"))[-1]
    offline = {"command": [sys.executable, "-m", "patchlab.repair"], "code": 1}
    gated = json.loads(user.run("transcript", kept, "--gate=reviewed", "--gate=applied", "--json", **offline).out)
    assert gated["missed"] == ["applied: the last diff is not applied"]


@pytest.mark.slow
def test_a_model_repairs_through_the_gateway_and_the_projects_python_is_left_alone(user, project, model):
    project.commit({"requirements.txt": "", "click.py": "raise SystemExit('The project has shadowed the tool.')\n"})
    server = model(call("RepairPlan", cause="It multiplies.", edits=[FIX]))
    flags = ["--tool=repair", "--allow-private-host=model.test", "--env=PYTHONPATH=.", "--json", "-p", ISSUE]
    tool = [TEST, "--model=mock", f"--base-url=http://model.test:{server.port}/v1"]
    lab = json.loads(user.run("create", project, *flags, "--", *tool).out)["id"]
    assert project.git("show", f"patchlab/{lab}:stats.py") + "\n" == RIGHT
    (report,) = user.state.glob(f"labs/{lab}/**/repair/runs/*/report.json")
    assert json.loads(report.read_text())["repaired"]
    user.run("resume", lab, "--no-interactive")
    assert "deepagents" not in user.shell(lab, "python -m pip list")

    # Their words tie, so that only their meaning can tell these two apart.
    user.shell(lab, "echo 'def show(): puppy = kitten' > a.py; echo 'def show(): invoice = money' > b.py")
    for issue, path in (("show dogs and cats", "a.py"), ("show payments and bills", "b.py")):
        assert json.loads(user.shell(lab, f"patchlab-repair locate --issue '{issue}'"))[0]["path"] == path
