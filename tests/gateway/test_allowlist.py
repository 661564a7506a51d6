import json
import socket
import urllib.request

import pytest

from tests.support.user import wait_until

pytestmark = pytest.mark.xdist_group("gateway")


def fetching(**requests):
    """A script that leaves all that curl says of each request in a file."""
    return "\n".join(f"curl -sS -m 30 {words} >{name} 2>&1; echo $? >>{name}" for name, words in requests.items())


def outcomes(project, lab):
    names = project.git("diff", "--name-only", "main", f"patchlab/{lab}").split()
    return {name: project.git("show", f"patchlab/{lab}:{name}") for name in names}


@pytest.fixture(params=["own", pytest.param("rootless", marks=pytest.mark.slow)])
def either(request, user):
    chosen, hand_over = request.getfixturevalue("rootless") if request.param == "rootless" else (user, lambda: None)
    chosen.use_curl()
    project = chosen.repository()
    hand_over()
    return chosen, project


def test_only_what_is_allowed_gets_out_and_a_dead_gateway_lets_nothing(either, serve):
    user, project = either
    plain, secure, refused = serve(), serve(tls=True), serve()
    allowed, other = f"http://allowed.test:{plain.port}", f"http://other.test:{refused.port}"
    script = fetching(
        plain=allowed,
        secure=f"https://allowed.test:{secure.port}",
        refused=other,
        tunnel=f"-v -p {other}",
        by_address=f"--noproxy '' http://127.0.0.1:{refused.port}",
        round_it=f"--noproxy '*' {allowed}",
        redirected=f"-L {allowed}/redirect/{other}",
        other_host=f"-H 'Host: other.test:{refused.port}' {allowed}",
        other_name=f"--connect-to other.test::allowed.test: https://other.test:{secure.port}",
    )
    done = user.closed(project, script + "\nls /sys/class/net >interfaces", "--allow-private-host=allowed.test")
    got = outcomes(project, done.id)
    assert got["plain"] == got["secure"] == "hello\n0"
    for name in ("refused", "by_address", "redirected"):
        assert "not on this sandbox's allowlist" in got[name]
    assert "403 Refused by Patchlab: host not on the allowlist" in got["tunnel"]
    assert (got["round_it"][-2:], got["interfaces"]) == ("\n7", "lo")
    assert "hello" not in got["other_name"]
    assert (refused.seen, len(secure.seen)) == ([], 1)
    assert not any("other.test" in request.partition("\n")[2] for request in plain.seen)
    assert f"--allow-host other.test:{refused.port}" in done.err
    listed = user.json("network", done.id)
    assert {"target": f"other.test:{refused.port}", "verdict": "not_allowed", "count": 3} in listed["refused"]
    assert {"target": f"allowed.test:{secure.port}", "verdict": "other_name", "count": 1} in listed["refused"]
    assert {one["target"] for one in listed["allowed"]} == {f"allowed.test:{s.port}" for s in (plain, secure)}

    user.run("resume", done.id, "--no-interactive")
    as_root = ("exec", "--root", done.id, "--", "bash", "-c")
    assert user.run(*as_root, f"curl -s {allowed}").out == "hello\n"
    user.run(*as_root, "rm /patchlab-gateway/proxy.sock", code=1)
    user.podman("kill", user.record(done.id)["sandbox"]["gateway"]["containers"][0])
    before = len(plain.seen)
    assert user.run(*as_root, f"curl -s {allowed} || curl -s --noproxy '*' {allowed}", code=7).out == ""
    assert (user.json("network", done.id)["gateway"], len(plain.seen)) == ("down", before)
    assert "nothing got through" in user.run("stop", done.id).err
    user.run("destroy", done.id, "--force")
    assert (user.containers(), user.podman("volume", "ls", "-q", f"--filter=label=patchlab.lab={done.id}")) == ([], "")


def test_wildcards_ports_addresses_and_private_names(user, project, serve):
    first, second = serve(), serve()
    user.use_curl(configuration=f"defaults: {{allow_private_host: ['OTHER.test:{first.port}']}}\n")
    script = fetching(
        below=f"http://a.b.wild.test:{first.port}",
        apex=f"http://wild.test:{first.port}",
        lookalike=f"http://notwild.test:{first.port}",
        suffixed=f"http://a.wild.test.example:{first.port}",
        port=f"http://other.test:{first.port}",
        dotted=f"http://other.test.:{first.port}",
        wrong_port=f"http://other.test:{second.port}",
        private=f"http://allowed.test:{second.port}",
        address=f"--noproxy '' http://127.0.0.1:{first.port}",
        garbled="--request-target 'http://a%1b[31m/' http://allowed.test",
    )
    hosts = ["--allow-private-host=*.wild.test", "--allow-host=allowed.test", f"--allow-host=127.0.0.1:{first.port}"]
    done = user.closed(project, script, *hosts)
    got = outcomes(project, done.id)
    assert {name for name, text in got.items() if "hello" in text} == {"below", "port", "dotted", "address"}
    assert "its address is private" in got["private"]
    assert f"--allow-private-host allowed.test:{second.port}" in done.err
    assert "31m" not in done.err + done.out
    assert second.seen == []


def test_a_host_allowed_later_holds_at_once_after_a_restart_and_on_resume(user, project, serve):
    user.use_curl()
    fetch = f"curl -s http://allowed.test:{serve().port}"
    lab = user.idle(project, "--tool=curl", "--network=allowlist")
    assert "Patchlab refused" in user.shell(lab, fetch)
    assert "refused: not on the allowlist" in user.run("network", lab).out
    user.run("network", lab, "--allow=allowed.test")
    assert "address is private" in user.shell(lab, fetch)
    user.run("network", lab, "--allow-private-host=allowed.test")
    assert user.shell(lab, fetch) == "hello\n"
    user.run("stop", lab)
    assert user.podman("ps", "-q", f"--filter=label=patchlab.lab={lab}") == ""
    assert user.shell(lab, fetch) == "hello\n"
    assert "hello" in user.resume(lab, fetch).err
    assert [one["count"] for one in user.json("network", lab)["allowed"]] == [3]
    assert len(user.containers()) == 2
    assert "No host was opened" in user.run("network", lab, "--allow=localhost").err
    narrowed = user.resume(lab, fetch, "--allow-host=other.test", "--allow-private-host=other.test").err
    assert "no longer allowed: allowed.test" in narrowed
    assert "Patchlab refused" in narrowed


@pytest.mark.session
@pytest.mark.parametrize("network", ["open", "allowlist", "none"])
def test_one_port_of_the_host_is_opened_in_every_mode(user, project, serve, network):
    user.use_curl()
    opened, shut = serve(), serve()
    script = fetching(
        opened=f"http://host.patchlab.internal:{opened.port}",
        shut=f"http://host.patchlab.internal:{shut.port}",
        shut_by_proxy=f"--noproxy '' http://host.patchlab.internal:{shut.port}",
    )
    done = user.closed(project, script, f"--network={network}", f"--host-port={opened.port}")
    assert outcomes(project, done.id)["opened"] == "hello\n0"
    assert shut.seen == []
    assert (f"--host-port {shut.port}" in done.err) == (network == "allowlist")


def test_a_published_port_works_and_a_taken_one_is_an_error(user, project):
    user.use_curl()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ["--tool=curl", "--network=allowlist", f"--port={(port := taken.getsockname()[1])}:8000"]
        assert user.error("create", project, *flags, "-p", "true")["code"] == "port_refused"
        assert (user.containers(), project.lab_refs()) == ([], [])
    server = """perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 8000, Listen => 1);
        open F, ">/tmp/up"; $c = $s->accept; while (<$c>) { last if /^\\r$/ }
        print $c "HTTP/1.0 200 OK\\r\\n\\r\\ninside"'
        sleep 600  # The relay ends with the tool, and may not have passed the reply on."""
    lab = user.json("create", project, *flags, "--detach", "-p", server)["id"]
    wait_until(lambda: user.run("exec", lab, "--", "test", "-e", "/tmp/up", code=None).returncode == 0)
    assert urllib.request.urlopen(f"http://127.0.0.1:{port}", timeout=60).read() == b"inside"


def test_ctrl_c_at_the_terminal_leaves_the_way_out_alone(user, project, serve):
    user.use_curl()
    terminal = user.at_terminal("create", project, "--tool=curl", "--allow-private-host=allowed.test")
    terminal.expect(r"workspace\$ ", timeout=300)
    terminal.sendintr()
    terminal.expect(r"workspace\$ ")
    terminal.sendline(f"curl -s http://allowed.test:{serve().port}; exit")
    terminal.expect("hello")
    terminal.expect("changed nothing")


def test_the_gateway_chains_to_a_company_proxy(user, project, serve):
    company, secure, plain = serve(), serve(tls=True), serve()
    user.use_curl()
    user.closed(project, "true")  # The images are built without it.
    script = fetching(
        secure=f"https://public.test:{secure.port}",
        plain="http://public.test/page",
        excepted=f"http://allowed.test:{plain.port}",
        private=f"https://other.test:{secure.port}",
        refused=f"https://model.test:{secure.port}",
    )
    environment = {"https_proxy": f"http://me:pass%40word@127.0.0.1:{company.port}", "no_proxy": ".allowed.test,::1"}
    flags = ["--allow-host=public.test", "--allow-host=other.test", "--allow-private-host=allowed.test"]
    done = user.closed(project, script + "\nenv >variables", *flags, environment=environment)
    got = outcomes(project, done.id)
    assert {name for name, text in got.items() if text == "hello\n0"} == {"secure", "plain", "excepted"}
    assert [seen.split(" HTTP")[0] for seen in company.seen] == [
        f"CONNECT public.test:{secure.port}",
        "GET http://public.test/page",
    ]
    assert all("Basic bWU6cGFzc0B3b3Jk" in seen for seen in company.seen)
    assert "bWU6" not in "".join(secure.seen + plain.seen)
    assert "pass%40" not in got["variables"]


def test_the_users_package_index_is_allowed_and_its_login_is_added_outside(user, project, serve):
    index = serve()
    user.use_curl()
    user.write(".config/pip/pip.conf", f"[global]\nindex-url = http://me:secret@index.test:{index.port}/simple\n")
    done = user.closed(project, 'curl -s "$PIP_INDEX_URL" >page; env >variables')
    got = outcomes(project, done.id)
    assert (got["page"], index.seen[0].split()[1]) == ("hello", "/simple")
    assert ("secret" in got["variables"], "Basic bWU6c2VjcmV0" in index.seen[0]) == (False, True)


def test_a_project_narrows_freely_and_widens_only_with_trust(user, serve):
    user.use_curl()
    server = serve()
    narrow = {"mode": "allowlist", "deny_hosts": ["other.test"]}
    project = user.repository(files={".patchlab.json": json.dumps({"network": narrow})})
    script = fetching(denied=f"http://other.test:{server.port}", port=f"http://host.patchlab.internal:{server.port}")
    user.use_curl(configuration="defaults: {allow_private_host: [other.test]}\n")
    lab = user.json("create", project, "--tool=curl", "-p", script)["id"]
    assert ".patchlab.json denies it" in outcomes(project, lab)["denied"]
    assert server.seen == []
    overruled = user.session(project, "true", "--network=open").err
    assert "asks for 'allowlist'" in overruled
    assert "deny_hosts in .patchlab.json has no effect" in overruled

    wide = narrow | {"allow_hosts": ["*.wild.test"], "host_ports": [server.port]}
    project.commit({".patchlab.json": json.dumps({"network": wide})})
    refusal = user.run("create", project, "--tool=curl", "-p", script, code=125).err
    assert "may reach: *.wild.test" in refusal
    assert f"this machine's port {server.port}" in refusal
    user.run("trust", project, "--yes")
    got = outcomes(project, user.closed(project, script + "\n" + fetching(wild="http://a.b.wild.test")).id)
    assert got["port"] == "hello\n0"
    assert "address is private" in got["wild"]


@pytest.mark.parametrize(
    "flags",
    [
        ["--allow-host=https://example.com/"],
        ["--allow-private-host=*"],
        ["--host-port=70000"],
        ["--allow-host=example.com", "--network=open"],
        ["--network=allowlist", "--allow-socket-mount"],
    ],
)
def test_a_policy_that_makes_no_sense_starts_nothing(user, project, flags):
    assert user.error("create", project, "--tool=shell", "-p", "true", *flags, code=2)["code"] == "usage"
    assert (user.json("list"), project.lab_refs()) == ([], [])
