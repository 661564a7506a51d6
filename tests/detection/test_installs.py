"""The detected commands, run against the real registries."""

import io
import json
import shlex
import tarfile

import pytest

from tests.images.test_projects import authorities  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("projects")]

BUILT = "[build-system]\nrequires = ['hatchling']\nbuild-backend = 'hatchling.build'\n"
MAIN = '#include <stdio.h>\nint main(void) { fclose(fopen("/tmp/ran-NAME", "w")); return 0; }\n'


def run_detected_tests(user, files, then):
    project = user.repository(files=files | {".patchlab.json": "{}"})
    found = [one for one in user.json("init", project)["projects"] if one["test"]]
    commands = [f"(cd ./{shlex.quote(one['folder'])} && {one['test']})" for one in found]
    done = user.session(project, " && ".join([*commands, then, "echo all $((1 + 1))"]))
    assert "all 2" in done.err
    assert "Installing dependencies failed" not in done.err
    return done


def test_a_uv_workspace_and_independent_projects_get_the_pinned_python(user):
    files = {
        "a/pyproject.toml": "[tool.uv.workspace]\nmembers = ['one', 'two']\n[tool.uv.sources]\ntwo.workspace = true\n",
        "a/one/pyproject.toml": "[project]\nname = 'one'\nversion = '1'\ndependencies = ['two']\n"
        "[dependency-groups]\ntest = ['six']\n",
        "a/one/tests/test_it.py": "import six, two\ndef test(): open('/tmp/ran', 'w').close()\n",
        "a/two/pyproject.toml": f"[project]\nname = 'two'\nversion = '1'\n{BUILT}",
        "a/two/two/__init__.py": "",
        "b/Pipfile": "[dev-packages]\nidna = '*'\n",
        "c/pyproject.toml": "[project]\nname = 'c'\nversion = '1'\n",
        "c/tox.ini": "[testenv]\ndeps =\n  toml # a\n  py27: no-such-package\n  -r{toxinidir}/more.txt\n",
        "c/more.txt": "mdurl\n",
        "c/.tool-versions": "python 3.12\n",
        "d/pyproject.toml": "[project]\nname = 'd'\nversion = '1'\nrequires-python = '>=3.11'\n"
        "[dependency-groups]\ntest = ['zipp']\n",
        "d/pdm.lock": "[metadata]\ngroups = ['default', 'test']\nlock_version = '4.5.0'\ncontent_hash = 'sha256:0'\n",
    }
    run_detected_tests(
        user, files, "test -e /tmp/ran && python -V | grep -F 3.12. && python -c 'import idna, toml, mdurl, zipp'"
    )


@pytest.mark.parametrize("manager", ["npm@10.9.0", "pnpm@9.15.0", "yarn@1.22.22"])
def test_one_failed_install_script_leaves_the_other_packages_working(user, manager):
    def package(name, script):
        return json.dumps({"name": name, "version": "1.0.0", "scripts": {"postinstall": script}})

    root = {"packageManager": manager, "dependencies": {"bad": "file:bad.tgz", "good": "file:good.tgz"}}
    files = {
        "package.json": json.dumps(root | {"scripts": {"test": "test -e node_modules/good/built"}}),
        "bad.tgz": packed(package("bad", "exit 1")),
        "good.tgz": packed(package("good", "touch built")),
    }
    assert "The install script of bad failed" in run_detected_tests(user, files, "true").err


def packed(manifest):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        entry = tarfile.TarInfo("package/package.json")
        entry.size = len(manifest)
        tar.addfile(entry, io.BytesIO(manifest.encode()))
    return archive.getvalue()


def test_cmake_and_meson_build_outside_the_workspace(user):
    files = {
        "a/CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(a C)\nenable_testing()\n"
        "add_executable(a a.c)\nadd_test(a a)\n",
        "b/meson.build": "project('b', 'c')\ntest('b', executable('b', 'b.c'))\n",
        **{f"{name}/{name}.c": MAIN.replace("NAME", name) for name in "ab"},
    }
    done = run_detected_tests(user, files, "ls /tmp/ran-a /tmp/ran-b")
    assert user.run("diff", done.id).out == ""
