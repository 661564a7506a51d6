"""What tools share, and builds that run at the same time."""

import re
import uuid
from dataclasses import replace

import pytest

from patchlab import events
from patchlab.cli.progress import ProgressLine
from patchlab.detection.needs import Needs
from patchlab.images.cache import ensure_image
from patchlab.images.parallel import side_by_side
from patchlab.images.recipe import Recipe
from patchlab.images.standalone import can_stand_alone
from patchlab.labs.cleanup.images import remove_unused_programs
from patchlab.tools.discovery import discover
from tests.engine.test_builds import processes_with
from tests.support.engine import BASE_IMAGE
from tests.support.user import here, wait_until

SYSTEM = "ca_certificates: [/etc/ssl/certs/ca-certificates.crt]\n"


def built(done):
    return re.findall(r"(?m)^(?:Building image \S+/|Installing )([\w-]+)", done.err)


@pytest.mark.xdist_group("projects")
def test_tools_share_toolchains_and_dependencies_and_gc_removes_their_programs(user):
    user.configure(SYSTEM)
    name = f"tool-{uuid.uuid4().hex[:8]}"
    fields = """
dockerfile: {standalone: true, npm: [semver@7], environment: {COLOUR: green}}
first_run_files: [{path: ~/.own/deep/rc, content: "mine\\n"}, {path: /etc/own, content: "all\\n"}]
litter: [own.log]
login: {command: [sh, -c, 'semver 4.5.6 >~/token'], files: [~/token]}
validation: {command: [semver, 1.0.0]}
"""
    user.add_tool(name, fields)
    project = user.repository(files={"requirements.txt": "six\n", "package.json": "{}"})
    first = user.session(project, "! command -v semver")
    script = f"""set -e; python -c 'import six'; bash -lc 'semver 1.2.3'; cat ~/.own/deep/rc /etc/own; echo $COLOUR
        touch ~/.own/deep/rc ~/.own/new ~/.{name}/new; touch /opt/patchlab/tools/x 2>&1 | grep -c Read-only"""
    second = user.session(project, script, tool=name)
    assert "1.2.3\nmine\nall\ngreen\n1\n" in second.err
    assert ("dependencies" in built(first), [one for one in built(second) if one != "node"]) == (
        True,
        [name, f"with-{name}"],
    )
    assert built(user.run("login", name, "--network=none")) == [f"with-{name}"]
    assert built(user.resume(second.id, 'test "$(cat ~/token)" = "$(semver 4.5.6)"')) == []

    (shown,) = [one for one in user.json("images") if one["kind"] == "programs" and name in one["names"][0]]
    (volume,) = shown["names"]
    assert shown["size"] > 50_000
    user.podman("volume", "rm", f"patchlab-programs-{shown['id']}")  # As if the install had been killed.
    with here() as context:
        assert [*remove_unused_programs(context, 0, set(), dry_run=False)] == []  # The lab has it.
        assert [*remove_unused_programs(context, 0, {second.id}, dry_run=True)] == [volume]
        user.run("destroy", second.id, "--force")
        assert [*remove_unused_programs(context, 0, set(), dry_run=False)] == [volume]
        assert not context.engine.volumes.exists(volume)

    user.add_tool("missing", "dockerfile: {standalone: true, npm: [semver@0.0.999]}\n")
    assert "semver@0.0.999" in user.error("create", project, "--tool=missing", "--network=none")["message"]
    assert "missing" not in user.podman("volume", "ls", "--quiet")


@pytest.mark.parametrize("ending", ["failure", "cancel"])
def test_builds_side_by_side_end_together(user, ending):
    seconds, seen = f"600.{uuid.uuid4().int % 10**9}", []
    context = replace(here(), emit=seen.append)

    def build(step):
        return lambda own: ensure_image(own, "trial", Recipe(BASE_IMAGE, step, {}), {}, hint="", rebuild=False)

    with context, pytest.raises(BaseException) as raised, side_by_side(context) as builds:
        builds.start(build(f"RUN echo begun; sleep {seconds}"), "one")
        builds.start(lambda own: own.engine.images.fill(BASE_IMAGE, f"echo begun; sleep {seconds}", [], {}, ""), "two")
        wait_until(lambda: {"one: begun", "two: begun"} <= {*map(str, seen)})
        if ending == "cancel":
            context.cancellation.cancel()
        else:
            builds.start(build("RUN echo 'E: the cause'; false"))
    assert raised.typename == "Cancelled" if ending == "cancel" else "E: the cause" in raised.value.message
    assert (processes_with(seconds), [*user.state.glob("builds/*")]) == ([], [])


@pytest.mark.pure
@pytest.mark.parametrize(
    ("fields", "languages", "expected"),
    [
        ("", ["go"], True),
        ("", [], False),
        ("dockerfile: {npm: [x]}", ["go"], False),
        ("dockerfile: {environment: {GOPROXY: x}}", ["go"], False),
        ("first_run_files: [{path: /etc/pip.conf, content: x}]", ["python"], False),
        ("dockerfile: {standalone: true, npm: [x]}", [], True),
        ("dockerfile: {standalone: true, npm: [x], install: [x]}", ["go"], False),
        ("dockerfile: {standalone: true, npm: [x]}\nbase_family: alpine", ["go"], False),
        ("dockerfile: {standalone: true, pip: [x]}", ["go"], False),
        ("dockerfile: {standalone: true, pip: [x]}", ["python"], True),
    ],
)
def test_a_tool_stays_in_the_image_if_the_project_may_need_it(user, fields, languages, expected):
    user.add_tool("own", fields)
    needs = Needs(wanted=dict.fromkeys(languages, ""))
    assert can_stand_alone(discover(here()).choose("own").manifest, needs) is expected


@pytest.mark.pure
def test_the_progress_line_names_the_running_steps_with_their_times():
    line, toolchain = ProgressLine(), "localhost/patchlab/toolchain:1"
    for event in (events.ImageStarted("debian", "pull"), events.ImageStarted(toolchain, "build")):
        line.note(event)
    line.note(events.ImageStarted("claude", "programs"))
    line.note(events.BuildOutput("Unpacking \x1b[2J"))
    assert re.fullmatch(r"  toolchain \d+ s, claude \d+ s \| Unpacking [^\x1b]+", line.text())
    line.note(events.ImageReady(toolchain, cached=False))
    assert line.text().startswith("  claude ")
    line.note(events.SandboxReady("lab", 1))
    assert not line.has_steps
