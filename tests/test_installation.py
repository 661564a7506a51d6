"""Patchlab works when it is installed outside its checkout."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support.engine import PROJECT
from tests.support.user import Repository


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_patchlab_runs_a_session(user, project, origin):
    def run(*command):
        subprocess.run(command, check=True, env=user.environment | {"PYTHONPATH": sysconfig.get_path("purelib")})

    skipped = shutil.ignore_patterns(".*", "__pycache__")
    source = Repository(user, shutil.copytree(PROJECT, user.folder / "source", ignore=skipped))
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir=dist", source)
        (wanted,) = user.folder.glob("dist/*.whl")
    else:
        source.git("init")
        source.commit()
        wanted = f"git+file://{source}"
    run(sys.executable, "-m", "venv", "--without-pip", "installed")
    python = user.folder / "installed/bin/python"
    run(python, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed", wanted)
    shutil.rmtree(source)

    # The dependencies are those of the tests' own Python, so that nothing is downloaded.
    (packages,) = user.folder.glob("installed/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    del user.environment["PYTHONPATH"]
    user.command = [user.folder / "installed/bin/patchlab"]
    assert next(tool["path"] for tool in user.json("list-tools")).startswith(str(packages))
    user.run("apply", user.session(project, "echo x > x.txt").id)
    assert project.read("x.txt") == "x\n"
