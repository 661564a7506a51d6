"""Bad input gets one clear error, and leaves nothing behind."""

import os
import re
import shutil
import sys

import pytest

from patchlab.cli.main import SECTIONS
from tests.support.engine import PROJECT

COMMANDS = [name for section in SECTIONS.values() for name in section]


def assert_nothing_is_left(user, project):
    assert (project.lab_refs(), user.containers(), list(user.state.glob("labs/*/"))) == ([], [], [])


@pytest.mark.parametrize(
    ("arguments", "code", "expected"),
    [
        (["nowhere", "--tool=shell"], 125, "nowhere does not exist"),
        (["project", "--tool=shel"], 125, "Did you mean 'shell'?"),
        (["project"], 125, "The tools are: "),
        (["project", "--tool=shell", "--memory=-1"], 2, "'-1' is not a size"),
        (["project", "--tool=shell", "--timeout=soon"], 2, "not a duration"),
        (["project", "--tool=shell", "--mount=a", "--mount=b"], 2, "more --mount names than sources"),
        (["project", "--tool=shell", "-p", ""], 2, "prompt is empty"),
        (["project", "--tool=shell", "--context=nowhere"], 125, "nowhere does not exist"),
        (["project", "--tool=shell", "--copy=project/a.txt:../x"], 2, "inside the workspace"),
        (["project", "--tool=shell", "--name=a b"], 2, "cannot be a name"),
    ],
)
def test_bad_arguments(user, project, arguments, code, expected):
    error = user.error("create", *arguments, code=code)
    assert expected in f"{error['message']} {error['hint']}"
    assert_nothing_is_left(user, project)


def test_broken_json_names_its_line(user, project):
    project.write({".patchlab.json": '{\n"sources": [,]}'})
    assert ".patchlab.json:2: invalid JSON" in user.error("create", project, "--tool=shell")["message"]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ("dockerfile: {install: ['echo the reason; false']}", "build_failed"),
        ("validation: {command: [sh, -c, 'echo the reason; false']}", "validation_failed"),
    ],
)
def test_a_failed_build(user, project, fields, code):
    user.add_tool("failing", fields)
    error = user.error("create", project, "--tool=failing")
    assert (error["code"], "the reason" in error["details"], "failing.yaml" in error["hint"]) == (code, True, True)
    assert not [image for image in user.json("images") if "failing" in image["tools"]]
    assert_nothing_is_left(user, project)


def test_a_build_that_fails_on_a_certificate_names_the_setting(user, project):
    user.add_tool("failing", "dockerfile: {install: ['echo self-signed certificate in certificate chain; false']}")
    assert "ca_certificates" in user.error("create", project, "--tool=failing")["hint"]
    assert_nothing_is_left(user, project)


def test_no_podman(user, project):
    (user.folder / "bin").mkdir()
    (user.folder / "bin" / "git").symlink_to(shutil.which("git"))
    error = user.error("create", project, "--tool=shell", environment={"PATH": str(user.folder / "bin")})
    assert error["code"] == "no_podman"
    dead = {"CONTAINER_HOST": f"unix://{user.folder}/none"}
    assert "No Podman service answers" in user.error("create", project, "--tool=shell", environment=dead)["message"]
    assert_nothing_is_left(user, project)


def test_a_full_disk(user, project):
    user.run("destroy", user.session(project, "true").id)
    project.write({"large": os.urandom(2**21)})
    script = 'mount -t tmpfs -o size=1m none "$0" && "$@"; code=$?; ls "$0"; exit $code'
    private = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    command = [*private, "sh", "-c", script, user.state / "labs", sys.executable, "-m", "patchlab"]
    done = user.run("create", project, "--tool=shell", command=command, code=125)
    assert (done.out, "Error: The disk is full" in done.err) == ("", True)
    assert_nothing_is_left(user, project)


def test_a_name_can_be_taken_only_once(user, project):
    user.session(project, "true", "--name=mine")
    assert user.error("create", project, "--tool=shell", "--name=mine")["code"] == "name_taken"
    assert user.error("diff", "yours")["code"] == "unknown_lab"
    assert user.error("destroy", code=2)["code"] == "usage"


@pytest.mark.parametrize(
    ("arguments", "variable"), [(["--verbose", "list"], ""), (["list", "--verbose"], "0"), (["list"], "yes")]
)
def test_the_verbose_channel(user, project, arguments, variable):
    arguments = [word.replace("list", "list-tools") for word in arguments] + [project]
    lines = user.run(*arguments, environment={"PATCHLAB_VERBOSE": variable}).err.splitlines()
    assert lines
    assert all(line.startswith("patchlab[verbose]: ") for line in lines)
    assert user.run("list-tools", project, environment={"PATCHLAB_VERBOSE": "OFF"}).err == ""


def test_the_manual_and_the_help_agree(user):
    manual = "".join(page.read_text() for page in [PROJECT / "README.md", *PROJECT.glob("documents/*.md")])
    offered = set()
    for name in COMMANDS:
        offered.update(re.findall(r"--[a-z-]+", user.run(name, "--help").out))
        assert f"`{name}" in manual or f"patchlab {name}" in manual
    for name in re.findall(r"^  ([a-z]+)  ", user.run("bench", "--help").out, re.MULTILINE):
        offered.update(re.findall(r"--[a-z-]+", user.run("bench", name, "--help").out.partition("Options:")[2]))
    assert offered - {"--help"} - set(re.findall(r"--[a-z-]+", manual)) == set()
    used = {
        flag
        for line in re.findall(r"patchlab [a-z-]+ (?:(?! -- )[^`|\n'])*", manual)
        for flag in re.findall(r"--[a-z-]+", line)
    }
    assert used - offered == set()


def test_a_branch_in_the_way_of_the_prefix(user, project):
    project.git("branch", "patchlab")
    assert "branch_prefix" in user.error("create", project, "--tool=shell")["hint"]
    user.configure("branch_prefix: ai\ndefault_tool: shell\n")
    assert user.json("create", project, "--network=none", "-p", "true")["branch"].startswith("ai/")
