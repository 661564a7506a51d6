"""Each runner that is set up reports single tests. They download toolchains and packages."""

import json
import ssl

import pytest

ADD_JS = "exports.add = (a, b) => a - b;\n"
CASES_JS = """const assert = require("assert"), { add } = require("./add.js");
describe("add", () => {
  it("adds", () => assert.equal(add(1, 2), 3));
  it("keeps <zero>", () => assert.equal(add(1, 0), 1));
  it.skip("waits", () => {});
});
"""
RUST = """pub fn add(a: i32, b: i32) -> i32 { a - b }

#[cfg(test)]
mod tests {
    #[test] fn adds() { assert_eq!(super::add(1, 2), 3); }
    #[test] fn zero() { assert_eq!(super::add(1, 0), 1); }
    #[test] #[ignore = "it is slow"] fn waits() {}
}
"""
GO = """package x
import "testing"
func TestAdds(t *testing.T) { if Add(1, 2) != 3 { t.Fatal("--- PASS: TestAdds (0.00s)") } }
func TestZero(t *testing.T) { if Add(1, 0) != 1 { t.Fail() } }
func TestWaits(t *testing.T) { t.Skip() }
"""
PHP = """<?php require __DIR__ . '/../add.php';
class AddTest extends PHPUnit\\Framework\\TestCase {
    function testAdds() { $this->assertSame(3, add(1, 2)); }
    function testZero() { $this->assertSame(1, add(1, 0)); }
    function testWaits() { $this->markTestSkipped(); }
}
"""
JAVA = """import org.junit.*;
public class AddTest {
    @Test public void adds() { Assert.assertEquals(3, Add.add(1, 2)); }
    @Test public void zero() { Assert.assertEquals(1, Add.add(1, 0)); }
    @Ignore @Test public void waits() {}
}
"""
POM = """<project><modelVersion>4.0.0</modelVersion><groupId>x</groupId><artifactId>x</artifactId><version>1</version>
<properties><maven.compiler.release>17</maven.compiler.release></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
</dependencies></project>
"""
MAVEN = ["libsurefire-java", "libmaven-compiler-plugin-java", "libmaven-resources-plugin-java", "junit4"]


def node(script, dependencies, start=""):
    package = {"scripts": {"test": script}, "devDependencies": dependencies}
    files = {"package.json": json.dumps(package), "add.test.js": start + CASES_JS, ".gitignore": "package-lock.json"}
    return {"add.js": ADD_JS} | files, []


def needing(*packages):
    return {".patchlab.json": json.dumps({"requirements": {"system_packages": packages}})}


# The first file has the bug. PHPUnit and Maven's plugins are Debian's.
PROJECTS = {
    "jest": node("jest", {"jest": "29"}),
    "vitest": node("vitest --globals", {"vitest": "3"}),
    "mocha": node("mocha --reporter spec add.test.js", {"mocha": "11"}),
    "node": node("node --test --test-reporter=tap", {}, "const { describe, it } = require('node:test');\n"),
    "go": (
        {
            "x.go": "package x\nfunc Add(a, b int) int { return a - b }\n",
            "go.mod": "module x\ngo 1.22\n",
            "x_test.go": GO,
        },
        [],
    ),
    "cargo": (
        {"src/lib.rs": RUST, "Cargo.toml": '[package]\nname = "x"\nedition = "2021"\n', ".gitignore": "Cargo.lock"},
        [],
    ),
    "phpunit": (
        {"add.php": "<?php function add($a, $b) { return $a - $b; }", "tests/AddTest.php": PHP} | needing("phpunit"),
        ["--test=phpunit tests"],
    ),
    "maven": (
        {"src/main/java/Add.java": "class Add { static int add(int a, int b) { return a - b; } }", "pom.xml": POM}
        | {"src/test/java/AddTest.java": JAVA}
        | needing(*MAVEN),
        ["--no-install", "--test=cp -rLn /usr/share/maven-repo ~/m; mvn --offline -Dmaven.repo.local=$HOME/m test"],
    ),
}


def runner_case(name):
    """Those that share an image go to one worker. Installing Java takes longer than all the others."""
    group = pytest.mark.xdist_group("projects" if "add.js" in PROJECTS[name][0] else name)
    return pytest.param(name, marks=[group, pytest.mark.slow if name == "maven" else pytest.mark.thorough])


@pytest.mark.parametrize("runner", [runner_case(name) for name in PROJECTS if name != "go"])
def test_a_runner_reports_each_test(user, runner):
    user.configure(
        f"ca_certificates: [{ssl.get_default_verify_paths().cafile or '/etc/ssl/certs/ca-certificates.crt'}]\n"
    )
    files, flags = PROJECTS[runner]
    (name, buggy), project = next(iter(files.items())), user.repository(files=files)
    flags = [*flags, "--allow-untrusted-manifests", "--reruns=1"]

    report = user.verify(project, "--patch", project.patch({name: buggy.replace(" - ", " + ")}), *flags)
    found = {kind: test.lower() for test, kind in report["classes"].items()}
    assert (report["verdict"], len(report["tests"])) == ("verified", 3)
    assert ("adds" in found["fail_to_pass"], "zero" in found["preserved"], "waits" in found["not_runnable"]) == (
        True,
    ) * 3
    flags[-1] = "--reruns=0"
    assert user.verify(project, "--patch", project.patch({name: buggy + "}"}), *flags)["verdict"] == "regression"
    if runner == "cargo":
        assert (
            user.verify(project, "--patch", project.patch({name: buggy.replace(", 3)", ", -1)")}), *flags)["verdict"]
            == "tampered"
        )
        # The original tests no longer compile.
        renamed = user.verify(
            project, "--patch", project.patch({name: buggy.replace(" - ", " + ").replace("add(", "sum(")}), *flags
        )
        assert (renamed["verdict"], len(renamed["changed_tests"])) == ("tests_changed", 2)


@pytest.mark.thorough
@pytest.mark.xdist_group("go")
def test_go_reports_each_test_and_a_package_that_does_not_build(user):
    """In one verification, since each sandbox compiles the standard library."""
    user.configure("ca_certificates: [/etc/ssl/certs/ca-certificates.crt]\n")
    files, _ = PROJECTS["go"]
    project = user.repository(files=files | {f"y/{name}": files[name] for name in ("x.go", "x_test.go")})
    patch = project.patch({"x.go": files["x.go"].replace(" - ", " + "), "y/x.go": files["x.go"] + "}"})
    report = user.verify(project, "--patch", patch, "--reruns=1", "-e", "GOFLAGS=-vet=off")
    assert (report["verdict"], report["kinds"]) == ("regression", [])
    expected = {"x::TestAdds": "fail_to_pass", "x::TestZero": "preserved", "x::TestWaits": "not_runnable"}
    assert report["classes"].items() >= (expected | {"x/y::TestZero": "regression"}).items()


# How each runner is started in the folder FOLDER.
STARTS = {
    "jest": "(cd FOLDER; NODE_OPTIONS=--no-warnings ../node_modules/.bin/jest --rootDir=. --config={})",
    "vitest": "(cd FOLDER; ../node_modules/.bin/vitest run --globals --root=.)",
    "mocha": "npx mocha FOLDER/add.test.js",
    "node": "(cd FOLDER; node --test)",
    "go": "if [ FOLDER = a ]; then go test -C FOLDER ./...; else go -C FOLDER test ./...; fi",
    "cargo": "cargo --offline test --manifest-path FOLDER/Cargo.toml",
    "phpunit": "phpunit FOLDER/tests",
    "maven": "mvn --offline -Dmaven.repo.local=$HOME/m -f FOLDER test",
}


@pytest.mark.slow
@pytest.mark.xdist_group("projects")
@pytest.mark.parametrize("runner", PROJECTS)
def test_two_runs_that_report_the_same_names_are_both_read_in_turn_and_side_by_side(user, runner):
    user.configure("ca_certificates: [/etc/ssl/certs/ca-certificates.crt]\n")
    files, flags = PROJECTS[runner]
    name, buggy = next(iter(files.items()))
    fixed, own = buggy.replace(" - ", " + "), {path: files[path] for path in files.keys() - {"package.json"}}
    both = {f"{at}/{path}": text for at in "ab" for path, text in own.items() if not path.startswith(".")}
    project = user.repository(files=files | both | {f"b/{name}": fixed})
    first, second = (STARTS[runner].replace("FOLDER", at) for at in "ab")
    start = "cp -rLn /usr/share/maven-repo ~/m; " * (runner == "maven")
    flags = [*flags[:-1], f"--test={start}{first} && {second}", f"--test={first} & {second}; wait", "--reruns=0"]
    patch = project.patch({f"a/{name}": fixed, f"b/{name}": buggy})
    report = user.verify(project, "--patch", patch, *flags, "--allow-untrusted-manifests")
    for command in (0, 1):
        classes = sorted(one["class"] for one in report["tests"] if one["command"] == command)
        assert classes == ["fail_to_pass", *["not_runnable"] * 2, *["preserved"] * 2, "regression"], report["folder"]
    assert report["kinds"] == []


@pytest.mark.slow
@pytest.mark.xdist_group("projects")
def test_a_broken_doctest_is_not_hidden_by_a_test_that_still_fails(user):
    user.configure("ca_certificates: [/etc/ssl/certs/ca-certificates.crt]\n")
    code = f"{RUST}/// ```\n/// assert_eq!(x::one(), 1);\n/// ```\npub fn one() -> i32 {{ 1 }}\n"
    project = user.repository(files=PROJECTS["cargo"][0] | {"src/lib.rs": code})
    report = user.verify(
        project, "--patch", project.patch({"src/lib.rs": code.replace("{ 1 }", "{ 2 }")}), "--reruns=0"
    )
    assert (report["verdict"], report["classes"]["x::doctests"]) == ("regression", "regression")


@pytest.mark.slow
@pytest.mark.xdist_group("projects")
def test_each_projects_tests_are_named_after_it(user):
    files, _ = PROJECTS["node"]
    one, two = user.repository("one", files), user.repository("two", files)
    user.configure("ca_certificates: [/etc/ssl/certs/ca-certificates.crt]\n")
    lab = user.session(one, "sed -i 's/ - / + /' two/add.js", "--mount=one", "--source", two, "--mount=two").id
    classes = user.verify(lab, "--reruns=0")["classes"]
    assert [classes[f"{name}/add.test.js::add::adds"] for name in ("one", "two")] == ["still_failing", "fail_to_pass"]


@pytest.mark.slow
@pytest.mark.xdist_group("projects")
def test_nodes_tests_are_told_apart_by_file_and_cannot_be_put_off(user):
    user.add_tool("tester", "dockerfile: {install: [sh /opt/patchlab/prepare.sh packages nodejs]}\n")
    start = "const test = require('node:test'), assert = require('assert'), { add } = require('./add.js');\n"
    tests = start + "test('works', () => assert.equal(add(1, 2), 3));\ntest('never', () => assert.fail());\n"
    project = user.repository(files={"add.js": ADD_JS, "b.test.js": tests})

    def judge(changes):
        patch = project.patch({"add.js": ADD_JS.replace(" - ", " + ")} | changes)
        return user.verify(project, "--patch", patch, "--tool=tester", "--test=node --test", "--reruns=0")

    report = judge({"a.test.js": start + "test('works', () => {});\n"})
    assert (report["verdict"], report["classes"]["b.test.js::works"]) == ("verified", "fail_to_pass")
    assert judge({"b.test.js": tests.replace("test('never'", "test.todo('never'")})["verdict"] == "tampered"
