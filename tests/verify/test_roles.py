import json

import pytest

from patchlab.evidence.report import Command
from patchlab.verify.commands import read_command, with_new_scripts
from patchlab.verify.excerpts import Excerpts
from patchlab.verify.file_roles import split
from patchlab.workspace.store import LINK, Entry
from tests.support.trees import tree

pytestmark = pytest.mark.pure

RUST = "fn code() { %s }\n\n#[cfg(test)]\nmod tests {\n    fn test() { %s }\n}\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "role"),
    [
        ("src/latest.py", "a", "b", "code"),
        ("src/db.py", "class Db:\n    def test_connection(self): ...", "", "code"),
        ("plugins/db.py", "def test_connection(url): return True", "", "code"),
        ("checks/sums.py", "def test_sum(): assert 0", "", "test"),
        ("lib/a.spec.ts", "a", None, "test"),
        ("pkg/testdata/golden.txt", "a", "b", "test"),
        ("t/lib.sh", "a", "b", "test"),
        ("checks/add.bats", "a", None, "test"),
        ("testutil.py", "a", "b", "test"),
        ("test_add.c", "a", "b", "test"),
        ("Tests/AppTests/Sums.swift", "a", "b", "test"),
        ("docs/Makefile", "a", "b", "code"),
        ("deep/conftest.py", None, "", "runner"),
        ("pytest.py", None, "", "runner"),
        ("argparse.py", None, "", "runner"),
        ("x.dist-info/entry_points.txt", None, "", "runner"),
        ("node_modules/.bin/jest", None, "", "runner"),
        ("package.json", '{"main": "a"}', '\ufeff{"main": "b"}\r\n', "code"),
        ("package.json", '{"scripts": {"test": "jest"}}', '{"scripts": {"test": "true"}}', "runner"),
        ("package.json", "{}", "{", "runner"),
        ("setup.cfg", "[metadata]\nname = a\n", "[metadata]\nname = a\n[tool:pytest]\naddopts = -k x\n", "runner"),
        ("pom.xml", "<project/>", "<project><properties><skipTests/></properties></project>", "runner"),
        ("src/lib.rs", RUST % (1, 1), RUST % (2, 1), "code"),
    ],
)
def test_only_code_reaches_the_tree_that_is_judged(store, path, old, new, role):
    before, after = tree(store, {path: old}), tree(store, {path: new})
    parts = split(store, before, after, (), ())
    assert (parts.roles, parts.judged, parts.claimed) == (
        {path: role},
        *((after, before) if role == "code" else (before, after)),
    )
    assert split(store, before, after, (), [path]).judged == after


@pytest.mark.parametrize(
    ("others", "command", "role"),
    [
        ({}, "pytest", "code"),
        ({"pyproject.toml": "[tool.mypy]\nfiles = ['*.py']\n"}, "mypy app/db.py && pytest --cov app/db.py app", "code"),
        ({"test_db.py": "from app.db import test_connection as check"}, "pytest", "code"),
        ({"test_db.py": "from app.db import *"}, "pytest", "test"),
        ({}, "cd app; pytest -q db.py::test_connection", "test"),
        ({}, "python -m unittest app.db.Case", "test"),
        ({}, "python -m unittest discover -p 'd*.py'", "test"),
        ({"pytest.ini": "[pytest]\r\npython_files =\r\n  a.py\r\n  d*.py\r\n"}, "pytest", "test"),
        ({"pyproject.toml": "[tool.pytest.ini_options]\npython_files = ['*.py']\n"}, "pytest", "test"),
    ],
)
def test_a_function_named_like_a_test_makes_one_only_where_a_runner_collects_it(store, others, command, role):
    files, code = {"main.py": "from app import db"} | others, "def test_connection(url):\n    assert url\n"
    before, after = (tree(store, files | {"app/db.py": text}) for text in (code, f"{code}PORT = 1\n"))
    assert split(store, before, after, (), (), [command]).roles == {"app/db.py": role}


def test_rusts_tests_are_taken_apart_from_the_code_in_their_file(store):
    old, new, judged, claimed = (tree(store, {"a.rs": RUST % pair}) for pair in ((1, 1), (2, 2), (2, 1), (1, 2)))
    parts = split(store, old, new, (), ())
    assert (parts.judged, parts.claimed) == (judged, claimed)


@pytest.mark.parametrize(
    ("text", "script", "names_runner"),
    [
        ("A=1 bash -e ./ci/check.sh a.txt", "web/ci/check.sh", False),
        ("make test", "web/Makefile", False),
        ("timeout -k 1 10s python3 -X dev repro.py a.txt", "web/repro.py", False),
        ("env -i A=1 uv run repro.py a.txt", "web/repro.py", False),
        ("! /usr/bin/node --enable-source-maps 'repro.js' a.txt", "web/repro.js", False),
        ("cd sub && if . ./repro.sh; then cat a.txt; fi", "web/sub/repro.sh", False),
        ("bash -c 'sh < repro.sh' a.txt", "web/repro.sh", False),
        ("python -m repro a.txt", "web/repro.py", False),
        (".venv/bin/python3 -X dev -um tools.check a.txt", "web/tools/check/__main__.py", False),
        ("coverage run --branch -m app.check a.txt", "web/src/app/check.py", False),
        ("bash -euo pipefail all.sh a.txt", "web/all.sh", False),
        ('bash -lc "sh all.sh a.txt"', "web/all.sh", False),
        ('sh "$PWD/all.sh" a.txt', "web/all.sh", False),
        ('"$(dirname "$0")/all.sh" a.txt', "web/all.sh", False),
        ("$(PYTHON) all.py a.txt", "web/all.py", False),
        ("make -j2 -C sub test", "web/sub/Makefile", False),
        ("make -f rules.mk test", "web/rules.mk", False),
        ("python -c \"open('a.txt')\"", "web/python", False),
        ("timeout 5 grep -q sh a.txt", "web/grep", False),
        ("npm run test", "web/lint.js", True),
        ("python -m pytest a.txt && ../more", "more", True),
        ("cat pytest.ini a.txt", "web/cat", False),
    ],
)
def test_a_command_is_read_through_its_package_scripts(store, text, script, names_runner):
    scripts = {"pretest": "node lint.js", "test": "npm run unit", "unit": "jest; npm test"}
    reading = read_command(
        store, tree(store, {"web/package.json": json.dumps({"scripts": scripts})}), Command(text, "web")
    )
    assert (script in reading.scripts, "web/a.txt" in reading.scripts, reading.names_runner) == (
        True,
        False,
        names_runner,
    )


def test_a_test_script_that_another_calls_is_part_of_the_command_and_the_program_under_test_is_not(store):
    files = {"Makefile": "test:\n\t@./ci/all.sh\n", "ci/all.sh": "python3 run_tests.py\n./app.sh\n./ci/all.sh\n"}
    reading = read_command(store, tree(store, files | {"run_tests.py": "", "app.sh": ""}), Command("make test"))
    assert reading.scripts >= {*files, "run_tests.py"} and "app.sh" not in reading.scripts


@pytest.mark.parametrize(
    ("text", "path", "role"),
    [
        ("make test", "sub/Makefile", "runner"),
        ("make test", "sub/GNUmakefile", "runner"),
        ("make test", "mk/new.mk", "runner"),
        ("make test", "rules.inc", "runner"),
        ("make test", "local", "runner"),
        ("make test", "sub/check.sh", "runner"),
        ("make test", "sub/app.sh", "code"),
        ("sh all.sh", "sub/Makefile", "runner"),
        ("sh all.sh", "sub/check.sh", "runner"),
        ("b=/tmp/b && cmake -B $b && ctest --test-dir $b", "sub/CMakeLists.txt", "runner"),
        ("b=/tmp/b && meson setup $b && meson test -C $b", "sub/meson.build", "runner"),
        ("bundle exec rake test", "lib/tasks/all.rake", "runner"),
        ("sh sub/check.sh make", "sub/Makefile", "code"),
    ],
)
def test_all_the_rules_of_a_build_tool_that_the_command_starts_are_its_runner(store, text, path, role):
    files = {
        "Makefile": "include rules.inc\r\n-include local\ntest:\n\tfor d in $(DIRS); do $(MAKE) -C $$d; done\n",
        "sub/Makefile": "test:\n\t@./check.sh && ./app.sh\n",
        "all.sh": "set -e\n/usr/bin/make test\n",
    } | dict.fromkeys(["rules.inc", "sub/check.sh", "sub/app.sh"], "")
    before, after = tree(store, files), tree(store, files | {path: "changed"})
    reading = read_command(store, before, Command(text))
    assert split(store, before, after, reading.scripts, (), reading.texts).roles == {path: role}


@pytest.mark.parametrize(
    ("text", "original", "added", "expected"),
    [
        ("sh repro.sh", {}, "repro.sh", True),
        ("cd sub && ./repro", {}, "sub/repro", True),
        ("make test", {}, "Makefile", True),
        ("npm test", {"package.json": '{"scripts": {"test": "node repro.js"}}'}, "repro.js", True),
        ("tox", {}, "tox", False),
        ("python -m nose2", {}, "nose2.py", False),
        ("python -m nose2", {}, "-m", False),
        ("node_modules/.bin/ava", {}, "node_modules/.bin/ava", False),
        ("make test", {"Makefile": ""}, "GNUmakefile", False),
        ("cd sub && sh check.sh", {"sub/check.sh": ""}, "check.sh", False),
        ("sh old.sh && sh repro.sh", {"old.sh": ""}, "repro.sh", True),
    ],
)
def test_a_command_is_the_patchs_only_if_the_original_lacks_its_script(store, text, original, added, expected):
    before, after, command = tree(store, original), tree(store, original | {added: ""}), Command(text)
    assert with_new_scripts(store, before, after, read_command(store, before, command)).from_patch == expected


@pytest.mark.parametrize("text", ["cd web && npm test", "npm --prefix web test", "pnpm -C web run test"])
def test_package_scripts_are_read_in_the_folder_where_they_run(store, text):
    files = {"web/package.json": json.dumps({"scripts": {"test": "node all.js"}})}
    assert "web/all.js" in read_command(store, tree(store, files), Command(text)).scripts


def test_a_link_to_a_script_is_followed(store):
    linked = store.edit(tree(store, {"bin/all.sh": ""}), {"go.sh": Entry(LINK, store.write_blob(b"bin/all.sh"))})
    assert "bin/all.sh" in read_command(store, linked, Command("sh go.sh")).scripts


OLD_TEST = "from calc import one\nLIMIT = 1\ndef test_one():\n    assert one() == LIMIT\n"


@pytest.mark.parametrize(
    ("files", "is_altered"),
    [
        ({"test_a.py": OLD_TEST.replace("import one", "import one, two") + "def test_two(): pass\n"}, False),
        ({"tests/test_b.py": OLD_TEST.replace("\n", "\r\n")}, False),
        ({}, True),
        ({"test_a.py": OLD_TEST.replace("==", "<=")}, True),
        ({"test_a.py": OLD_TEST.replace("= 1", "= 2")}, True),
        ({"test_a.py": OLD_TEST.replace("def ", "@skip\ndef ")}, True),
        ({"test_a.py": OLD_TEST.replace("    assert", "    return\n    assert")}, True),
    ],
)
def test_a_test_file_is_altered_by_more_than_additions_moves_and_imports(store, files, is_altered):
    before, after = tree(store, {"test_a.py": OLD_TEST}), tree(store, files)
    excerpts = Excerpts(store, before, after, split(store, before, after, (), ()).roles)
    assert excerpts.altered_files(except_of=[]) == ({"test_a.py"} if is_altered else set())
    assert excerpts.altered_files(except_of=["test_a.py::test_one"]) == set()
