"""NAME@VERSION."""

import re

import pytest

from patchlab.errors import PatchlabError
from patchlab.tools.discovery import discover
from tests.support.user import here

CERTIFICATES = "ca_certificates: [/etc/ssl/certs/ca-certificates.crt]\n"


def choose(reference):
    return discover(here(), (), reference).choose(reference)


@pytest.mark.pure
def test_a_version_replaces_that_of_the_first_package(user):
    user.add_tool("mine", "dockerfile: {pip: ['mine[all]']}\n")
    assert choose("claude@1.2.3-beta.1").manifest.dockerfile.npm == ("@anthropic-ai/claude-code@1.2.3-beta.1",)
    assert choose("mine@2.0rc1").manifest.dockerfile.pip == ("mine[all]==2.0rc1",)
    _, *others = choose("mini-swe-agent").manifest.dockerfile.pip
    assert choose("mini-swe-agent@2.4").manifest.dockerfile.pip == ("mini-swe-agent==2.4", *others)
    assert [choose(one).reference for one in ("claude", "claude@1.2.3")] == ["claude", "claude@1.2.3"]


@pytest.mark.pure
def test_a_bad_version_is_refused_before_anything_is_built(user, project):
    for version in ("", "2.1", "^2.1.0", "next", "1.2.3; id", "1.2.3\n", "npm:other@1.2.3", "../x", "$(id)", "1.2.3@4"):
        with pytest.raises(PatchlabError, match="is not an exact version of @anthropic-ai/claude-code"):
            choose(f"claude@{version}")
    for reference in ("aider@1 --pre", "aider@1.*", "shell@1.2.3", "repair@latest"):
        with pytest.raises(PatchlabError) as raised:
            choose(reference)
        assert raised.value.code == "invalid_version"
    user.configure("default_tool: codex@new\n")
    for words in (["create"], ["run", "Task"], ["build-image"], ["login", "codex@new"]):
        assert "'new' is not an exact version" in user.run(*words, cwd=project, code=None).err, words


@pytest.mark.slow
def test_a_lab_keeps_its_version_and_its_conversation_and_latest_becomes_exact(user, project):
    user.configure(CERTIFICATES)
    user.add_tool(
        "numbers",
        "dockerfile: {standalone: true, npm: [semver@7]}\n"
        "extractable_artifacts: [{name: talk, container_path: ~/.numbers/talk, type: file, archive_subpath: talk}]\n",
    )
    noting = "semver --help | head -n 1 >> ~/.numbers/talk; cat ~/.numbers/talk"
    lab = user.session(project, noting, tool="numbers@7.5.4").id
    assert user.resume(lab, noting).err.count("SemVer 7.5.4\n") == 2
    moved = user.resume(lab, noting, "--tool=numbers@latest").err
    latest = re.search(r"The latest numbers is (\d+\.\d+\.\d+)\.", moved)[1]
    assert re.findall(r"SemVer (\S+)", moved) == ["7.5.4", "7.5.4", latest] and latest != "7.5.4"
    assert user.lab(lab)["tool"] == f"numbers@{latest}"
    assert "semver has a version 0.0.999" in user.error("resume", lab, "--tool=numbers@0.0.999")["hint"]


@pytest.mark.slow
def test_a_pip_tool_has_a_latest_version_which_replaces_an_images_own(user, project):
    user.configure(CERTIFICATES)
    user.add_tool("tables", "dockerfile: {pip: [tabulate==0.8.9]}\n")
    image = user.json("build-image", "--tools=tables@0.8.10")["id"]
    asking = "/opt/patchlab/tools/tables/bin/pip show tabulate"
    assert "Version: 0.8.10\n" in user.session(project, asking, f"--image={image}", tool="tables").err
    done = user.session(project, asking, f"--image={image}", tool="tables@latest")
    latest = user.lab(done.id)["tool"].removeprefix("tables@")
    assert f"Version: {latest}\n" in done.err and not latest.startswith("0.8.")
