"""What a user gets who passes no --network."""

import json

import pytest

from tests.gateway.test_allowlist import fetching, outcomes
from tests.gateway.test_keys import KEY, keyed_tool

pytestmark = pytest.mark.xdist_group("gateway")

CREDENTIALS = "authentication: {method: environment_variables, variable_names: [MY_KEY]}\n"


def create(user, project, script, *flags, **keywords):
    return user._session("create", project, "--tool=curl", "-p", script, *flags, **keywords)


def test_no_key_enters_under_any_name_and_no_other_host_is_reached(user, project, serve):
    model, other = serve(), serve()
    keyed_tool(user, 443)
    provider = "made-up-key-of-a-known-provider"
    user.environment |= {"MODEL_URL": f"http://model.test:{model.port}", "OPENAI_API_KEY": provider}
    flags = ["-e", f"ALIAS={KEY}", "-e", "OPENAI_API_KEY", "-e", f"OPENAI_BASE_URL=http://model.test:{model.port}"]
    flags += ["-e", f'SETTINGS={{"apiKey": "{provider}"}}']
    script = fetching(
        alias='-H "x-key: $ALIAS" $MODEL_URL',
        known='-H "Authorization: Bearer $OPENAI_API_KEY" $MODEL_URL',
        other=f"http://other.test:{other.port}",
    )
    done = create(user, project, script + "\nenv >variables", *flags)
    got = outcomes(project, done.id)
    assert (KEY in model.seen[0], provider in model.seen[1], other.seen) == (True, True, [])
    assert ("made-up" in got["variables"], "cannot broker" in done.err) == (False, False)
    assert 'SETTINGS={"apiKey": "patchlab-placeholder-for-OPENAI_API_KEY"}' in got["variables"]


def test_a_setting_with_a_key_inside_is_not_passed_on_unasked(user, project):
    user.use_curl("passed_variables: [SETTINGS]\n")
    user.environment["SETTINGS"] = json.dumps({"provider": {"options": {"apiKey": "made-up-key"}}})
    error = user.error("create", project, "--tool=curl", "-p", "true")
    assert (error["code"], "made-up" in str(error), user.json("list")) == ("embedded_key", False, [])
    assert "the sandbox holds them: SETTINGS" in create(user, project, "true", "-e", "SETTINGS").err


def test_any_host_still_brokers_keys_and_refuses_private_addresses(user, project, serve):
    company, model, private = serve(), serve(), serve()
    keyed_tool(user, 443)
    user.run("build-image", "--tools=curl")  # The images are built without the proxy.
    user.environment |= {"MODEL_URL": f"http://model.test:{model.port}", "no_proxy": "model.test"}
    user.environment["https_proxy"] = f"http://127.0.0.1:{company.port}"
    places = ["other.test", "localhost", "127.0.0.1", "[::ffff:127.0.0.1]", "host.patchlab.internal"]
    script = fetching(
        public='-H "x-key: $MODEL_KEY" http://public.test/page',
        model='-H "x-key: $MODEL_KEY" $MODEL_URL',
        **{f"private{n}": f"--noproxy '' http://{place}:{private.port}" for n, place in enumerate(places)},
    )
    got = outcomes(project, create(user, project, script, "--allow-host=*").id)
    assert {name for name, text in got.items() if "Patchlab refused" not in text} == {"public", "model"}
    assert ("patchlab-placeholder" in company.seen[0], KEY in model.seen[0], private.seen) == (True, True, [])


def test_a_refused_host_is_shown_while_the_tool_runs_and_can_be_remembered(user, project, serve):
    from patchlab import Patchlab
    from patchlab.cli.dashboard import readings

    user.use_curl()
    target = f"127.0.0.1:{serve().port}"
    fetch = f"curl -s --noproxy '' http://{target}"
    lab = user.json("create", project, "--tool=curl", "--no-interactive")["id"]
    assert "Patchlab refused" in user.shell(lab, fetch)
    command = f"patchlab network {lab} --allow-host {target}"
    assert user.lab(lab)["refused"] == [{"target": target, "allow": command}]
    assert command in user.run("list").err
    (row,) = readings.rows(client := Patchlab())
    assert (command in readings.summary(client.lab(lab), row.lab).plain, target in row.cell("task").plain) == (
        True,
        True,
    )

    user.run(*command.split()[1:], "--remember")
    assert (user.shell(lab, fetch), user.lab(lab)["refused"]) == ("hello\n", [])
    assert "hello" in create(user, project, fetch).err


def test_a_manifest_with_credentials_and_no_hosts_is_asked_about_once(user, project, serve):
    user.use_curl(CREDENTIALS)
    error = user.error("create", project, "--tool=curl", "-p", "true")
    assert (error["code"], user.json("list")) == ("hosts_unknown", [])
    assert ("`hosts`" in error["hint"], "--network open" in error["hint"]) == (True, True)
    assert user.error("run", "A task", "--tool=curl", cwd=project, code=1)["code"] == "hosts_unknown"

    target = f"127.0.0.1:{serve().port}"
    fetch = f"curl -s --noproxy '' http://{target}"
    terminal = user.at_terminal("create", project, "--tool=curl", "-p", fetch)
    for answer in ("https://no/", target):
        terminal.expect("hosts that it needs")
        terminal.sendline(answer)
    terminal.expect("hello", timeout=300)
    terminal.expect("changed nothing")
    assert "hello" in create(user, project, fetch).err


def test_podmans_socket_opens_the_network_only_if_nobody_chose_one(user, project):
    done = user.json("create", project, "--tool=shell", "--allow-socket-mount", "-p", "true")
    assert user.record(done["id"])["options"]["network"] == "open"
    user.configure("defaults: {network: allowlist}\n")
    assert "--network open" in user.error("create", project, "--tool=shell", "--allow-socket-mount", code=2)["hint"]


def test_without_a_gateway_nothing_starts_and_the_other_networks_are_named(user, project):
    user.add_tool("own", "base_image: localhost/debian:trixie-slim\n")
    user.configure("base_image_overrides: {'debian:trixie-slim': no-such-image}\n")
    assert "--network open" in user.error("create", project, "--tool=own", "-p", "true")["hint"]
    assert (user.json("list"), user.containers()) == ([], [])
