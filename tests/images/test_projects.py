"""Projects get their toolchains, dependencies and services. These builds download from the package registries."""

import json
import ssl
from pathlib import Path

import pytest

PYPROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "greeter"
version = "1.2"
dependencies = ["six"]
[project.optional-dependencies]
test = ["pytest"]
"""
PYTHON = {
    "pyproject.toml": PYPROJECT,
    "src/greeter/__init__.py": "WORD = 'first'\n",
    "tests/test_it.py": "import six, greeter, importlib.metadata as m\ndef test(): assert m.version('greeter')\n",
}
NODE = {
    "package.json": '{"dependencies": {"is-number": "7"}, "scripts": {"test": "node test.js"}}',
    "test.js": "require('assert')(require('is-number')(1)); console.log('1 passed')\n",
}
OTHERS = {
    "poetry": (
        {"pyproject.toml": '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = "^3"\nsix = "*"'},
        "python -c 'import six; print(1, \"passed\")'",
    ),
    "pnpm": (NODE | {"package.json": NODE["package.json"][:-1] + ', "packageManager": "pnpm@10.0.0"}'}, "pnpm test"),
    "yarn": (NODE | {"yarn.lock": ""}, "yarn test"),
    "bun": (NODE | {"package.json": NODE["package.json"][:-1] + ', "packageManager": "bun@1.2.0"}'}, "bun run test"),
    "php": (
        {
            "composer.json": '{"require": {"ext-bcmath": "*"}, "suggest": {"ext-none": ""},'
            ' "scripts": {"test": "php t.php"}}',
            "t.php": "<?php require 'vendor/autoload.php'; echo bcsub('3', '2'), ' passed';",
        },
        "composer test",
    ),
    "go": (
        {
            "go.mod": "module x\ngo 1.22\n",
            "x_test.go": 'package x\nimport "testing"\nfunc TestX(t *testing.T) { t.Log(1, "passed") }',
        },
        "go test -v ./...",
    ),
    "rust": (
        {
            "Cargo.toml": '[package]\nname = "x"\nedition = "2024"\n',
            "src/lib.rs": "#[test] fn x() {}",
            ".gitignore": "Cargo.lock",
        },
        "cargo test",
    ),
    "ruby": (
        {
            "Gemfile": "gem 'minitest'\n",
            "t.rb": "require 'minitest/autorun'\ndescribe('x') { it('y') { assert true; puts '1 passed' } }",
            ".gitignore": "Gemfile.lock",
        },
        "bundle exec ruby t.rb",
    ),
    "java": (
        {
            "pom.xml": "<project><modelVersion>4.0.0</modelVersion><groupId>x</groupId><artifactId>x</artifactId>"
            "<version>1</version></project>",
            "T.java": "class T { public static void main(String[] a) { assert a.length == 0; "
            'System.out.print("1 passed"); } }',
        },
        "mvn --version && java -ea T.java",
    ),
}

# They share images, which two workers would each build under the other.
pytestmark = pytest.mark.xdist_group("projects")


@pytest.fixture(autouse=True)
def authorities(user):
    """The registries may be behind a company's proxy."""
    user.configure(
        f"ca_certificates: [{ssl.get_default_verify_paths().cafile or '/etc/ssl/certs/ca-certificates.crt'}]\n"
    )


def test_python_runs_the_workspaces_code_and_installs_only_when_a_lock_file_changes(user):
    project = user.repository(files=PYTHON)
    script = "bash -lc 'python -m pytest -q'; python -c 'import greeter; print(greeter.WORD)'"
    first = user.session(project, script)
    assert "Detected python (pip) in .; tests run with `python -m pytest`" in first.err
    assert ("1 passed" in first.err, "first\n" in first.err, user.run("diff", first.id).out) == (True, True, "")
    image = user.json("inspect", first.id)["image"]
    left = user.podman(
        "run",
        "--rm",
        "--network=none",
        "--ulimit=nofile=999",
        "--ulimit=nproc=999",
        image,
        "find",
        "/home/patchlab/workspace",
        "/patchlab",
    )
    assert ".py\n" not in left + "\n"

    project.commit({"src/greeter/__init__.py": "WORD = 'second'\n"})
    second = user.session(project, script)
    assert ("second\n" in second.err, "Building" in second.err, "Installing" in second.err) == (True, False, False)

    project.write({"pyproject.toml": PYPROJECT.replace('"six"', '"six", "idna"')})
    third = user.session(project, "python -c 'import idna, site; assert site.ENABLE_USER_SITE'")
    assert ("Building" in third.err, "Installing" in third.err) == (False, True)
    user.session(project, "! python -c 'import six' 2>&-", "--no-install")


@pytest.mark.slow
def test_verify_detects_the_tests_and_runs_the_workspaces_code_with_cached_dependencies(user):
    wanted = "import greeter\ndef test(): assert greeter.WORD == 'second'\n"
    project = user.repository(files=PYTHON | {"tests/test_word.py": wanted})
    edit = "sed -i s/first/second/ src/greeter/__init__.py; echo '# A comment' >> pyproject.toml"
    done = user.session(project, edit, "--verify")
    report = done.report["verification"]
    assert {test["id"]: test["class"] for test in report["tests"]} == {
        "tests/test_it.py::test": "preserved",
        "tests/test_word.py::test": "fail_to_pass",
    }
    assert (done.err.count("Installing dependencies"), "--patched-dependencies" in done.err) == (1, True)

    user.resume(done.id, """sed -i 's/"six"/"six", "idna"/' pyproject.toml; echo 'import idna' >> src/greeter/*.py""")
    assert user.verify(done.id, "--reruns=0")["verdict"] == "regression"
    assert user.verify(done.id, "--reruns=0", "--patched-dependencies")["verdict"] == "verified"


@pytest.mark.slow
def test_bench_needs_no_settings_runs_the_workspaces_code_and_installs_nothing_that_is_later_than_a_base(user):
    # The install keeps a copy of the code that it saw, as a build would.
    copying = "import shutil, setuptools\nshutil.copy('src/greeter/__init__.py', 'built')\nsetuptools.setup()\n"
    project = user.repository(files=PYTHON | {"setup.py": copying, ".gitignore": "built\n"})
    for word in ("second", "third"):
        test = f"import greeter\ndef test(): assert greeter.WORD == '{word}'\n"
        project.commit({"src/greeter/__init__.py": f"WORD = '{word}'\n", "tests/test_word.py": test}, f"Say {word}")
    assert user.bench("mine", project, "--out=tasks")["valid"] == 2
    run = user.bench("run", "tasks", "--network=none", "--agent=cat built; sed -i s/first/second/ src/*/*.py")
    assert sorted(str(one["failure_class"]) for one in run["results"]) == ["None", "no_patch"]
    results = list(Path(run["folder"]).glob("attempts/*/1/result.json"))
    assert {path.with_name("agent.log").read_text() for path in results} == {"WORD = 'first'\n"}
    assert len({json.loads(path.read_text())["image"] for path in results}) == 1


def test_a_failed_install_warns_with_its_log_and_the_session_goes_on(user):
    done = user.session(user.repository(files={"requirements.txt": "./no-such-folder\n"}), "python -V; touch x")
    assert "Installing dependencies failed" in done.err
    assert "no-such-folder" in (done.folder / "install.log").read_text()
    assert user.run("diff", done.id).out == "+ x\n"
    report = user.verify(done.id, "--test=test -e x")
    assert (report["verdict"], report["kinds"]) == ("inconclusive", ["failed_dependencies"])
    again = user.resume(done.id, "true").err
    assert ("failed earlier (error: " in again, "no-such-folder" in again, "Installing dependencies (" in again) == (
        True,
        True,
        False,
    )


def test_a_tool_with_no_network_cannot_get_one_through_an_install(user):
    lab = user.session(user.repository(files={"requirements.txt": ""}), "echo six > requirements.txt").id
    warning = "has changed the project's dependencies"
    assert warning in user.resume(lab, "! python -c 'import six' 2>&-").err
    assert warning not in user.resume(lab, "python -c 'import six'", "--network=open").err


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["npm", *OTHERS])
def test_each_toolchain_runs_a_test_and_leaves_the_patch_empty(user, kind):
    files, command = OTHERS.get(kind, (NODE, "npm test"))
    done = user.session(user.repository(files=files), command)
    print(done.err[-1500:])
    assert ("1 passed" in done.err, user.run("diff", done.id).out) == (True, "")


def test_what_an_install_leaves_is_its_repositorys_alone_and_hides_no_work(user):
    files = {".devcontainer.json": '{"postCreateCommand": "sh set-up.sh"}', ".gitignore": "dist\n"}
    files["set-up.sh"] = "mkdir dist; cat name .env > dist/made; touch stray"
    one, two = (user.repository(name, files | {"name": f"{name}\n", ".env": "hush\n"}) for name in ("one", "two"))
    trusted = "--allow-untrusted-manifests"
    first = user.session(one, "cat dist/made", trusted, "--include-secrets")
    assert ("one\nSession" in first.err, "ignore them: stray" in first.err, first.report["leftovers"]) == (
        True,
        True,
        [],
    )
    second = user.session(two, "cat dist/made; echo work > dist/new", trusted)
    assert "two\nSession" in second.err
    assert [path.name for path in second.folder.glob("saved/dist/*")] == ["new"]
    user.session(two, "! grep two dist/made", trusted, "--exclude=name")
    two.write({".gitignore": "", "set-up.sh": "true"})
    assert user.run("diff", user.session(two, "mkdir dist && touch dist/new", trusted).id).out == "+ dist/new\n"


@pytest.mark.slow
def test_included_and_local_requirements_follow_the_workspace(user):
    files = {"requirements.txt": "-r deps/main.txt\n./lib\n", "deps/main.txt": "", "lib/greeter.py": "WORD = 'old'"}
    project = user.repository(files=files | {"lib/pyproject.toml": PYPROJECT})
    user.session(project, "true")
    project.write({"deps/main.txt": "idna\n"})
    script = "echo 'WORD = 42' > lib/greeter.py; python -c 'import idna, greeter; assert greeter.WORD == 42'"
    user.session(project, script)


@pytest.mark.slow
def test_build_image_labels_each_tool_and_bakes_credentials_only_when_asked(user, project):
    user.write("token", "made-up-token")
    user.add_tool("filed", "authentication: {method: file_copy, copies: [{host: ~/token, container: ~/.filed/t}]}\n")
    user.add_tool("keyed", "authentication: {method: environment_variables, variable_names: [KEY]}\n")
    plain = user.json("build-image", "--tools=filed,keyed", "--tag=localhost/plain")
    assert plain["tools"] == {"filed": "installed", "keyed": "ready"}
    baking = user.run("build-image", "--tools=filed", "--tag=baked", "--bake-credentials", "--verbose")
    assert "made-up-token" not in baking.err
    states = {name: one["tools"] for one in user.json("images", "--tool=keyed") for name in one["names"]}
    assert states["localhost/baked:latest"] == {"filed": "authenticated", "keyed": "absent"}
    (user.home / "token").unlink()
    assert "made-up-token" in user.session(project, "cat ~/.filed/t", "--image=baked", tool="filed").err
    assert "Building" not in user.session(project, "! test -e ~/.filed/t", "--image=plain", tool="filed").err
