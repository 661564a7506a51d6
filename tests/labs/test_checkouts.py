"""The cached checkout is never wrong."""

import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.user import wait_until

CACHED = "test -e /patchlab/cached"
# Every file and every git object that the sandbox can reach.
SEARCH = (
    "(git cat-file --batch-all-objects --batch; find ~ /patchlab /opt/patchlab -type f -exec cat {} + 2>&-) | grep -ac"
)

pytestmark = pytest.mark.session


def cached(user):
    return [one for one in user.json("images") if one["kind"] == "checkout"]


def volumes(user):
    return user.podman("volume", "ls", "--quiet", f"--filter=label=patchlab.state={user.state}").split()


def test_what_is_deleted_excluded_or_withheld_is_gone_from_files_and_objects(user, project):
    files = {"deleted": "hush1", "dir/excluded": "hush2", ".env": "hush3", "server.key": "hush4", "twin": "same"}
    project.commit(files | {"other twin": "same"})
    user.warm(project)
    for name in ("deleted", "twin"):
        (project / name).unlink()
    project.commit({"server.key": "-----BEGIN PRIVATE KEY-----\n", "new/file": "new"})
    done = user.session(
        project, f"{CACHED} && git fsck && ls -Am && ! {SEARCH} 'hus[h]'", "--exclude=dir", "--history=0"
    )
    assert ".git, a.txt, b.txt, new, other twin\n0\n" in done.err
    assert user.run("diff", done.id).out == ""


def test_one_labs_edits_never_reach_another(user, project):
    user.warm(project)
    first = user.idle(project)
    user.shell(
        first, f"{CACHED}; echo leak >> a.txt; rm b.txt; touch c; chmod -R u+w /patchlab; rm -r /patchlab/cache/*"
    )
    second = user.idle(project)
    assert user.sandbox_files(second) == project.files()
    user.shell(second, f"{CACHED}; git fsck")
    user.run("stop", first)
    assert user.run("diff", first).out == "~ a.txt\n- b.txt\n+ c\n"


def test_folders_can_be_renamed_and_all_else_that_a_plain_disk_allows(user, project):
    project.commit({"src/deep/one.txt": "1\n", "lib/two.txt": "2\n", "gone/three.txt": "3\n"})
    user.warm(project)
    script = f"""{CACHED} && git mv src source && perl -e 'rename "lib", "source/lib" or die' && rm -r gone &&
        ln a.txt twin && echo more >> twin && test $(stat -c %i a.txt) = $(stat -c %i twin) && mkdir -p empty/folder"""
    done = user.session(project, script)
    files = project.git("ls-tree", "-r", "--name-only", f"patchlab/{done.id}").split()
    assert files == ["a.txt", "b.txt", "source/deep/one.txt", "source/lib/two.txt", "twin"]
    assert project.git("show", f"patchlab/{done.id}:a.txt").endswith("more")
    user.resume(done.id, f"{CACHED} && git mv source/deep deep")
    user.wait_for_cache()
    user.run("destroy", done.id, "--force")
    assert len(volumes(user)) == 2  # The next spare's.


def test_an_edit_that_keeps_size_and_time_goes_in_and_returns(user, project):
    os.utime(project / "b.txt", (10**9, 10**9))
    user.warm(project)
    project.write({"b.txt": "B\n"})
    os.utime(project / "b.txt", (10**9, 10**9))
    script = f"{CACHED} && grep B b.txt && cp -p a.txt /tmp/a && printf O 1<> a.txt && touch -r /tmp/a a.txt"
    assert user.run("diff", user.session(project, script).id).out == "~ a.txt\n"


@pytest.mark.parametrize(
    "loss",
    [
        "volumes",
        "one file",
        *(pytest.param(one, marks=pytest.mark.slow) for one in ("their contents", "records", "listings")),
    ],
)
def test_a_cache_that_is_deleted_behind_patchlabs_back_is_only_a_slower_start(user, project, loss):
    user.warm(project)
    places = [Path(user.podman("volume", "inspect", "--format={{.Mountpoint}}", name)) for name in volumes(user)]
    if loss == "volumes":
        user.podman("volume", "rm", *volumes(user))
    elif loss == "records":
        shutil.rmtree(user.state / "cache")
    elif loss == "listings":
        project.write({"a.txt": "uncommitted\n"})
        shutil.rmtree(next(user.state.glob("cache/checkouts/patchlab-*")))
    else:
        user.remove(*(path for place in places for path in place.glob("b.txt" if loss == "one file" else "*")))
    done = user.session(project, "grep b b.txt && git fsck && touch x")
    assert user.run("diff", done.id).out == "+ x\n"
    user.wait_for_cache()
    user.session(project, CACHED)


def test_a_fill_that_is_killed_leaves_no_bad_cache_and_makes_nobody_wait(user, project):
    user.configure("checkout_cache: {least_files: 0}\n")
    user.session(project, "true")
    wait_until(lambda: volumes(user))
    (filler,) = [
        int(path.parts[2])
        for path in Path("/proc").glob("[0-9]*/fd/2")
        if f"{user.state}/locks" in os.path.realpath(path)
    ]
    os.killpg(filler, signal.SIGSTOP)
    user.session(project, f"! {CACHED}")
    os.killpg(filler, signal.SIGKILL)
    user.wait_for_cache()
    assert cached(user) == []
    user.session(project, f"! {CACHED}")
    user.wait_for_cache()
    user.session(project, f"{CACHED} && git fsck")
    user.wait_for_cache()
    user.run("gc", "--older-than=0")
    assert (volumes(user), list(user.state.glob("cache/fill-*"))) == ([], [])


@pytest.mark.slow
def test_labs_that_start_together_each_get_a_spare_of_their_own_the_next_time(user, project):
    user.configure("checkout_cache: {least_files: 0}\n")

    def three(script):
        started = [user.start("create", project, "--tool=shell", "--network=none", "-p", script) for _ in range(3)]
        assert [one.communicate() and one.returncode for one in started] == [0, 0, 0]
        user.wait_for_cache()

    three("true")
    user.session(project, CACHED)  # One of the three may have come late, and taken the first spare.
    user.wait_for_cache()
    three(f"{CACHED} && ! test -e mine && touch mine")


@pytest.mark.slow
def test_disk_use_is_bounded_shown_and_freed(user):
    one, two = (user.repository(name, {"f": os.urandom(2**20)}) for name in ("one", "two"))
    user.configure("checkout_cache: {least_files: 0, bytes: 3m}\n")
    for project in (one, two):
        user.session(project, "true")
        user.wait_for_cache()
    assert [(each["names"], each["size"] // 2**20) for each in cached(user)] == [([str(two)], 2)]
    user.session(two, CACHED)
    user.wait_for_cache()
    assert user.json("gc")["items"] == []
    user.run("gc", "--older-than=0")
    assert (cached(user), volumes(user)) == ([], [])


def test_work_on_a_cached_checkout_outlives_pruning_and_a_broken_container(user, project):
    user.warm(project)
    lab = user.idle(project)
    user.wait_for_cache()
    assert user.record(lab)["sandbox"]["spare"]
    user.podman("exec", "--user=0", *user.containers(), "sh", "-c", "cd /home/*/workspace; rm b.txt /bin/sh; touch x")
    user.podman("kill", *user.containers())
    user.podman("volume", "prune", "--force", f"--filter=label=patchlab.state={user.state}")
    assert user.run("diff", lab).out == "- b.txt\n+ x\n"
    user.resume(lab, f"! {CACHED} && test -e x")  # The pruning has taken the next spare.
    user.wait_for_cache()
    assert len(volumes(user)) == 3  # Its result, and a new spare.
