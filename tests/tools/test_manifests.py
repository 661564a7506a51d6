import re

import pytest

from patchlab.errors import PatchlabError
from patchlab.tools.discovery import discover
from tests.support.engine import PROJECT
from tests.support.user import here, manifest


def problem(name, repositories=()):
    with pytest.raises(PatchlabError) as caught:
        discover(here(), repositories).choose(name)
    return caught.value.message


def test_each_scope_outranks_the_one_before(user, project):
    assert discover(here()).choose("shell").scope == "bundled"
    user.write(".patchlab/tools/mine.yml", manifest("shell"))
    assert discover(here()).choose("shell").scope == "user"
    project.write({".patchlab/tools/shell.yaml": manifest("shell")})
    assert discover(here(), [project.path]).choose("shell").scope == "repository"


def test_two_of_one_name_in_one_scope_name_both_files(user):
    user.write(".patchlab/tools/one.yaml", manifest("twin"))
    user.write(".config/patchlab/tools/two.yaml", manifest("twin"))
    assert re.search("one.yaml and .*two.yaml", problem("twin"))
    roots = [user.repository(name, {".patchlab/tools/t.yaml": manifest("pair")}).path for name in "ab"]
    assert re.search("/a/.* and .*/b/", problem("pair", roots))


def test_a_broken_manifest_is_reported_and_stops_no_other(user):
    user.add_tool("broken", "launch_comand: [x]\n")
    listed = user.run("list-tools")
    assert "shell" in listed.out
    assert "broken.yaml:7: unknown field `launch_comand`; the nearest known one is `launch_command`" in listed.err


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("name: Not_A_Name", "lower-case"),
        ("launch_command: []", "launch_command"),
        ("launch_command: bash", "a list"),
        ('base_image: "x\\nRUN y"', "not an image name"),
        ("image_user: 'a; b'", "not a user name"),
        ("prompt_command: [x]", "{prompt}"),
        ("briefing: {files: [{path: ~/workspace/AGENTS.md, content: x}]}", "outside the workspace"),
        ("authentication: {method: file_copy}", "needs `copies`"),
        ("extractable_artifacts: [{name: a, container_path: a, type: file, archive_subpath: ../a}]", "relative"),
        ("extractable_artifacts: [{name: a, container_path: $X/a, type: file, archive_subpath: a}]", "only ~"),
    ],
)
def test_a_bad_field_is_named(user, field, expected):
    user.add_tool("bad", field + "\n")
    assert expected in problem("bad")


def test_the_manuals_example_loads(user):
    page = (PROJECT / "documents/tool-manifests.md").read_text()
    user.write(".patchlab/tools/my-tool.yaml", re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    assert discover(here()).choose("my-tool").manifest.prompt_command


def test_an_image_is_built_as_the_manifest_says_and_keys_enter_only_at_start(user, project):
    user.configure("base_image_overrides: {'unreachable/base:1': 'debian:trixie-slim'}\nca_certificates: [~/ca.pem]\n")
    user.write("ca.pem", "-----BEGIN CERTIFICATE-----\nbWFkZS11cA==\n-----END CERTIFICATE-----\n")
    fields = r"""
base_image: unreachable/base:1
image_user: builder
image_home: /srv/builder
dockerfile:
  install: ["echo \"$ODD\" > /odd\nid -un >> /odd"]
  environment: {ODD: 'a "b" $c \d', PATH: '/opt/x:$PATH'}
authentication: {method: environment_variables, variable_names: [MADE_UP_KEY, UNSET_KEY]}
validation: {command: [test, -s, /odd]}
"""
    user.add_tool("built", fields)
    script = "cat /odd; pwd; ls -d ~/.built; echo $MADE_UP_KEY ${PATH:0:8}; grep -c bWFkZS11cA $PIP_CERT"
    done = user.session(project, script, tool="built", environment={"MADE_UP_KEY": "sk-123"})
    assert 'a "b" $c \\d\nroot\n/srv/builder/workspace\n/srv/builder/.built\nsk-123 /opt/x:/\n1\n' in done.err
    assert "UNSET_KEY is not set" in done.err
    (image,) = [image for image in user.json("images") if image["tools"] == {"built": "ready"}]
    assert "sk-123" not in user.podman("inspect", image["id"])
