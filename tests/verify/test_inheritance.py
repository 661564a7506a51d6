"""What the tests and a verifier get of a lab."""

import json

from tests.support.suites import RUNNER, TEST

LOGIN = "authentication: {method: environment_variables, variable_names: [%s]}\n"


def test_the_builders_key_and_ports_reach_neither_the_tests_nor_another_tool(user, serve):
    model, database = serve().port, serve().port
    check = "env | grep -q made-up-builder && exit 1; [ $PROJECT_TOKEN = made-up-project ]"
    project = user.repository(files={"run.sh": RUNNER, "tests/variables": check, "a.txt": ""})
    script = f"""env | grep -E 'made-up|COLOUR' | sort | xargs echo HAS; echo 'grep -q fixed a.txt' > tests/more
        for port in {model} {database}; do
            curl -fsm 5 http://host.patchlab.internal:$port/ >/dev/null && echo OPEN $port
        done; :"""
    user.use_curl(LOGIN % "BUILDER_LOGIN")
    installs = "dockerfile: {install: [sh /opt/patchlab/prepare.sh packages curl]}\n"
    command = json.dumps(["bash", "-c", script, "{prompt}"])
    user.add_tool("checker", f"{installs}{LOGIN % 'CHECKER_KEY'}hosts: [allowed.test]\nprompt_command: {command}\n")
    variables = ["BUILDER_LOGIN=made-up-builder", "CHECKER_KEY=made-up-checker", "PROJECT_TOKEN=made-up-project"]
    variables += ["COLOUR=red", f"MODEL=http://host.patchlab.internal:{model}/v1"]
    flags = [*(f"--env={one}" for one in variables), f"--host-port={model}", f"--host-port={database}"]
    lab = user.closed(project, "echo fixed > a.txt", "--allow-host=allowed.test", *flags).id

    done = user.run("verify", lab, TEST, "--verifier=checker", "--reruns=0", "--json")
    assert [one["class"] for one in json.loads(done.out)["tests"]] == ["preserved", "fail_to_pass"]
    assert "HAS CHECKER_KEY=made-up-checker COLOUR=red\n" in done.err
    assert [line for line in done.err.splitlines() if line.startswith("OPEN")] == [f"OPEN {model}"]
