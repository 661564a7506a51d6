"""One lab's trouble is no other lab's, and no command takes what is not Patchlab's own."""

import fcntl
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from patchlab.labs.lab import Lab
from tests.support.suites import RUNNER
from tests.support.user import Repository, here

SUDO = ["sudo"] if os.geteuid() else []  # Mounting a small disk needs root, so others run that test only on request.


@pytest.mark.parametrize("damage", ["empty", "deleted", "newer"])
def test_a_bare_command_does_not_fall_back_on_the_lab_before_a_damaged_one(user, project, damage):
    other = user.repository("other")
    user.session(other, "touch theirs")
    older, latest = (user.session(project, f"touch {name}", f"--name={name}").id for name in ("older", "latest"))
    record = user.state / "labs" / latest / "lab.json"
    record.unlink() if damage == "deleted" else record.write_text("" if damage == "empty" else '{"format": 99}')
    assert latest in user.error("apply", cwd=project)["message"]
    assert latest in user.error("diff", "latest")["message"]
    assert not (project / "older").exists()
    assert user.run("diff", cwd=other).out == "+ theirs\n"
    if damage != "newer":
        user.run("destroy", latest, "--force")
        assert user.json("apply", cwd=project)["id"] == older
        user.run("gc", "--force", cwd=project)
        assert not any(latest in ref for ref in project.lab_refs())


def ended_unattended(user, project, script):
    lab = user.session(project, f"until [ -e /tmp/go ]; do sleep 0.1; done; {script}", "--detach").id
    user.podman("exec", f"patchlab-{lab}-1", "touch", "/tmp/go", check=False)
    user.podman("wait", f"patchlab-{lab}-1")
    return lab


def assert_only_it_is_affected(user, project, broken, sound):
    assert {one["id"] for one in user.json("list")} == {broken, sound}
    user.run("apply", sound)
    assert (project / "sound").exists()
    user.run("gc", "--older-than=0")
    user.run("destroy", broken, code=1)
    user.run("destroy", broken, "--force")
    assert user.json("list") == user.containers() == project.lab_refs() == []


@pytest.mark.parametrize("part", ["sessions", "store", "lock"])
def test_a_lab_whose_folder_is_damaged_can_be_destroyed(user, project, part):
    sound, broken = user.session(project, "touch sound").id, ended_unattended(user, project, "touch x")
    path = user.state / "labs" / broken / part
    if part == "lock":
        path.unlink()
        path.mkdir()
    else:
        shutil.rmtree(path)
        path.touch()
    assert_only_it_is_affected(user, project, broken, sound)


@pytest.mark.parametrize("place", [pytest.param(one, marks=[pytest.mark.slow] * len(SUDO)) for one in ("x", "~/x")])
def test_a_result_that_does_not_fit_the_disk_leaves_it_free(user, project, place):
    user.state.mkdir(parents=True)
    subprocess.run([*SUDO, "mount", "-t", "tmpfs", "-o", f"size=3m,uid={os.getuid()}", "tmpfs", user.state], check=True)
    try:
        sound = user.session(project, "touch sound").id
        broken = ended_unattended(user, project, f"head -c 4M /dev/urandom > {place}")
        assert "The disk is full" in user.run("list").err
        assert shutil.disk_usage(user.state).free > 2**19
        assert_only_it_is_affected(user, project, broken, sound)
    finally:
        subprocess.run([*SUDO, "umount", user.state], check=True)


def test_storage_that_the_user_cannot_enter_does_not_break_a_listing(user, project):
    lab = user.session(project, "true").id
    record = user.state / "labs" / lab / "lab.json"
    layer = user.record(lab)["sandbox"]["layer"]
    # Root may enter any folder, but a name that is too long fails for everybody, and as loudly.
    record.write_text(record.read_text().replace(layer, "/" + "x" * 300))
    assert user.lab(lab)["status"] == "stopped"


def test_gc_leaves_the_users_branches_and_other_state_folders_labs(user, project):
    project.git("branch", "patchlab/20261228")
    elsewhere = {"PATCHLAB_HOME": str(user.folder / "elsewhere")}
    theirs = user.session(project, "true", environment=elsewhere).id
    before = project.lab_refs()
    assert user.json("gc", "--force", "--older-than=0", cwd=project)["items"] == []
    assert project.lab_refs() == before and len(before) == 3
    user.run("destroy", theirs, environment=elsewhere)


def test_a_command_says_what_it_waits_for(user, project):
    lab = user.session(project, "touch x").id
    with (user.state / "labs" / lab / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        waiting = user.start("apply", lab)
        assert waiting.stderr.readline().decode() == f"Waiting for another command, which is changing lab {lab}.\n"
    assert waiting.wait(60) == 0


def test_commands_that_poll_an_idle_lab_never_take_each_other_for_a_session(user, project):
    lab = Lab(here(), user.session(project, "true").id)
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(Lab.is_session_locked, [lab] * 4000))
    with lab.hold_session_lock():
        assert lab.is_session_locked()


def test_verify_judges_only_the_work_that_a_partial_destroy_left(user):
    one = user.repository("one", {"word": "wrong\n"})
    two = user.repository("two", {"run.sh": RUNNER, "tests/word": "grep -q right ../one/word\n"})
    lab = user.session(one, "echo right > one/word; touch two/y", "--mount=one", "--source", two, "--mount=two").id
    terminal = user.at_terminal("destroy", lab)
    for reply in "yn":
        terminal.expect_exact("[y/N]")
        terminal.sendline(reply)
    assert terminal.wait() == 1
    report = user.verify(lab, "--test=cd two && sh run.sh")
    assert (report["verdict"], [file["path"] for file in report["files"]]) == ("unproven", ["two/y"])
    assert user.error("apply", lab, "--all", "--require-verified")["code"] == "not_verified"


@pytest.mark.parametrize("replaced", [False, True])
def test_a_lab_follows_its_repository(user, project, replaced):
    project.write({"untracked": "u\n"})
    lab = user.session(project, "echo x >> a.txt").id
    moved = Repository(user, project.path.rename(user.folder / "moved"))
    if replaced:
        user.repository()
    assert user.run("diff", cwd=moved).out == "~ a.txt\n"
    user.resume(lab, "echo y >> untracked")
    user.run("apply", cwd=moved)
    assert (moved.read("a.txt")[-2:], moved.read("untracked")) == ("x\n", "u\ny\n")
    user.run("destroy", lab)
    assert moved.lab_refs() == []


def test_repositories_that_move_together_are_followed_and_a_copy_is_not(user):
    one, two = user.repository("old/one"), user.repository("old/two")
    lab = user.session(one, "sleep 1000", "--detach", "--mount=one", "--source", two, "--mount=two").id
    user.shell(lab, "touch one/x two/y")
    shutil.copytree(one, user.folder / "copy")
    user.run("diff", lab, cwd=user.folder / "copy")
    new = (user.folder / "old").rename(user.folder / "new")
    assert user.json("stop", lab)["fallback_patches"]
    assert user.json("list", cwd=new / "two")[0]["roots"] == [str(new / "one"), str(new / "two")]
    user.run("apply", lab, "--all")
    assert (new / "one/x").exists() and (new / "two/y").exists()


def test_a_relative_state_folder_is_resolved_once(user, project):
    relative = {"PATCHLAB_HOME": "state"}
    (user.folder / "state/.patchlab").mkdir(parents=True)
    (user.folder / "state/.patchlab/configuration.yaml").write_text("checkout_cache: {least_files: 0}\n")
    user.state = user.folder / "state/.patchlab"
    lab = user.session(project, "true", environment=relative).id
    user.wait_for_cache()
    assert list(user.state.glob("cache/checkouts/*.json")) and not Path("/state").exists()
    user.run("destroy", lab, environment=relative)
