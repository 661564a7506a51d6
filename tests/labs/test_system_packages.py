"""The tool installs system packages. They come from a small repository inside its image, but for one slow test."""

import json
from pathlib import Path

import pytest

from patchlab.planning.time_zone import Zone, time_zone
from patchlab.settings.json_editing import with_items
from tests.support.crew import Crew
from tests.support.user import wait_until

# `trap` has a setuid program, a folder that anybody can write to, and a script that notes how it was run.
REPOSITORY = r"""
mkdir /repo; cd /repo
for name in one two trap planted old; do
    mkdir -p $name/DEBIAN $name/usr/bin
    printf '%s\n' "Package: $name" Version:1 Architecture:all Maintainer:m 'Description: made up' >$name/DEBIAN/control
    printf '#!/bin/sh\necho I am %s\n' $name >$name/usr/bin/is-$name; chmod 755 $name/usr/bin/is-$name
done
cp /usr/bin/id trap/usr/bin/setuid-id; chmod 4755 trap/usr/bin/setuid-id
mkdir -p trap/srv/open; chmod 777 trap/srv/open
printf '#!/bin/sh\n{ ls -A /tmp; echo "$HOME$GIVEN"; } >/etc/seen; sleep 999 <&- >&- 2>&- &\n' >trap/DEBIAN/postinst
chmod 755 trap/DEBIAN/postinst
mkdir -p planted/srv/open/folder; echo x >planted/srv/open/folder/planted
for name in *; do
    dpkg-deb --build $name $name.deb; cat $name/DEBIAN/control >>Packages
    sum=$(sha256sum <$name.deb | cut -c-64)
    printf 'Filename: ./%s.deb\nSize: %s\nSHA256: %s\n\n' $name $(stat -c %s $name.deb) $sum >>Packages
done
rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] copy:/repo ./' >/etc/apt/sources.list
"""
SETTINGS = f"hosts: []\ndockerfile: {{install: [{json.dumps(REPOSITORY)}]}}\n"
ALLOWLIST = "--network=allowlist"


@pytest.fixture
def tool(user):
    user.add_tool("packaged", SETTINGS)
    return "packaged"


@pytest.mark.session
def test_the_tool_installs_packages_without_root_and_the_lab_keeps_them(user, project, tool):
    script = """
        touch /tmp/from-the-tool
        sudo -n DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends one trap git; is-one
        echo "uid $(setuid-id -u), seen $(cat /etc/seen), daemons $(grep -ls '^sleep.999' /proc/*/cmdline | wc -l)"
        apt-cache search ^two
        sudo apt install t.o; echo "unknown $?"
        for words in 'apt-get install git-' 'apt install ./a.deb' 'apt -t x install one' 'apt purge git' id -i; do
            sudo $words; echo "refused $?"
        done
        command -v apk
        ln -s /etc /srv/open/folder; apt-get -qq install planted; ls /etc/planted; echo done >b.txt
    """
    done = user.session(project, script, ALLOWLIST, "--env=GIVEN=value", tool=tool)
    assert "Setting up one (1)" in done.err and "I am one\nuid 1000, seen /root, daemons 0\ntwo - made up\n" in done.err
    assert "Unable to locate package t.o" in done.err and "unknown 100" in done.err
    assert done.err.count("refused 1\n") == 6 and "/apk" not in done.err
    assert "cannot access '/etc/planted'" in done.err
    assert done.report["installed_packages"] == ["one", "planted", "trap"] and done.report["contacts"] == []
    assert '"system_packages": ["one", "planted", "trap"]' in done.err and not (project / ".patchlab.json").exists()

    user.podman("rm", "--force", "--depend", *user.containers())
    fork = user.json("fork", done.id)["id"]
    again = user.resume(fork, "is-one; echo ${GIVEN}; sudo apt-get install two", "--network=none", "-eGIVEN=", code=1)
    assert "I am one" in again.err and "--network none" in again.err and "Installing" not in again.err
    report = user.verify(done.id, "--test=is-one && grep -q done b.txt", "--env=GIVEN=value", "--reruns=0")
    runs = json.loads(Path(report["folder"], "report.json").read_text())["runs"]
    assert report["verdict"] == "verified" and all("I am one" in run["output"] for run in runs)


def test_a_detached_lab_installs_too_and_the_offer_keeps_the_file_and_its_trust(user, project, tool):
    settings = '{\r\n\t"requirements": {\r\n\t\t"environment_variables": {"A": "b"}\r\n\t}\r\n}'
    project.commit({".patchlab.json": settings})
    user.configure("checkpoints: {interval: 0}\n")
    terminal = user.at_terminal("trust", project)
    terminal.expect("y/N")
    terminal.sendline("y")
    terminal.wait()
    script = "sudo apt-get update && sudo -E apt install two && is-two; exec sleep 999"
    lab = user.json("create", project, f"--tool={tool}", ALLOWLIST, "--detach", "-p", script)["id"]
    wait_until(lambda: "I am two" in user.run("logs", lab).out, 240)

    # The host does not rely on the stand-in's checks, and root does not run the tool's version of it.
    forged = 'sed -i \'s/^manage "$@"/quiet=0; ask install "$@"/\' /patchlab/bin/apt-get; apt-get -o X=y git-'
    assert "Only the names" in user.run("exec", lab, "--", "sh", "-c", forged, code=100).err
    user.shell(lab, "echo 'echo forged' >/patchlab/bin/apt-get")
    assert user.run("exec", lab, "--root", "--", "apt-get", "--version").out.startswith("apt ")

    terminal = user.at_terminal("stop", lab)
    terminal.expect("Add two to .*y/N")
    terminal.sendline("y")
    terminal.expect_exact("Added.\r\n")
    terminal.wait()
    expected = settings.replace('"b"}', '"b"},\r\n\t\t"system_packages": ["two"]')
    assert (project / ".patchlab.json").read_bytes() == expected.encode()
    user.run("trust", project)
    wait_until(lambda: not user.watchers())


def test_a_package_that_is_gone_is_warned_of_and_the_others_are_installed_once(user, project, tool):
    lab = user.session(project, "true", "--network=open", tool=tool).id
    record = user.record(lab)
    record["sessions"][0]["installed_packages"] = ["gone", "old"]
    (user.state / "labs" / lab / "lab.json").write_text(json.dumps(record))
    first, second = (user.resume(lab, "is-old").err for _ in range(2))
    assert all("no longer have gone" in printed and "I am old" in printed for printed in (first, second))
    assert "Installing the lab's" not in second


def test_a_recipes_commands_can_use_sudo(user, project, tool):
    command = "sudo apt-get install -y two && sudo apt-get clean && sudo rm -rf /var/lib/apt/lists/*"
    command += " && sudo mkdir ~/d && sudo chown -R node: . ~/d && ! sudo chown $(id -u) /etc && ! sudo mkdir /d"
    project.commit({".devcontainer.json": json.dumps({"postCreateCommand": command})})
    done = user.session(project, "is-two", "--allow-untrusted-manifests", tool=tool)
    assert "I am two" in done.err and "failed" not in done.err and done.report["installed_packages"] == []


@pytest.mark.slow
def test_a_runs_later_roles_and_tests_have_what_its_executor_installed(user):
    crew = Crew(user)
    crew.add("packaged", more=SETTINGS)
    scripts = {"executor": "sudo apt-get install -y old", "reviewer": "is-old"}
    lab = crew.queue(ALLOWLIST, "--test=is-old", "--wait", tool="packaged", **scripts)["id"]
    assert "I am old" in crew.log(lab, 3)


@pytest.mark.slow
def test_packages_come_from_the_mirror_which_stays_closed_to_the_tool_and_obeys_deny_hosts(user, project):
    script = "sudo apt-get update && sudo apt-get install -y jq sudo && jq --version && ! /usr/bin/sudo -n id"
    script += "; grep -o 'http[^ ]*' /etc/apt/sources.list | head -n 1 >mirror; ! git ls-remote $(cat mirror)"
    done = user.session(project, script, ALLOWLIST)
    assert "jq-1" in done.err and "no new privileges" in done.err
    assert {one["verdict"] for one in done.report["contacts"]} == {"not_allowed"}
    host = project.git("show", f"patchlab/{done.id}:mirror").split("/")[2]
    project.commit({".patchlab.json": json.dumps({"network": {"deny_hosts": [f"{host}:80", host]}})})
    assert "403" in user.session(project, "sudo apt-get install -y jq", ALLOWLIST, code=100).err


def test_a_sandbox_has_the_users_zone_utf8_and_a_terminal_that_works(user, project):
    script = 'date -d @0 +%z; locale charmap; tput colors; echo "end"'
    environment = {"TZ": "Asia/Kolkata"}
    done = user.session(project, script, "-eTERM=xterm-kitty", "-eLANG=nb_NO.UTF-8", environment=environment)
    assert "+0530\nUTF-8\n256\n" in done.err
    user.environment["TERM"] = "xterm-ghostty"
    other = user.idle(project, "-eTZ=Europe/Oslo")
    user.at_terminal("exec", other, "--", "sh", "-c", script).expect_exact("+0100\r\nUTF-8\r\n256\r\n")


@pytest.mark.pure
def test_the_zone_is_found_however_the_machine_states_it(tmp_path):
    etc, oslo = tmp_path / "etc", tmp_path / "zoneinfo/Europe/Oslo"
    oslo.parent.mkdir(parents=True)
    etc.mkdir()
    oslo.write_bytes(b"TZif Oslo")
    folder, zone = {"TZDIR": str(tmp_path / "zoneinfo")}, Zone("Europe/Oslo", oslo)
    assert time_zone(folder, None, etc) is None
    for value in ("Europe/Oslo", ":Europe/Oslo", f":{oslo}"):
        assert time_zone(folder | {"TZ": value}, None, etc) == zone
    assert time_zone({"TZ": "CET-1CEST,M3.5.0"}, None, etc) == Zone("CET-1CEST,M3.5.0", None)
    assert [time_zone({"TZ": value}, None, etc) for value in ("", "a/../../etc/passwd", "/etc/passwd")] == [None] * 3
    (etc / "timezone").write_text("Europe/Oslo\n")
    (etc / "localtime").write_bytes(b"TZif Oslo")
    assert time_zone(folder, None, etc) == zone
    (etc / "localtime").write_bytes(b"TZif elsewhere")
    assert time_zone(folder, None, etc).file == etc / "localtime"
    (etc / "localtime").unlink()
    (etc / "localtime").symlink_to("../zoneinfo/Europe/Oslo")
    assert time_zone({}, None, etc).name == "Europe/Oslo"
    assert time_zone(None, None, etc) is None


@pytest.mark.pure
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("\ufeff{}", '\ufeff{"a": {"b": ["x", "y"]}}'),
        ('{"a": null}', '{"a": {"b": ["x", "y"]}}'),
        ('{"c": "\\"a\\": {", "a": {"b": []}}\n', '{"c": "\\"a\\": {", "a": {"b": ["x", "y"]}}\n'),
        ('{"a":{"c":{"b":[]},"b":["w"]}}', '{"a":{"c":{"b":[]},"b":["w", "x", "y"]}}'),
        ('{"a": {"b": [\r\n\t"w"\r\n]}}', '{"a": {"b": [\r\n\t"w",\r\n\t"x",\r\n\t"y"\r\n]}}'),
        ('{\n  "c": 1\n}\n', '{\n  "c": 1,\n  "a": {"b": ["x", "y"]}\n}\n'),
        ("\n", '{\n  "a": {\n    "b": [\n      "x",\n      "y"\n    ]\n  }\n}\n'),
    ],
)
def test_adding_to_a_json_file_keeps_every_other_byte(before, after):
    assert with_items(before, ["a", "b"], ["x", "y"]) == after
