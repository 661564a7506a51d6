"""What an agent may reach, and what somebody else's tasks may do."""

import json
import shutil

from tests.support import suites

# Bash alone, through the proxy: `get HOST:PORT` prints the status of the answer.
GET = r"""get() { bash -c 'exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}
    printf "GET http://$0/ HTTP/1.1\r\nHost: $0\r\n\r\n" >&3; head -n 1 <&3 | cut -d" " -f2' "$1"; }
"""


def test_an_agent_gets_the_projects_hosts_and_ports_and_no_index(user, serve):
    allowed, denied, port, index = servers = [serve() for _ in range(4)]
    project = suites.wrong_words(user)
    suites.mend(project, "one")
    user.bench("mine", project, "--out=tasks", suites.TEST)
    network = {"allow_hosts": [f"127.0.0.1:{one.port}" for one in (allowed, denied)], "host_ports": [port.port]}
    project.write({".patchlab.json": json.dumps({"network": network | {"deny_hosts": [f"127.0.0.1:{denied.port}"]}})})
    user.environment["PIP_INDEX_URL"] = f"http://index.test:{index.port}/simple"
    hosts = ["127.0.0.1", "127.0.0.1", "host.patchlab.internal", "index.test"]
    agent = GET + "".join(f"get {host}:{one.port}\n" for host, one in zip(hosts, servers, strict=True))
    tasks = suites.Tasks(user)
    assert tasks("run", f"--agent={agent}", code=1)["error"]["code"] == "untrusted"

    user.run("trust", project, "--yes")
    run = tasks("run", f"--agent={agent}")
    folder = tasks.path / "runs" / run["run"]
    assert next(folder.glob("attempts/*/1/agent.log")).read_text().split() == ["200", "403", "200", "403"]
    # The record is all that a cluster's worker is sent of the project's settings.
    assert json.loads((folder / "manifest.json").read_text())["agent"]["networks"][str(project)]["deny_hosts"]


def test_somebody_elses_task_needs_consent_to_what_a_repository_would(user):
    project = suites.wrong_words(user)
    project.commit({".patchlab.json": '{"requirements": {"environment_variables": {"MODE": "test"}}}'})
    suites.mend(project, "one")
    user.bench("mine", project, "--out=tasks", suites.TEST, "--allow-untrusted-manifests")
    tasks = suites.Tasks(user)
    tasks("export", "--format=swebench", "--out=instances.jsonl")
    assert tasks("run", "--agent=oracle")["solved"] == 1

    shutil.rmtree(user.state / "trust")  # As on another's machine.
    refusals = [tasks(*words, code=1) for words in (["run", "--agent=oracle"], ["validate"], ["replay"])]
    refusals.append(user.bench("import", "instances.jsonl", "--out=more", code=1))
    assert {one["error"]["code"] for one in refusals} == {"untrusted"}
    terminal = user.at_terminal("bench", "validate", tasks.path)
    terminal.expect("sets: MODE=test")
    terminal.sendline("y")
    terminal.expect("1 of 1 task valid", timeout=300)
    assert tasks("replay")["differences"] == []
