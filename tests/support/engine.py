"""A Podman of the tests' own: its storage is temporary, and holds one Debian image that is made, not pulled."""

import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

PROJECT = Path(__file__).parents[2]
BASE_ARCHIVE = PROJECT / ".cache" / "trixie.tar"
BASE_IMAGE = "localhost/debian:trixie-slim"
# Every name that a test allows, so that none is looked up. Only the tests' own proxy is asked for public.test.
HOSTS = "\n127.0.0.1 allowed.test other.test model.test index.test a.b.wild.test wild.test\n203.0.113.7 public.test\n"
# crun refuses hybrid cgroups.
RUNTIME = "--runtime=runc" if Path("/sys/fs/cgroup/unified/cgroup.procs").exists() else ""


def engine_environment(folder):
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "GOGC": "400",  # Podman's many short processes start faster when they collect less.
        "XDG_RUNTIME_DIR": str(folder / "run"),
        "CONTAINERS_CONF": str(folder / "containers.conf"),
        "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        "CONTAINERS_REGISTRIES_CONF": str(folder / "registries.conf"),
    }


def own_programs():
    """Settings for conda-forge's Podman, which would otherwise take the system's older helpers."""
    prefix = Path(shutil.which("podman")).resolve().parents[1]
    if not (prefix / "conda-meta").exists():
        return ""
    return (
        f'helper_binaries_dir = ["{prefix}/lib/podman", "{prefix}/libexec/podman", "{prefix}/bin"]\n'
        f'conmon_path = ["{prefix}/bin/conmon"]\n'
        f'[engine.runtimes]\ncrun = ["{prefix}/bin/crun"]\nrunc = ["{prefix}/bin/runc"]\n'
    )


def write_engine_settings(folder):
    (folder / "run").mkdir(mode=0o700)
    (folder / "registries.conf").write_text("")
    (folder / "hosts").write_text(Path("/etc/hosts").read_text() + HOSTS)
    (folder / "containers.conf").write_text(
        f'[containers]\nbase_hosts_file = "{folder}/hosts"\n'
        f'[engine]\ntmp_dir = "{folder}/run/libpod"\nlock_type = "file"\nevents_logger = "file"\n'
        f'cgroup_manager = "cgroupfs"\n{own_programs()}[network]\nnetwork_config_dir = "{folder}/networks"\n'
    )
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/storage"\n'
        f'rootless_storage_path = "{folder}/storage"\nrunroot = "{folder}/run/storage"\n'
    )


def podman(folder, *arguments, check=True):
    command = ["podman", *RUNTIME.split(), *map(str, arguments)]
    done = subprocess.run(command, env=engine_environment(folder), capture_output=True, text=True, cwd="/")
    assert not (check and done.returncode), done.stderr
    return done.stdout.strip()


def set_up(folder):
    assert shutil.which("podman"), "The tests need Podman. scripts/test installs it."
    assert BASE_ARCHIVE.exists(), "The tests need a base image. scripts/test makes it."
    write_engine_settings(folder)
    if (saved := folder / "images.tar").exists():
        podman(folder, "load", f"--input={saved}")
        saved.unlink()
    else:
        podman(folder, "import", BASE_ARCHIVE, BASE_IMAGE)
    if not os.geteuid():
        add_bridge(folder)


def add_bridge(folder):
    # Two Podmans that share a bridge hand out the same addresses, and take it down under each other.
    numbers = ((os.getpid() + step) % 250 for step in range(250))
    number = next(one for one in numbers if not Path(f"/sys/class/net/patchlab{one}").exists())
    podman(folder, "network", "create", "--disable-dns", f"--subnet=10.213.{number}.0/24", f"tests{number}")
    for path in folder.glob("networks/tests*"):
        path.write_text(re.sub(r'"(cni-)?podman\d+"', f'"patchlab{number}"', path.read_text()))
    with (folder / "containers.conf").open("a") as settings:
        settings.write(f'default_network = "tests{number}"\n')
    hold_bridge(folder, f"patchlab{number}")


def hold_bridge(folder, name):
    """Netavark 1.4 lets a bridge's MAC address change as containers come and go, which cuts the others off."""
    limits = ["--ulimit=nofile=64:64", "--ulimit=nproc=1024:1024"]  # Some hosts refuse Podman's defaults.
    podman(folder, "run", "--detach", *limits, BASE_IMAGE, "sleep", "infinity")
    subprocess.run(["ip", "link", "set", "dev", name, "address", "02:00:00:00:00:01"], check=True)


def start_service(folder):
    """A service of the user's own, for CONTAINER_HOST."""
    address = folder / "run" / "user.sock"
    command = ["podman", *RUNTIME.split(), "system", "service", "--time=0", f"unix://{address}"]
    subprocess.Popen(command, env=engine_environment(folder), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    deadline = time.monotonic() + 60
    while not address.exists():
        assert time.monotonic() < deadline, "The Podman service did not start."
        time.sleep(0.05)


def stop_services(sockets):
    for path in sockets:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as client:
            client.connect(str(path))
            pid = struct.unpack("3i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
            os.kill(pid, signal.SIGTERM)


def stop(folder):
    podman(folder, "rm", "--all", "--force", "--time=0", check=False)
    stop_services([*folder.glob("run/*.sock"), *folder.glob("run/patchlab-*/*.sock")])
    if os.geteuid():
        podman(folder, "system", "migrate", check=False)  # Ends the process that holds the user's namespaces.


def tear_down(folder):
    if not (folder / "storage.conf").exists():  # No test has needed Podman.
        shutil.rmtree(folder)
        return
    stop(folder)
    if os.geteuid():
        podman(folder, "unshare", "rm", "-rf", folder / "storage", check=False)
        podman(folder, "system", "migrate", check=False)
    else:
        subprocess.run(["umount", folder / "storage" / "overlay"], capture_output=True)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":  # Removes a folder that --engine has kept.
    tear_down(Path(sys.argv[1]))
