""".patchlab.json's requirements, and the flags and defaults beside them."""

import json
import socket
import stat

import pytest

from tests.support.user import wait_until

TRUSTED = "--allow-untrusted-manifests"


def require(project, **settings):
    project.write({".patchlab.json": json.dumps(settings)})


def test_mounts_are_read_only_unless_marked_and_variables_are_text(user, project):
    for name in ("data", "out"):
        user.write(f"{name}/f", name)
        (user.home / name).chmod(0o777)
    mounts = ["~/data:~/workspace/data", "../home/out:/out:rw"]
    require(project, requirements={"volume_mounts": mounts, "environment_variables": {"A": "$(id) x", "B": "file"}})
    done = user.session(project, 'cat data/f; echo " $A $B"; ! touch data/g && touch /out/g', TRUSTED, "-e", "B=flag")
    assert "data $(id) x flag" in done.err
    assert ((user.home / "out/g").exists(), done.report["leftovers"], user.run("diff", done.id).out) == (True, [], "")


@pytest.mark.parametrize(
    "mount", [".:/x:rw", ".git:/x:rw", "..:/x:rw", "~:/x:rw", "~/none:/x", "~:/home", "../link:/x:rw"]
)
def test_a_mount_that_could_do_harm_is_refused(user, project, mount):
    (user.folder / "link").symlink_to(project / ".git")
    require(project, requirements={"volume_mounts": [mount]})
    assert "is refused" in user.error("create", project, "--tool=shell", TRUSTED)["message"]


def test_podmans_socket_is_lent_only_when_allowed_and_only_while_the_sandbox_runs(user, project):
    ping = """perl -MIO::Socket::UNIX -e '
        $s = IO::Socket::UNIX->new(substr $ENV{DOCKER_HOST} // "unix://none", 7) or exit 9;
        print $s "GET /_ping HTTP/1.0\\r\\n\\r\\n"; print scalar <$s>'"""
    user.session(project, ping, code=9)
    require(project, allow_socket_mount=True)
    user.session(project, ping, TRUSTED, "--deny-socket-mount", code=9)
    done = user.session(project, ping, TRUSTED)
    assert "200 OK" in done.err
    assert not [path for path in user.state.rglob("*") if stat.S_ISSOCK(path.lstat().st_mode)]


def test_a_port_is_published_and_the_proxy_variables_go_in(user, project):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = """perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalPort => 3000, Listen => 1);
        print {$s->accept} "$ENV{https_proxy} $ENV{NO_PROXY}" while 1'"""
    proxy = {"https_proxy": "http://proxy.invalid:1"}
    user.session(project, serve, "--network=open", f"--port={port}:3000", "--detach", environment=proxy)

    def answers():
        with socket.socket() as client:
            return (
                not client.connect_ex(("127.0.0.1", port))
                and client.recv(99) == b"http://proxy.invalid:1 localhost,127.0.0.1"
            )

    wait_until(answers)


def test_defaults_come_from_the_configuration_overall_and_by_project(user, project):
    project.write({".git/info/exclude": "local", "local": "copied\n"})
    user.configure(
        "default_tool: shell\ndefaults: {network: none, env: [A=all, B=all], copy: [absent], exclude: [b.txt]}\n"
        f"projects:\n  {project}: {{env: [B=project, C=project], copy: [local]}}\n"
    )
    script = "echo $A $B $C; ls -m . /sys/class/net | xargs"
    assert (
        user.run("create", project, "-p", script, "-e", "C=flag").out
        == "all project flag\n.: a.txt, local /sys/class/net: lo\n"
    )
    assert user.run("create", user.repository("other"), "-p", "echo $A $B $C").out == "all all\n"
