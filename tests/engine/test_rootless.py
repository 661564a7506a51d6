"""Most people run Podman without root. When the tests run as root, this one borrows an ordinary user."""

import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.support import engine
from tests.support.user import User

NAME = "patchlab-test"


@pytest.fixture
def rootless(user):
    if os.geteuid():
        yield user, lambda: None
        return
    pwd.getpwnam(NAME)  # scripts/test adds this user.
    folder = Path(tempfile.mkdtemp(prefix="pl-", dir="/tmp"))
    # Root's Python, and the project, may lie where nobody else can read.
    python = folder / "python"
    library = python / "lib" / Path(sysconfig.get_path("stdlib")).name
    unneeded = shutil.ignore_patterns(
        "site-packages", "dist-packages", "test", "config-*", "mypy*", "patchlab", "*.opt-?.pyc"
    )
    shutil.copytree(sysconfig.get_path("stdlib"), library, ignore=unneeded)
    shutil.copytree(sysconfig.get_path("purelib"), folder / "packages", ignore=unneeded)
    for shared in Path(sys.base_prefix).glob("lib/libpython3*.so*"):
        shutil.copy(shared, python / "lib")
    shutil.copy(sys.executable, python / "python")
    for name in ("patchlab", "containerfiles", "tool_manifests"):
        shutil.copytree(engine.PROJECT / name, folder / "packages" / name, dirs_exist_ok=True)
    (folder / "engine").mkdir()
    engine.write_engine_settings(folder / "engine")
    (folder / "engine" / "storage.conf").write_text(f'[storage]\nrootless_storage_path = "{folder}/engine/storage"\n')

    other = User(folder, folder / "engine")
    become = ["setpriv", f"--reuid={NAME}", f"--regid={NAME}", "--init-groups"]
    other.command = [*become, str(python / "python"), "-m", "patchlab"]
    other.environment |= {"PYTHONHOME": str(python), "PYTHONPATH": str(folder / "packages")}
    other.environment |= {"LD_LIBRARY_PATH": str(python / "lib")}
    other.write(".gitconfig", (user.home / ".gitconfig").read_text() + "[safe]\ndirectory = *\n")

    def podman(*arguments, **keywords):
        return subprocess.run([*become, "podman", *arguments], env=other.environment, cwd="/", **keywords)

    def hand_over():
        subprocess.run(["chown", "-R", f"{NAME}:", folder], check=True)
        with engine.BASE_ARCHIVE.open("rb") as archive:
            podman("import", "-", engine.BASE_IMAGE, stdin=archive, check=True)

    yield other, hand_over
    podman("rm", "--all", "--force", "--time=0")
    podman("system", "migrate")  # Ends the process that holds the user's namespaces.
    engine.stop_services(folder.glob("engine/run/patchlab-*/*.sock"))
    shutil.rmtree(folder, ignore_errors=True)


def test_a_rootless_session_with_no_network(rootless):
    user, hand_over = rootless
    project = user.repository()
    hand_over()
    first = user.session(project, "echo x >> a.txt; ls /sys/class/net; head -1 /proc/self/uid_map")
    assert "lo\n" in first.err
    assert "4294967295" not in first.err  # The whole range of user ids, which only root has.
    second = user.resume(first.id, "touch y")
    user.run("apply", first.id)
    assert (project.read("a.txt"), project.read("y")) == ("one\ntwo\nthree\nx\n", "")

    if not Path("/sys/fs/cgroup/cgroup.controllers").exists():  # Under cgroups v1, only root's limits hold.
        assert "cannot enforce these limits" in first.err
    assert "cannot enforce" not in second.err
