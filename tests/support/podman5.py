"""The steps of scripts/test-rootless that concern the engine."""

import compileall
import fcntl
import importlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tests.support import engine

# These, and Python with Node, take longest to build. The tests build the others, so building is tested too.
REUSED = re.compile(r"localhost/(debian:trixie|patchlab/(system|gateway|postgresql|shell-installed|curl-installed):)")


def is_reused(source, name):
    if not name.startswith("localhost/patchlab/toolchain:"):
        return bool(REUSED.match(name))
    image = engine.podman(source, "image", "inspect", name)
    return "patchlab.tool." not in image and set(re.findall(r'"for_([a-z]+)', image)) == {"python", "node"}


def save(source, folder):
    """An image is built for the certificates that it trusts, so those go along."""
    source, folder = Path(source), Path(folder)
    names = engine.podman(source, "images", "--format={{.Repository}}:{{.Tag}}").split()
    wanted = sorted({name for name in names if is_reused(source, name)})
    engine.podman(source, "save", "--multi-image-archive", f"--output={folder / 'images.tar'}", *wanted)
    for path in source.glob("trusted.*"):
        shutil.copy(path, folder)


def compile_():
    from tests.support import forks

    compileall.compile_dir(engine.PROJECT / "patchlab", quiet=2)
    for name in ("pytest", "podman", "git", *forks.MODULES, *forks.CORE):
        importlib.import_module(name)


def check(folder):
    info = json.loads(engine.podman(folder, "info", "--format=json"))
    container = engine.podman(folder, "create", engine.BASE_IMAGE, "true")
    try:
        network = engine.podman(folder, "inspect", "--format={{.HostConfig.NetworkMode}}", container)
        engine.podman(folder, "start", "--attach", container)
    finally:
        engine.podman(folder, "rm", "--force", container)
    version, rootless = info["version"]["Version"], info["host"]["security"]["rootless"] and os.geteuid() != 0
    found = f"Podman {version}, {'rootless' if rootless else 'as root'}, with the network {network}"
    if int(version.split(".")[0]) < 5 or not rootless or network != "pasta":
        sys.exit(f"This needs Podman 5 or later, rootless, with the network pasta. It found {found}.")
    print(f"{found}.", file=sys.stderr)


def run(folder, *command):
    """Several runs may share an engine. The last to end stops it."""
    folder = Path(folder)
    environment = os.environ | engine.engine_environment(folder) | {"HOME": os.environ["HOME"]}
    with (folder / "users.lock").open("w") as users:
        fcntl.flock(users, fcntl.LOCK_SH)
        try:
            with (folder / "set-up.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not (folder / "storage.conf").exists():
                    engine.set_up(folder)
            check(folder)
            signal.signal(signal.SIGINT, lambda *_: None)  # The command gets Ctrl-C too, and cleans up.
            sys.exit(subprocess.run(command, env=environment).returncode)
        finally:
            with suppress(BlockingIOError):
                fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                engine.stop(folder)


def remove(folder, scratch):
    folder, scratch = Path(folder), Path(scratch)
    if (folder / "storage.conf").exists():
        engine.podman(folder, "unshare", "rm", "-rf", scratch / "home", scratch / "tmp", check=False)
        if folder.is_relative_to(scratch):
            engine.tear_down(folder)
    shutil.rmtree(scratch)


if __name__ == "__main__":
    {"save": save, "compile": compile_, "run": run, "remove": remove}[sys.argv[1]](*sys.argv[2:])
