import json
import subprocess

import pytest

from patchlab.detection.versions import Pin, check

pytestmark = pytest.mark.pure

TESTED = '{"scripts": {"test": "x"}}'
PYTEST, GO = "python -m pytest", "go test ./..."
NAMED = "[project]\nname = 'x'\n"
LAYOUTS = {
    "npm": (
        {
            "package.json": '{"workspaces": ["./packages/*/", "!packages/old", "{apps,libs}/**"]}',
            **dict.fromkeys(("packages/a/package.json", "libs/deep/b/package.json"), TESTED),
            "packages/a/fixtures/package.json": TESTED,
            "packages/c/package.json": "{}",
        },
        {"packages/a": "npm run test", "libs/deep/b": "npm run test"},
    ),
    "yarn, whose root runs the members' tests": (
        {
            "package.json": TESTED[:-1] + ', "workspaces": {"packages": ["a"]}}',
            "yarn.lock": "",
            "a/package.json": TESTED,
        },
        {"": "yarn run test"},
    ),
    "pnpm": (
        {
            "package.json": "{}",
            "pnpm-workspace.yaml": "\ufeffpackages:\r\n- 'p/*' # all\r\n",
            "p/a/package.json": TESTED,
        },
        {"p/a": "pnpm run test"},
    ),
    "uv": (
        {
            "pyproject.toml": "[tool.uv.workspace]\nmembers = ['libs/*']\nexclude = ['libs/b']\n[tool.pytest]\n",
            **dict.fromkeys(("libs/a/pyproject.toml", "libs/b/pyproject.toml"), NAMED),
            "libs/a/tests/test_a.py": "",
        },
        {"libs/a": PYTEST},
    ),
    "cargo": ({"Cargo.toml": "[workspace]\nmembers = ['a']", "a/Cargo.toml": ""}, {"": "cargo test --workspace"}),
    "go": (
        {"go.work": 'use (\n ./a // b\n)\nuse "./c/d"\n', "a/go.mod": "", "b/go.mod": "", "c/d/go.mod": ""},
        {"a": GO, "c/d": GO},
    ),
    "independent": (
        {
            "services/pay/go.mod": "",
            "sdk/python/setup.py": "",
            "sdk/python/tests/test_a.py": "",
            "sdk/python/ext/CMakeLists.txt": "project(x)",
            "Makefile": "test:\n",
            **{f"{name}/package.json": TESTED for name in ("examples/a", "docs", "tests/x", "_old", "a/go-demo")},
        },
        {"services/pay": GO, "sdk/python": PYTEST},
    ),
    "make": ({"Makefile": "test := 1\nall check: a\n", "requirements.txt": "", "tests/a.sh": ""}, {"": "make check"}),
    "c": ({"Makefile": "test:\n", "src/a.c": "", "lib/CMakeLists.txt": "project(x)"}, {"": "make test"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tests_of_each_layout_are_found(user, layout):
    files, tests = LAYOUTS[layout]
    projects = user.json("init", user.repository(files=files))["projects"]
    assert sorted((one["folder"], one["test"]) for one in projects if one["test"]) == sorted(tests.items())


@pytest.mark.parametrize(("layout", "member"), [("npm", "packages/a"), ("uv", "libs/a"), ("cargo", "a"), ("go", "c/d")])
def test_a_member_alone_says_that_it_needs_the_root(user, layout, member):
    root = user.repository(files=LAYOUTS[layout][0])
    assert f"root as the source: {root}" in " ".join(user.run("init", root / member).err.split())


def test_a_folder_that_is_no_member_does_not_need_the_root(user):
    assert "workspace" not in user.run("init", user.repository(files=LAYOUTS["uv"][0]) / "libs/b").err


def test_the_nearest_pin_is_taken_and_each_difference_is_said(user):
    files = {
        ".tool-versions": "# tools\r\nnodejs 20.11.1 18\r\npython 3.9\r\nruby 3.2.2 # old\r\n",
        "mise.toml": "[tools]\npython = [{version = '3.12'}]\n",
        "a/package.json": "{}",
        "b/package.json": json.dumps({"engines": {"node": "24"}}),
        "b/.nvmrc": "lts/hydrogen\n".encode("utf-16"),
        "c/setup.py": "",
        "c/Gemfile": "",
    }
    said = user.run("init", user.repository(files=files)).err
    assert "node 20.11.1 (npm) in a" in said
    assert "python 3.12 (pip) in c" in said
    assert "b/.nvmrc asks for node 18, but the sandbox gets 20.11.1" in said
    assert ".tool-versions asks for ruby 3.2.2, but the sandbox gets the image's" in said


@pytest.mark.parametrize(("version", "differs"), [("3.1", True), ("3.12", False), ("3.12.4", False)])
def test_an_install_says_which_version_it_got_and_keeps_its_exit_code(version, differs):
    script = f"python() {{ echo Python 3.12.4; }}\n{check('python', Pin(version, '$(it)s'))}\nexit 3"
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, check=False)
    said = f"Patchlab warning: $(it)s asks for python {version}, but the sandbox has 3.12.4.\n"
    assert (done.returncode, done.stdout) == (3, said if differs else "")


def test_only_so_many_subfolders_are_examined_and_members_do_not_count(user):
    files = {f"p{number:02}/package.json": "{}" for number in range(40)} | {"p35/package.json": "{broken"}
    said = user.run("init", user.repository(files=files)).err
    assert "(npm) in p11" in said
    assert "not set up: p12" in said
    assert "cannot be read" not in said
    files |= {"package.json": '{"workspaces": ["p*"]}', "p35/package.json": "{}"}
    assert "not set up" not in user.run("init", user.repository("members", files=files)).err
