"""Builds that fail, are retried, or are cut short."""

import json
import os
import re
import signal
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from patchlab.engine.failures import build_failure
from patchlab.errors import PatchlabError
from tests.support.engine import BASE_IMAGE
from tests.support.user import here, wait_until


def processes_with(word):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if word in " ".join(process.cmdline()) else []
    return found


def working_containers(user, build):
    found = []
    for path in user.engine.glob("storage/*-containers/*/userdata/buildah.json"):
        with suppress(FileNotFoundError):
            found += [path] if build in path.read_text() else []
    return found


@pytest.fixture
def fresh_bridge(user):
    """The user's default network becomes one whose bridge nothing has touched. Only root's is on the host."""
    if os.geteuid() or "CONTAINER_HOST" in user.environment:
        yield None
        return
    number = os.getpid() % 250
    user.podman("network", "create", "--disable-dns", f"--subnet=10.214.{number}.0/24", name := f"fresh{number}")
    for path in user.engine.glob(f"networks/{name}.*"):
        path.write_text(re.sub(r'"(cni-)?podman\d+"', f'"pl{name}"', path.read_text()))
    settings = (user.engine / "containers.conf").read_text()
    user.write("containers.conf", re.sub("default_network = .*", f'default_network = "{name}"', settings))
    user.environment["CONTAINERS_CONF"] = str(user.home / "containers.conf")
    yield Path("/sys/class/net", f"pl{name}")
    user.podman("network", "rm", name)


@pytest.mark.parametrize("killed", ["asked", "patchlab", "podman too"])
def test_a_build_that_is_cut_short_leaves_nothing(user, project, killed, request):
    bridge = request.getfixturevalue("fresh_bridge") if killed == "asked" else None
    seconds = f"600.{uuid.uuid4().int % 10**9}"
    user.add_tool("slow", f"dockerfile: {{install: ['touch /{seconds}', 'trap \"\" TERM; sleep {seconds}; true']}}")
    command = user.start("create", project, "--tool=slow", "--network=none", "-p", "true")
    wait_until(lambda: any(one.info["cmdline"] == ["sleep", seconds] for one in psutil.process_iter(["cmdline"])), 120)
    (record,) = user.state.glob("builds/*.json")
    files = Path(json.loads(record.read_text())["folder"])
    if bridge:  # Its address no longer follows the containers that come and go.
        wait_until(lambda: (bridge / "addr_assign_type").read_text() == "3\n")
    if killed == "asked":
        command.send_signal(signal.SIGTERM)
        command.communicate(timeout=120)
        assert command.returncode == 143
    else:
        user.run("gc")
        assert working_containers(user, record.stem)  # A build that is going on is left alone.
        clients = psutil.Process(command.pid).children() if killed == "podman too" else []
        command.kill()
        for client in (one for one in clients if "build" in one.cmdline()):
            os.killpg(client.pid, signal.SIGKILL)
        command.communicate(timeout=120)
        assert f"removed container {record.stem}" in user.run("gc").out

    assert processes_with(seconds) + processes_with(record.stem) + working_containers(user, record.stem) == []
    assert not (files.exists() or record.exists())
    if killed == "asked":
        (unfinished,) = [one["id"] for one in user.json("images") if not one["names"]]
        assert [one["name"] for one in user.json("gc")["items"]] == [unfinished[:12]]


def test_a_passing_failure_is_retried_and_a_lasting_one_is_named(user):
    seen = []
    context = replace(here(), environment=user.environment | {"TMPDIR": str(user.folder)}, emit=seen.append)

    def build(step):
        (user.folder / "Containerfile").write_text(f"FROM {BASE_IMAGE}\nRUN {step} # {uuid.uuid4()}\n")
        return context.engine.images.build(user.folder, {}, use_cache=True, hint="Correct it.", context="home")

    once = "test -e /c/tried || { touch /c/tried; echo npm error code ECONNRESET; false; }"
    image = build(f"--mount=type=cache,target=/c,id={uuid.uuid4()} {once}")
    assert context.engine.images.remove(image)
    with pytest.raises(PatchlabError) as failure:
        build("echo E: Unable to locate package nope; echo bye; false")
    assert re.search(r"step 2/2 \(RUN echo E.*\): E: Unable to locate package nope\.$", failure.value.message)
    assert failure.value.hint == "Correct it."
    assert [getattr(one, "code", "") for one in seen].count("build_retried") == 1


@pytest.mark.pure
@pytest.mark.parametrize(
    ("output", "cause", "hint", "retried"),
    [
        ("npm error code E503\nnpm error A complete log of this run is in: /x", "E503", "network", True),
        ("Err:1 x\n  Temporary failure resolving 'a.test'\nE: Unable to locate package git", "resolving", "net", True),
        ("pip._vendor.urllib3.exceptions.ReadTimeoutError: Read timed out.", "timed out", "network", True),
        ("npm error code E404\nnpm error 404 Not Found - GET nope\nnpm error A complete log", "nope", "recipe", False),
        ("Collecting x\nERROR: No matching distribution found for x\n[notice] A new pip", "for x", "recipe", False),
        ("npm error code ENOSPC\nnpm error syscall write", "ENOSPC", "space", False),
        ("Error: checking if cached image exists from a previous build: layer not known", "layer", "again", True),
        ("npm error code SELF_SIGNED_CERT_IN_CHAIN", "SELF_SIGNED", "ca_certificates", False),
    ],
)
def test_a_failed_step_blames_the_right_thing(output, cause, hint, retried):
    lines = [*output.splitlines(), 'Error: building at STEP "RUN x": while running runtime: exit status 1']
    failure = build_failure('3/9: RUN ["sh", "install me"]', lines, "Correct the recipe.")
    assert failure.message.startswith("Building the image failed at step 3/9 (RUN sh 'install me'): ")
    assert (cause in failure.message, hint in failure.hint, failure.may_pass) == (True, True, retried)
