"""Most people run Podman without root. Tests that run as root borrow an ordinary user."""

import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from tests.support import engine
from tests.support.user import User

NAME = "patchlab-test"


def needed_by(name):
    """The libraries that a plain install would bring, without extras."""
    wanted = [Requirement(line) for line in metadata.requires(name) or []]
    names = {one.name for one in wanted if not one.marker or one.marker.evaluate({"extra": ""})}
    return names.union(*map(needed_by, names))


def borrow(user):
    """Yields the user, and a function to call once that user's files have been written."""
    if os.geteuid():
        yield user, lambda: None
        return
    pwd.getpwnam(NAME)  # scripts/test adds this user.
    folder = Path(tempfile.mkdtemp(prefix="pl-", dir="/tmp"))
    # Root's Python, and the project, may lie where nobody else can read.
    python = folder / "python"
    library = python / "lib" / Path(sysconfig.get_path("stdlib")).name
    unneeded = shutil.ignore_patterns("site-packages", "dist-packages", "test", "config-*", "*.opt-?.pyc")
    shutil.copytree(sysconfig.get_path("stdlib"), library, ignore=unneeded)
    for file in (file for name in needed_by("patchlab") for file in metadata.files(name) if ".." not in file.parts):
        (folder / "packages" / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file.locate(), folder / "packages" / file)
    for shared in Path(sys.base_prefix).glob("lib/libpython3*.so*"):
        shutil.copy(shared, python / "lib")
    shutil.copy(sys.executable, python / "python")
    for name in ("patchlab", "containerfiles", "tool_manifests"):
        shutil.copytree(engine.PROJECT / name, folder / "packages" / name, dirs_exist_ok=True)
    (folder / "engine").mkdir()
    engine.write_engine_settings(folder / "engine")
    (folder / "engine" / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\nrootless_storage_path = "{folder}/engine/storage"\n'
    )

    shutil.copy(user.engine / "trusted.pem", folder / "engine")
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

    other.podman = lambda *words, check=True: podman(*words, check=check, capture_output=True, text=True).stdout.strip()
    yield other, hand_over
    podman("rm", "--all", "--force", "--time=0")
    podman("system", "migrate")  # Ends the process that holds the user's namespaces.
    engine.stop_services(folder.glob("engine/run/patchlab-*/*.sock"))
    shutil.rmtree(folder, ignore_errors=True)
