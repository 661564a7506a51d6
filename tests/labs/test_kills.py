"""Kill Patchlab, or the container, at step after step. Nothing is lost, and nothing is applied twice."""

import itertools
import shutil
import sys
from contextlib import suppress

import pytest

from tests.support.engine import PROJECT, RUNTIME
from tests.support.user import wait_until

EDIT = "echo tool >> a.txt; echo new > new.txt; echo EDITED"
EDITED = {"a.txt": "one\ntwo\nthree\ntool\n", "new.txt": "new\n"}

each_victim_and_start = pytest.mark.parametrize(
    ("victim", "start"),
    [
        ("patchlab", "cached"),
        ("container", "cold"),
        pytest.param("patchlab", "cold", marks=pytest.mark.slow),
        pytest.param("container", "cached", marks=pytest.mark.slow),
    ],
)


@pytest.fixture(params=["every fourth step", pytest.param("the other steps", marks=pytest.mark.thorough)])
def steps(request):
    """A test's second variant takes the steps midway between. `--seed` shifts them."""
    second = bool({"cached", "undo"} & set(request.node.callspec.params.values()))
    fourth = (request.config.getoption("seed") + 2 * second + 1) % 4
    return (step for step in itertools.count(1) if (step % 4 == fourth) == (request.param == "every fourth step"))


def kill_at(user, victim, step, *arguments):
    """Run a command that is hit at that step. None if it has fewer steps."""
    containers = f"$(podman {RUNTIME} ps -q --filter=label=patchlab.state={user.state})"
    done = user.run(
        *arguments,
        code=None,
        command=[sys.executable, PROJECT / "tests/support/killer.py", victim, str(step)],
        environment={"KILL_CONTAINERS": f"podman {RUNTIME} kill {containers}"},
    )
    steps = (user.folder / "steps").read_text().splitlines()
    print(step, steps[step - 1 : step])
    assert len(steps) >= step or done.returncode == 0, done.err
    # Podman finishes a request whose sender is dead, which on a busy machine can outlast the next command.
    sent = [one for one in steps[: step - 1] if "/libpod/containers/" in one]
    if victim == "patchlab" and len(steps) >= step and sent and "/containers/create" in sent[-1]:
        with suppress(AssertionError):  # The request may have been cut off.
            wait_until(user.containers, 15)
    return done if len(steps) >= step else None


def assert_recorded_once(project, lab):
    assert project.git("rev-list", "--count", "--grep=Patchlab-Session", f"patchlab/{lab}") == "1"
    assert {name: project.git("show", f"patchlab/{lab}:{name}") + "\n" for name in EDITED} == EDITED


@each_victim_and_start
def test_create(user, project, victim, start, steps):
    project.write({"dirty.txt": "dirty\n"})
    before, recorded = project.fingerprint(), 0
    user.warm(project) if start == "cached" else user.run("destroy", user.session(project, "true").id)
    for number, step in enumerate(steps):
        if start == "cached":  # A killed command uses up the spare, and asks for no other. One at a time will do.
            for path in user.state.glob("cache/checkouts/*.misses"):
                path.unlink()
            if number % 3 == 0 and not list(user.state.glob("cache/checkouts/*/spare.json")):
                user.warm(project)
        done = kill_at(user, victim, step, "create", project, "--tool=shell", "--network=none", "-p", EDIT)
        if not done:
            break
        labs = user.json("list")
        if "EDITED" in done.out:
            assert_recorded_once(project, labs[0]["id"])
            recorded += 1
        for lab in labs:
            user.run("destroy", lab["id"], "--force")
        assert (project.fingerprint(), project.lab_refs(), user.containers()) == (before, [], [])
    assert recorded


@each_victim_and_start
def test_extract(user, project, victim, start, steps):
    if start == "cached":
        user.warm(project)
    lab, taken = user.idle(project), []
    for step in steps:
        taken.append(str(step))
        if not user.podman("ps", "--quiet", f"--filter=name={lab}"):
            user.run("resume", lab, "--no-interactive")
        container = user.podman("ps", "--quiet", f"--filter=name={lab}")
        user.podman("exec", container, "sh", "-c", f"echo {step} >> ~/workspace/steps.txt")
        done = kill_at(user, victim, step, "extract", lab)
        user.run("extract", lab)
        assert project.git("show", f"patchlab/{lab}:steps.txt").split() == taken
        assert project.git("rev-list", "--count", f"main..patchlab/{lab}") == str(len(taken))
        if not done:
            break
    # An extract asks Podman only twice: whether the sandbox runs, and for its files.
    assert step > (3 if victim == "patchlab" else 2)


@pytest.fixture
def pair(user):
    """A lab with work in two repositories, and a way back to the moment before it is applied."""
    one, two = user.repository("one"), user.repository("two")
    script = f"for name in one two; do (cd $name; {EDIT}; rm b.txt; mkdir b.txt; ln -s x b.txt/l); done"
    lab = user.session(one, script, "--mount=one", "--source", two, "--mount=two").id
    folders = [one.path, two.path, user.state]
    copies = [shutil.copytree(folder, f"{folder}.copy", symlinks=True) for folder in folders]

    def rewind():
        for folder, copy in zip(folders, copies, strict=True):
            shutil.rmtree(folder)
            shutil.copytree(copy, folder, symlinks=True)

    return lab, [one, two], rewind


def standing(repositories):
    return [(one.files(), one.subjects(), one.git("status", "--short")) for one in repositories]


@pytest.mark.parametrize("then", ["finish", "undo"])
def test_apply(user, pair, then, steps):
    lab, repositories, rewind = pair
    unapplied = standing(repositories)
    user.run("apply", lab, "--all")
    applied = standing(repositories)
    assert applied[0][0]["new.txt"] == ("file", b"new\n")
    for step in steps:
        rewind()
        if not kill_at(user, "patchlab", step, "apply", lab, "--all"):
            break
        if then == "undo":
            user.run("apply", lab, "--undo", code=None)
            assert standing(repositories) == unapplied
        user.run("apply", lab, "--all")
        assert standing(repositories) == applied
    assert step > 15


@pytest.mark.parametrize("start", ["cold", pytest.param("cached", marks=pytest.mark.slow)])
def test_apply_while_the_container_is_killed(user, project, start, steps):
    if start == "cached":
        user.warm(project)
    lab, taken = user.idle(project), []
    for step in steps:
        taken.append(str(step))
        user.podman("exec", *user.containers(), "sh", "-c", f"echo {step} >> ~/workspace/steps.txt")
        done = kill_at(user, "container", step, "apply", lab)
        user.run("apply", lab)
        assert project.read("steps.txt").split() == taken
        assert len(project.subjects()) == len(taken) + 1
        if not done:
            break
        user.run("resume", lab, "--no-interactive")
    assert step > 2


def test_a_killed_container_is_recovered_by_the_next_command_which_says_so(user, project):
    lab = user.session(project, f"{EDIT}; sleep 1000", "--detach").id
    user.podman("kill", *user.containers())
    assert f"Recovered lab {lab}: its container was killed (exit code 137)" in user.run("list").err
    assert_recorded_once(project, lab)


def test_a_container_that_is_started_by_hand_does_not_run_the_tool_again(user, project):
    lab = user.session(project, EDIT).id
    user.podman("start", *user.containers())
    user.podman("exec", *user.containers(), "touch", "/home/patchlab/workspace/by-hand")
    user.podman("stop", *user.containers())
    user.resume(lab, "test -e by-hand && test $(grep -c tool a.txt) = 1")


def test_a_stopped_container_that_is_removed_is_shown_as_missing(user, project):
    lab = user.session(project, EDIT).id
    user.podman("rm", *user.containers())
    assert [user.lab(lab)[key] for key in ("status", "work")] == ["missing", "unapplied"]


def test_a_removed_container_leaves_the_work_that_was_last_seen(user, project):
    lab = user.idle(project)
    user.shell(lab, EDIT)
    user.podman("rm", "--force", "--time=0", *user.containers())
    assert "removed from outside" in user.run("list").err
    assert user.lab(lab)["status"] == "missing"
    assert_recorded_once(project, lab)
    assert user.shell(lab, "cat new.txt") == "new\n"
