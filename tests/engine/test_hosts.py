"""Hosts that differ: user ids, SELinux, busy ports and Podman machines."""

import json
import os
import socket
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from patchlab.engine.container_request import BindMount, ContainerRequest, specification
from patchlab.engine.volumes import memory_options
from tests.support.engine import BASE_IMAGE
from tests.support.user import here, wait_until


def with_writable_mount(user):
    (folder := user.folder / "reports").mkdir(mode=0o755)
    (folder / "old").write_text("old\n")
    settings = {"requirements": {"volume_mounts": [f"{folder}:/reports:rw"]}}
    return user.repository(files={"a.txt": "a\n", ".patchlab.json": json.dumps(settings)}), folder


def check_writing(user, project, folder, *flags):
    script = "set -e; echo new >>/reports/old; mkdir /reports/d; touch /reports/d/f ~/notes; echo x >>a.txt; id -un"
    done = user.session(project, script, "--allow-untrusted-manifests", *flags)
    assert "patchlab\n" in done.err
    owner = (project.path.stat().st_uid, project.path.stat().st_gid)
    assert {(one.stat().st_uid, one.stat().st_gid) for one in (folder, *folder.rglob("*"))} == {owner}
    assert ((folder / "old").read_text(), (folder / "d/f").exists()) == ("old\nnew\n", True)
    assert "+x" in user.run("patch", done.id).out
    return done.id


@pytest.mark.podman5
def test_a_writable_mount_gets_files_of_your_own_beside_a_gateway(user, serve):
    project, folder = with_writable_mount(user)
    port = serve().port
    lab = check_writing(user, project, folder, "--network=allowlist", f"--host-port={port}")
    user.run("resume", lab, "--no-interactive", "--allow-untrusted-manifests")
    ask = f"exec 3<>/dev/tcp/host.patchlab.internal/{port}; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"
    assert "hello" in user.shell(lab, f"rm /reports/d/f ~/notes; {ask}")

    # A service joins it without those ids, and has the user of its image.
    sandbox, containers = user.record(lab)["sandbox"]["container"], here().engine.containers
    service = ContainerRequest(f"{sandbox}-service", lab, BASE_IMAGE, None, None, joins=sandbox, arguments=["id", "-u"])
    with containers.temporary(service):
        containers.start(service.name)
        assert b"".join(containers.output(service.name, follow=True)) == b"0\n"


@pytest.mark.slow  # On Podman 5, the test above runs without root.
def test_a_writable_mount_without_root(rootless):
    user, hand_over = rootless
    project, folder = with_writable_mount(user)
    hand_over()
    check_writing(user, project, folder)


@pytest.mark.pure
def test_selinux_gets_labels_for_our_volumes_and_none_for_the_users_folders():
    request = ContainerRequest("name", "lab", "image", ["true"], "user", level="s0:c1,c2")
    assert specification(request, Path("/"), {})["selinux_opts"] == ["level:s0:c1,c2"]
    fields = specification(replace(request, binds=[BindMount("/data", "/data")]), Path("/"), {})
    assert (fields["selinux_opts"], fields["mounts"][0]["options"]) == (["disable"], ["ro"])
    assert memory_options(selinux=True)["o"] == "mode=0777,context=system_u:object_r:container_file_t:s0"


@pytest.mark.parametrize("network", ["open", "allowlist"])
def test_a_busy_port_is_named(user, project, network):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        error = user.error("create", project, "--tool=shell", f"--network={network}", f"--port={port}:80", "-p", "true")
    assert error["message"] == f"The port 127.0.0.1:{port} could not be published: address already in use."
    assert (error["code"], user.containers(), project.lab_refs()) == ("port_refused", [], [])


@pytest.mark.pure
def test_a_machine_that_never_answers_is_given_up(user):
    """The stand-in for `ssh` waits as the real one does for a machine that is suspended."""
    user.write("bin/ssh", '#!/bin/bash\necho $$ >>"$HOME/tunnels"\nread -r -t 600\n')
    user.write("bin/podman", "#!/bin/sh\nexit 125\n")
    for program in (user.home / "bin").iterdir():
        program.chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"ssh://core@127.0.0.1:{mute.getsockname()[1]}/run/podman.sock"
        environment = {"CONTAINER_HOST": address, "PATH": f"{user.home}/bin:{os.environ['PATH']}"}
        started = time.monotonic()
        checks = user.json("doctor", code=1, environment=environment | {"XDG_RUNTIME_DIR": str(user.folder)})
    assert time.monotonic() - started < 120  # podman-py waits for 300.
    assert ["podman machine start" in one["fix"] for one in checks if one["check"] == "podman"] == [True]
    (tunnel,) = map(int, (user.home / "tunnels").read_text().split())
    wait_until(lambda: not psutil.pid_exists(tunnel) or psutil.Process(tunnel).status() == "zombie")
