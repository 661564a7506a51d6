import json

import pytest

from patchlab.detection.needs import detect
from patchlab.verify.dependencies import outdated
from tests.support.trees import tree

pytestmark = pytest.mark.pure

PROJECT = "[project]\nname = 'x'\nversion = '%s'\ndependencies = [%s]\n"
SIX = PROJECT % (1, "'six'")
UV = "[[package]]\nname = 'x'\nversion = '%s'\nsource = {editable = '.'}\n[[package]]\nname = 'six'\nversion = '%s'\n"
SETUP = "NEEDS = [%s]\nsetup(version='%s', install_requires=NEEDS)\n"
YARN = '"@a/b@^1":\n  version "%s"\n'
PNPM = "lockfileVersion: '9.0'\npackages:\n  '@a/b@%s':\n    resolution: {}\n"
MANIFESTS = {"pyproject.toml": SIX, "package.json": "{}", "composer.json": "{}"}


def package(**fields):
    return json.dumps(fields)


def npm_lock(own, version):
    return package(packages={"": {"version": own}, "node_modules/a": {"version": version}})


def changed(store, old, new):
    trees = tree(store, old), tree(store, old | new)
    return outdated(store, trees, *(detect(store, one, [""], ()).projects for one in trees))


@pytest.mark.parametrize(
    ("path", "old", "new", "names"),
    [
        ("requirements.txt", "pytest\nidna\n", "pytest\n", ["idna"]),
        ("requirements.txt", "idna\n", None, ["idna"]),
        ("requirements.txt", "idna\n", "idna<2\n", ["idna"]),
        ("requirements.txt", "a_b>=1,<2\nc\n", "\ufeffc  # Why\r\nd\r\nA-B <2, >=1 \\\r\n --hash=sha256:0\r\n", []),
        ("pyproject.toml", SIX, PROJECT % (1, ""), ["six"]),
        ("pyproject.toml", SIX, PROJECT % (1, "") + "optional-dependencies = {docs = ['six']}", ["six"]),
        ("pyproject.toml", SIX, PROJECT % (2, "'idna', 'six'") + "[tool.ruff]\nfix = true\n", []),
        ("pyproject.toml", "[tool.poetry.dependencies]\na = '1'", "[tool.poetry.dependencies]\na = '2'", ["a"]),
        ("pyproject.toml", SIX, "[", ["six"]),
        ("setup.py", SETUP % ("'a', 'b'", 1), SETUP % ("'b'", 1), ["a"]),
        ("setup.py", SETUP % ("'a'", 1), SETUP % ("'a', 'b'", 2), []),
        ("setup.cfg", "[options]\ninstall_requires =\n a\n b\n", "[options]\ninstall_requires = b\n", ["a"]),
        ("uv.lock", UV % (1, 1), UV % (2, 1), []),
        ("uv.lock", UV % (1, 1), UV % (1, 2), ["six"]),
        ("package.json", package(dependencies={"a": "1"}), package(dependencies={"a": "2"}), ["a"]),
        ("package.json", package(dependencies={"a": "1"}), package(version="2", dependencies={"b": "", "a": "1"}), []),
        ("package.json", "{}", package(overrides={"a": "1"}), ["the overrides"]),
        ("package-lock.json", npm_lock("1", "1"), npm_lock("2", "1"), []),
        ("package-lock.json", npm_lock("1", "1"), npm_lock("1", "2"), ["a"]),
        ("yarn.lock", YARN % "1.0.0", YARN % "1.1.0", ["@a/b"]),
        ("pnpm-lock.yaml", PNPM % "1.0.0", PNPM % "1.1.0", ["@a/b"]),
        ("composer.json", package(require={"a/b": "1"}), package(require=[]), ["a/b"]),
    ],
)
def test_only_removing_or_changing_a_dependency_counts(store, path, old, new, names):
    assert changed(store, MANIFESTS | {path: old}, {path: new}) == names


def test_a_dependency_may_move_to_another_file(store):
    assert changed(store, {"requirements.txt": "six"}, {"requirements.txt": "-r more.in", "more.in": "six"}) == []
