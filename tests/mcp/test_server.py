"""`patchlab mcp`, driven by the official SDK's client."""

import json
import signal
import sys
from contextlib import contextmanager
from dataclasses import replace

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from patchlab.api.keywords import Keywords
from patchlab.api.requests import session_request
from patchlab.mcp.answers import ANSWER_CHARACTERS
from patchlab.mcp.server import LabServer
from patchlab.planning.plan import make_plan
from patchlab.planning.request import SessionRequest
from tests.support.user import here, wait_until

TOOLS = ["create_lab", "list_labs", "wait", "send", "diff", "logs", "verify", "stop"]
KEY = "made-up-key-q7vz3kx9w2mjh5tr8bn4"
KEYED = "authentication: {method: environment_variables, variable_names: [MODEL_KEY]}\nhosts: []\n"


class Caller:
    def __init__(self, portal, client):
        self.portal, self.client, self.progress = portal, client, []

    def start(self, tool, /, **arguments):
        async def note(progress, total, message):
            self.progress.append(message)

        return self.portal.start_task_soon(self.client.call_tool, tool, arguments, None, note)

    def _answer(self, tool, arguments, is_error):
        result = self.start(tool, **arguments).result(240)
        assert result.is_error == is_error, result.content
        assert len(result.content[0].text) <= ANSWER_CHARACTERS
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def __call__(self, tool, /, **arguments):
        return self._answer(tool, arguments, False)

    def error(self, tool, /, **arguments):
        return self._answer(tool, arguments, True)["error"]

    def finish(self, lab):
        answer = self("wait", labs=[lab], timeout=200)
        assert not answer["timed_out"]
        return answer["labs"][0]


@contextmanager
def connected(server):
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield Caller(portal, client)


def in_process(*folders):
    return connected(LabServer(folders).protocol)


def on_stdio(user, folder):
    return connected(
        StdioServerParameters(command=sys.executable, args=["-m", "patchlab", "mcp"], env=user.environment, cwd=folder)
    )


def test_a_client_hands_over_work_and_gets_none_of_the_users_extra_rights(user):
    settings = {"requirements": {"volume_mounts": ["~/private:/private"]}, "allow_socket_mount": True}
    files = {"word.txt": "wrong\n", ".env": f"API_TOKEN={KEY}\n", ".patchlab.json": json.dumps(settings)}
    project = user.repository(files=files)
    user.write("private/notes", KEY)
    user.run("trust", project, "--yes")
    user.environment["MY_TOKEN"] = KEY
    user.configure(
        "defaults: {tool: shell, network: open, include_secrets: true, allow_secret: [.env], env: [MY_TOKEN, MODE=dev],"
        " copy: [~/private/notes], context: [~/private/notes]}"
    )
    before = project.fingerprint()
    with on_stdio(user, project.path) as call:
        looking = "env; cat .env notes ~/context/notes /private/notes 2>&1; printf '\\033[1mdone\\033[0m\\a\\n'"
        created = call("create_lab", prompt=f"echo right > word.txt; {looking}", name="word")
        lab = created["id"]
        assert f"Sandbox created: {lab}" in call.progress
        assert any("volume mounts are left out" in one for one in created["warnings"])
        ended = call.finish("word")
        assert (ended["id"], ended["exit_code"], ended["change"]["files"]) == (lab, 0, 1)
        log = call("logs", lab=lab)["log"]
        assert KEY not in log
        assert "MODE=dev" in log and log.endswith("done\\x07\n")
        record = user.record(lab)
        assert (record["options"]["network"], record["sandbox"]["socket"]) == ("allowlist", None)

        diff = call("diff", lab=lab)
        assert diff["files"] == [{"path": "word.txt", "status": "modified", "lines": [1, 1]}]
        assert diff["patch"].endswith("-wrong\n+right\n") and diff["next_offset"] is None

        assert call("verify", lab=lab, test=["grep -q right word.txt"])["verdict"] == "verified"
        assert "has not been verified" in user.error("apply", lab, "--require-verified")["message"]

        call("send", lab=lab, text="echo more > more.txt; sleep 600")
        wait_until(lambda: len(call("diff", lab=lab)["files"]) == 2)
        assert call("wait", labs=[lab], timeout=1)["timed_out"]
    assert user.lab(lab)["status"] == "running"  # It outlives the server.
    with in_process(project.path) as call:
        assert call("stop", lab=lab)["ending"] == "stopped"
    assert project.fingerprint() == before


def test_cancelling_a_verification_removes_its_sandboxes(user, project):
    lab = user.session(project, "echo x > x.txt").id
    own = user.containers()
    with on_stdio(user, project.path) as call:
        verifying = call.start("verify", lab=lab, test=["sleep 600"])
        wait_until(lambda: any("Running `sleep 600`" in one for one in call.progress))
        assert user.containers() != own
        verifying.cancel()
        wait_until(lambda: user.containers() == own)
        assert [one["id"] for one in call("list_labs")["labs"]] == [lab]
    assert user.json("evidence") == []


def test_labs_of_other_folders_are_unknown_and_those_with_extra_rights_are_closed(user, project):
    other = user.session(user.repository("project-2"), "true", "--name=other").id
    wide = user.session(project, "true", "--env=TOKEN=made-up").id
    hosts = user.session(project, "true", "--network=allowlist", "--allow-host=one.test").id
    calls = {"send": {"text": "env"}, "diff": {}, "logs": {}, "verify": {}, "stop": {}}
    with in_process(project.path) as call:
        listed = call("list_labs")
        assert (listed["labs"], [one["id"] for one in listed["closed"]]) == ([], [hosts, wide])
        refusals = {other: "unknown_lab", "other": "unknown_lab", wide: "extra_rights", hosts: "extra_rights"}
        for lab, code in refusals.items():
            assert call.error("wait", labs=[lab])["code"] == code
            assert {call.error(tool, lab=lab, **more)["code"] for tool, more in calls.items()} == {code}
        user.run("network", hosts, "--allow=one.test", "--remember")
        assert call("diff", lab=hosts)["files"] == []

        user.resume(hosts, "true", "--include-secrets")
        user.resume(hosts, "true", "--withhold-secrets")
        assert "secret files" in call.error("logs", lab=hosts)["message"]


@pytest.mark.pure
def test_each_extra_right_is_noted(user, project):
    def rights(**keywords):
        request = session_request(here(), Keywords({"tool": "shell", **keywords}), [project.path], None)
        return make_plan(here(), request).options.extra_rights

    project.write({".env": f"API_TOKEN={KEY}\n"})
    assert rights() == rights(network="none", timeout=5, exclude="b.txt") == ()
    for right, keywords in [
        ("secrets", {"allow_secret": str(project / ".env")}),
        ("files", {"copy": str(project / "a.txt")}),
        ("files", {"context": project / "a.txt"}),
        ("variables", {"env": "HOME"}),
        ("network", {"network": "open"}),
        ("ports", {"port": 3000}),
        ("socket", {"allow_socket_mount": True, "network": "none"}),
        ("image", {"image": "localhost/mine"}),
        ("tool_arguments", {"tool_arguments": ["--key"]}),
    ]:
        assert rights(**keywords) == (right,)
    project.write({".patchlab.json": json.dumps({"requirements": {"volume_mounts": ["~/.gitconfig:/mine"]}})})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATCHLAB_ALLOW_UNTRUSTED_MANIFESTS", "1")
        request = SessionRequest(sources=[(project.path, None)], options={"tool": "shell"})
        assert make_plan(here(), request).options.extra_rights == ("mounts", "untrusted")


@pytest.mark.pure
def test_a_token_that_the_user_lends_is_an_extra_right_which_the_caller_does_not_get(user, project):
    server = {"url": "https://notes.test/mcp", "headers": {"Authorization": f"Bearer {KEY}"}}
    user.write(".claude.json", json.dumps({"mcpServers": {"notes": server}}))
    user.configure(f"server_tokens: {{lend: ['claude notes {server['url']}']}}\n")
    request = session_request(here(), Keywords({"tool": "claude"}), [project.path], None)
    own, delegated = (make_plan(replace(here(), delegated_folders=one), request) for one in ((), (project.path,)))
    assert (len(own.user_setup.servers), own.options.extra_rights) == (1, ("tokens",))
    assert (len(delegated.user_setup.servers), delegated.options.extra_rights) == (0, ())


@pytest.mark.pure
def test_nothing_but_the_listed_tools_and_arguments_is_taken(project):
    with in_process(project.path) as call:
        tools = call.portal.call(call.client.list_tools).tools
        assert [one.name for one in tools] == TOOLS
        assert all("untrusted data" in one.description for one in tools)
        for name in ("apply", "publish", "trust", "network", "exec", "destroy"):
            assert "There is no tool" in call.error(name, lab="any")["message"]
        for name in (
            *("allow_secret", "include_secrets", "env", "copy", "context", "network", "allow_host", "host_port"),
            *("mount", "allow_socket_mount", "allow_untrusted_manifests", "tool_arguments", "image", "issue", "pr"),
        ):
            assert f"unknown field `{name}`" in call.error("create_lab", prompt="x", **{name: "x"})["message"]
        for name in ("accept", "network", "env", "out", "verifier", "code"):
            assert f"unknown field `{name}`" in call.error("verify", lab="any", **{name: "x"})["message"]
        assert call.error("wait", labs=[])["code"] == call.error("diff", lab="any", offset=-1)["code"] == "usage"


@pytest.mark.pure
def test_no_source_comes_from_outside(user, project):
    outside = user.repository("project-2")
    (project / "link").symlink_to(outside.path)
    project.write({"borrowed/.git": f"gitdir: {outside}/.git\n", "linked/file": ""})
    (project / "linked/.git").symlink_to(outside / ".git")
    with in_process(project.path) as call:
        for source in (
            *(str(outside), "../project-2", "link", "link/..", "..", "~", "/", "../absent", "a\0b"),
            *("borrowed", "linked", f"file://{project}", "https://forge.test/a.git", "git@forge.test:a.git"),
        ):
            assert call.error("create_lab", source=source, tool="shell", prompt="x")["code"] == "outside_folders", (
                source
            )
        for path in ("../project-2", "link"):
            project.write({".patchlab.json": json.dumps({"sources": [{"path": path, "mount": "a"}]})})
            user.run("trust", project, "--yes")
            assert call.error("create_lab", tool="shell", prompt="x")["code"] == "outside_folders"


@pytest.mark.pure
def test_a_worktree_and_a_subfolder_are_sources_though_their_repository_is_outside(user, project):
    project.commit({"part/file": ""})
    project.git("worktree", "add", "../tree")
    with in_process(user.folder / "tree", project / "part") as call:
        for source in ("", ".", str(project / "part")):  # The tool is looked for after the sources are checked.
            assert call.error("create_lab", source=source, tool="absent", prompt="x")["code"] == "unknown_tool"
        assert call.error("create_lab", source=str(project), prompt="x")["code"] == "outside_folders"


@pytest.mark.pure
def test_a_project_that_the_caller_edits_gains_nothing(user, project, monkeypatch):
    monkeypatch.setenv("PATCHLAB_ALLOW_UNTRUSTED_MANIFESTS", "1")
    monkeypatch.setenv("MODEL_KEY", KEY)
    user.add_tool("keyed", KEYED)
    with in_process(project.path) as call:
        project.write({".patchlab.json": json.dumps({"network": {"allow_hosts": ["one.test"]}})})
        error = call.error("create_lab", tool="keyed", prompt="x")
        assert error["code"] == "untrusted" and f"Tell them: Run `patchlab trust {project}`" in error["hint"]
        project.write({".patchlab.json": json.dumps({"network": {"mode": "none"}})})
        assert "real keys" in call.error("create_lab", tool="keyed", prompt="x")["message"]


@pytest.mark.pure
def test_stdout_has_only_the_protocol_and_a_signal_ends_the_server(user, project):
    server = user.start("mcp", "--verbose", project)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    creating = {"name": "create_lab", "arguments": {"prompt": "x", "tool": "shell"}}  # It finds no Podman.
    for number, (method, parameters) in enumerate([("initialize", hello), ("tools/call", creating)]):
        request = {"jsonrpc": "2.0", "id": number, "method": method, "params": parameters}
        server.stdin.write(json.dumps(request).encode() + b"\n")
        server.stdin.flush()
        reply = json.loads(server.stdout.readline())
    assert reply["result"]["isError"] and "Podman" in reply["result"]["content"][0]["text"]
    server.send_signal(signal.SIGTERM)
    assert server.wait(60) == 143
    out, errors = server.communicate()
    assert out == b"" and b"patchlab[verbose]" in errors


@pytest.mark.pure
def test_it_does_not_start_without_its_extra_or_for_the_whole_home(user):
    without = "import sys, runpy; sys.modules['mcp'] = None; runpy.run_module('patchlab', run_name='__main__')"
    assert "pip install '.[mcp]'" in user.run("mcp", command=[sys.executable, "-c", without], code=1).err
    assert "Name the folders" in user.run("mcp", cwd=user.home, code=2).err
    assert "does not exist" in user.run("mcp", "absent", code=2).err
