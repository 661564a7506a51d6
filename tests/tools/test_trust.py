import json

import pytest

from tests.support.user import manifest

OWN = manifest("own", "authentication: {method: environment_variables, variable_names: [OWN_KEY]}\n")
CREATE = ("--tool=own", "--network=none", "-p", "touch x")


@pytest.fixture
def project(user):
    return user.repository(files={".patchlab/tools/own.yaml": OWN})


def answer(user, project, reply):
    terminal = user.at_terminal("create", project, *CREATE)
    terminal.expect_exact("[y/N]")
    shown = terminal.before
    assert (project.lab_refs(), user.json("list")) == ([], [])
    terminal.sendline(reply)
    terminal.read()
    return terminal.wait(), shown


def test_trust_is_declined_then_accepted_then_asked_again_after_a_change(user, project):
    code, shown = answer(user, project, "")
    assert (code, project.lab_refs()) == (125, [])
    assert "gets your variable: OWN_KEY" in shown
    assert "launch_command: ['bash']" in shown

    assert answer(user, project, "y")[0] == 0
    user.run("create", project, *CREATE)
    user.run("gc", "--older-than=0", "--force")

    project.write({".patchlab/tools/own.yaml": OWN + "dockerfile: {install: ['echo \x7e']}\n"})
    code, shown = answer(user, project, "n")
    assert code == 125
    assert "changed since you trusted them" in shown
    assert "runs at build, as root: echo ~" in shown


def test_without_a_terminal_it_refuses_and_names_the_ways_on(user, project):
    error = user.error("create", project, *CREATE)
    assert (error["code"], "--allow-untrusted-manifests" in error["hint"]) == ("untrusted", True)
    assert [tool["trusted"] for tool in user.json("list-tools", project) if tool["name"] == "own"] == [False]
    allowed = {"PATCHLAB_ALLOW_UNTRUSTED_MANIFESTS": "1"}
    lab = user.json("create", project, *CREATE, environment=allowed)["id"]
    assert user.error("resume", lab, "--strict-trust", environment=allowed)["code"] == "untrusted"
    user.run("trust", project, code=1)
    user.run("trust", project, "--yes")
    user.resume(lab, "true", "--strict-trust")
    user.run("trust", project, "--revoke")
    assert user.error("resume", lab)["code"] == "untrusted"


def test_every_repository_must_be_trusted(user, project):
    other = user.repository("other", {".patchlab.json": json.dumps({"requirements": {"system_packages": ["make"]}})})
    user.run("trust", project, "--yes")
    done = user.run("create", project, "--mount=a", "--source", other, "--mount=b", *CREATE, code=125)
    assert "installs the package: make" in done.err
    assert project.lab_refs() == []


def test_sources_outside_the_folder_need_trust(user):
    user.repository("private")
    cloned = user.repository("cloned", {".patchlab.json": '{"sources": [{"path": "../private", "mount": "p"}]}'})
    done = user.run("create", "--tool=shell", cwd=cloned, code=125)
    assert f"gets a source from outside its folder: {user.folder / 'private'}" in done.err


@pytest.mark.parametrize("path", ["~/token", "../../../home/token", "link"])
def test_a_repositorys_manifest_cannot_name_files_outside_it(user, project, path):
    user.write("token", "made-up")
    (project / ".patchlab/tools/link").symlink_to(user.home / "token")
    copying = f"authentication: {{method: file_copy, copies: [{{host: {path}, container: ~/t}}]}}\n"
    project.write({".patchlab/tools/own.yaml": manifest("own", copying)})
    error = user.error("create", project, "--allow-untrusted-manifests", *CREATE)
    assert "outside the repository" in error["message"]
