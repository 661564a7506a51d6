import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.support.engine import PROJECT


def test_doctor_gives_a_fix_for_each_finding(user):
    assert {one["check"] for one in user.json("doctor") if one["status"] == "ok"} == {
        "git",
        "podman",
        "settings",
        "state",
    }
    user.configure("default_tool: nothing\n")
    findings = user.json("doctor", code=1, environment={"CONTAINER_HOST": f"unix://{user.folder}/none"})
    assert [one["check"] for one in findings if one["status"] == "problem"] == ["podman", "settings"]
    assert all(one["fix"] for one in findings if one["status"] != "ok")
    user.configure("notify_command: [/no/program]\n")
    assert "/no/program is not a program." in [one["message"] for one in user.json("doctor", code=1)]


def test_completion_offers_commands_tools_and_labs(user, project):
    def offered(line):
        variables = {"_PATCHLAB_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return [word.partition(",")[2] for word in user.run(environment=variables).out.split()]

    lab = user.session(project, "true", "--name=mine").id
    assert "_PATCHLAB_COMPLETE" in user.run("completion", "bash").out
    assert (offered("patchlab res"), offered("patchlab create --tool she")) == (["resume"], ["shell"])
    assert offered("patchlab diff ") == [lab, "mine"]


def test_the_schemas_accept_our_files_and_refuse_unknown_fields(user, project):
    user.run("init", project)
    samples = {
        "manifest": [YAML(typ="safe").load(path) for path in PROJECT.glob("tool_manifests/*")],
        "project": [json.loads(project.read(".patchlab.json"))],
        "configuration": [{"resource_limits": {"memory": "4g", "cpus": 2}, "defaults": {"port": [3000]}}],
    }
    for name, documents in samples.items():
        schema = user.json("schema", name)
        for document in documents:
            jsonschema.validate(document, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(documents[0] | {"unknown": 1}, schema)
