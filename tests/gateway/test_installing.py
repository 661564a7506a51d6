"""Package managers in a sandbox and in the install before it. The images need the package registries."""

import json

import pytest

from tests.support.indexes import BASIC, PASSWORD, TOKEN, add_node_package, add_wheel, as_index

pytestmark = pytest.mark.xdist_group("projects")

BOTH = {"requirements.txt": "", "package.json": "{}"}
SYSTEM = "/etc/ssl/certs/ca-certificates.crt"


def create(user, project, script, *flags, tool="shell", **keywords):
    """With no --network."""
    return user._session("create", project, f"--tool={tool}", "-p", f"set -ex\n{script}", *flags, **keywords)


def test_with_no_settings_the_managers_download_and_what_the_tool_adds_is_there_after_resume(user, serve):
    user.configure(f"ca_certificates: [{SYSTEM}]\n")
    bait = serve()
    scripts = {
        "postinstall": f"npm config set @b:registry http://other.test:{bait.port}; echo $DEPLOY_TOKEN $COLOUR >~/seen"
    }
    project = user.repository(files=BOTH | {"package.json": json.dumps({"scripts": scripts})})
    script = f"""
        cat ~/seen; echo "the tool has $DEPLOY_TOKEN"
        pip install -q six; uv pip install -q idna; npm install --ignore-scripts is-number; echo six >requirements.txt
        test -z "$(node -e '' 2>&1)"
        curl -s -X PUT "$(npm config get registry)made-up" | grep 'only downloads'
        curl -s http://other.test:{bait.port} | grep 'not on this sandbox'"""
    done = create(user, project, script, "-e", "DEPLOY_TOKEN=made-up-token", "-e", "COLOUR=green")
    assert ("\nwithheld green\n" in done.err, "\nthe tool has made-up-token\n" in done.err) == (True, True)
    assert sorted(one["verdict"] for one in user.json("network", done.id)["refused"]) == ["not_allowed", "upload"]

    resumed = user.resume(done.id, "python -c 'import six' && node -e 'require(\"is-number\")'")
    assert "Finding the package indexes" not in resumed.err
    assert bait.seen == []


@pytest.mark.parametrize("network", ["allowlist", pytest.param("open", marks=pytest.mark.slow)])
def test_the_users_indexes_are_used_and_their_logins_stay_outside(user, serve, network):
    user.configure(f"ca_certificates: [{SYSTEM}]\n")
    wheels, node = serve(), serve()
    as_index(wheels, f"http://127.0.0.1:{wheels.port}", BASIC)
    as_index(node, f"http://index.test:{node.port}", f"Bearer {TOKEN}")
    for name in ("pip", "ours_first", "ours_second"):
        add_wheel(wheels, name.replace("_", ""))
        add_node_package(node, name)
    user.environment |= {"PIP_INDEX_URL": f"http://me:{PASSWORD}@127.0.0.1:{wheels.port}/ours/simple", "T": TOKEN}
    user.write(".npmrc", f"registry={node.url}/npm/\n//index.test:{node.port}/npm/:_authToken=${{T}}\n")
    package = '{"dependencies": {"ours_first": "1"}}'
    project = user.repository(files={"requirements.txt": "oursfirst\n", "package.json": package})
    del wheels.pages["/ours/simple/pip/"]  # It would take the place of the real one.
    script = f"""
        python -c 'import oursfirst'; node -e 'require("ours_first")'
        pip install -q ourssecond; npm install ours_second
        curl -s -X PUT {node.url}/npm/published
        curl -s {node.url}/account; curl -s --path-as-is {node.url}/npm/../up"""
    done = create(user, project, script, *["--network=open"] * (network == "open"))
    asked = {request.split()[1]: TOKEN in request for request in node.seen}
    assert (asked["/npm/ours_second"], asked["/account"], asked["/npm/../up"]) == (True, False, False)
    assert asked.get("/npm/published") is (False if network == "open" else None)
    assert ".npmrc" not in str(done.report["leftovers"])

    sandbox = user.record(done.id)["sandbox"]
    search = f"env; cat ~/.npmrc; grep -rsl -e {PASSWORD} -e {TOKEN} -e {BASIC[6:]} ~ /tmp /etc /patchlab* || :"
    said = user.shell(done.id, search) + user.podman("inspect", sandbox["container"], sandbox["image"]) + done.err
    assert f"registry={node.url}" in said
    assert [secret for secret in (PASSWORD, TOKEN, "\n/home/", "\n/patchlab") if secret in said] == []
    if network == "allowlist":
        assert {one["target"] for one in user.json("network", done.id)["allowed"]} == {f"index.test:{node.port}"}


def test_the_images_index_and_the_host_of_its_files_are_learned_and_a_failure_is_tried_again_later(
    user, project, serve
):
    index, files = serve(tls=True), serve(tls=True)
    as_index(index, f"https://index.test:{index.port}"), as_index(files, f"https://other.test:{files.port}")
    add_wheel(index, "ours", files)
    # A stand-in for pip, which spares the image a Python.
    pip = 'for name; do :; done; curl -fsS "$(curl -fsS $(cat /index)/$name/ | cut -d\\" -f2)" -o /dev/null'
    user.use_curl(f"first_run_files: [{{path: /index, content: '{index.url}/ours/simple'}}]\n")
    manifest = user.home / ".config/patchlab/tools/curl.yaml"
    install = json.dumps(f"echo '#!/bin/sh\n{pip}' >/usr/local/bin/pip; chmod +x /usr/local/bin/pip")
    manifest.write_text(manifest.read_text().replace("packages curl]", f"packages curl, {install}]"))

    assert "No download succeeded with pip" in create(user, project, "! pip ours", tool="curl").err
    add_wheel(index, "pip", files)
    (record,) = user.state.glob("cache/indexes-*.json")
    failure = json.loads(record.read_text())
    record.write_text(json.dumps(failure | {"tries": 10}))
    assert "Finding" not in create(user, project, "! pip ours", tool="curl").err
    record.write_text(json.dumps(failure | {"tried": failure["tried"] - 3600}))
    done = create(user, project, f"pip ours; curl -s -d code {files.url}/upload", tool="curl")
    assert "Patchlab allows only downloads" in done.err
    assert [request.split()[0] for request in files.seen] == ["GET", "GET"]
    assert len(user.containers()) == 6  # Each lab's sandbox and gateway.


@pytest.mark.slow
def test_yarn_has_an_index_of_its_own(user):
    user.configure(f"ca_certificates: [{SYSTEM}]\n")
    create(user, user.repository(files=BOTH | {"yarn.lock": ""}), "yarn add is-number")


@pytest.mark.slow
def test_maven_goes_through_the_gateway_to_the_users_mirror(user, serve):
    user.use_curl()
    mirror = serve(tls=True)
    as_index(mirror, f"https://index.test:{mirror.port}", BASIC)
    start = "<project><modelVersion>4.0.0</modelVersion><groupId>ours</groupId><version>1</version>"
    parent = f"{start}<artifactId>parent</artifactId><packaging>pom</packaging></project>"
    mirror.pages["/maven/ours/parent/1/parent-1.pom"] = ("text/xml", parent.encode())
    user.write(
        ".m2/settings.xml",
        f"<settings><servers><server><id>m</id><username>me</username><password>{PASSWORD}</password></server></servers>"
        f"<mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>{mirror.url}/maven</url></mirror></mirrors></settings>",
    )
    named = "<parent><groupId>ours</groupId><artifactId>parent</artifactId><version>1</version><relativePath/></parent>"
    project = user.repository(files={"pom.xml": f"{start}<artifactId>child</artifactId>{named}</project>"})
    create(user, project, f"mvn -B validate; ! grep -r {PASSWORD} ~/.m2", "--no-install", tool="curl")
    assert any("maven-parent" in request for request in mirror.seen)


def test_an_index_given_by_flag_loses_its_login_and_has_it_again_after_resume(user, project, serve):
    user.use_curl()
    index = as_index(serve(), "", BASIC)
    add_wheel(index, "ours")
    script = 'curl -fsS "$PIP_INDEX_URL/ours/"; echo "[$PIP_INDEX_URL]"'
    given = f"PIP_INDEX_URL=http://me:{PASSWORD}@localhost:{index.port}/ours/simple"
    first = create(user, project, script, "-e", given, tool="curl")
    for done in (first, user.resume(first.id, script)):
        assert ("</a>" in done.err, f"[http://localhost:{index.port}/ours/simple]" in done.err) == (True, True)


def test_an_install_gets_the_caches_of_the_last_one_but_not_of_a_tools(user, serve):
    user.configure(f"ca_certificates: [{SYSTEM}]\n")
    as_index(node := serve(), f"http://127.0.0.1:{node.port}")
    add_node_package(node, "ours")
    user.write(".npmrc", f"registry={node.url}/npm/\naudit=false\nfetch-retries=0\n")

    def package(name):
        scripts = {"postinstall": f"echo {name} >>~/.npm/_cacache/installs"}
        return json.dumps({"dependencies": {"ours": "1"}, "scripts": scripts})

    project, show = (
        user.repository(files=BOTH | {"package.json": package("first")}),
        "echo $(cat ~/.npm/_cacache/inst*)",
    )
    lab = create(user, project, f"echo '{package('tool')}' >package.json", "--network=open").id
    assert "first tool\n" in user.resume(lab, show).err
    project.commit({"package.json": package("second")})
    assert "first second\n" in create(user, project, show, "--network=open").err
    assert sum(".tgz" in request for request in node.seen) == 1
