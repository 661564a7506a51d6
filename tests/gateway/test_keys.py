import subprocess

import pytest

from tests.support.servers import certify
from tests.support.user import wait_until

pytestmark = pytest.mark.xdist_group("gateway")

KEY = "made-up/K3y+$HOME%[src]'\"&=0123456789"
SECOND = "made-up-second-key"


def keyed_tool(user, port):
    user.use_curl(
        "authentication: {method: environment_variables, variable_names: [MODEL_KEY, SECOND_KEY], any_of: true}\n"
        "passed_variables: [MODEL_URL]\n"
        f"keys: [{{variable: MODEL_KEY, headers: [x-key, authorization], hosts: ['model.test:{port}'],\n"
        "    query: key, url_variables: [MODEL_URL]}]\n"
    )
    user.environment["MODEL_KEY"] = KEY


@pytest.mark.session
def test_a_key_reaches_its_own_server_and_is_nowhere_else(user, project, serve):
    model, other = serve(tls=True), serve(tls=True)
    keyed_tool(user, model.port)
    own, key = f"https://model.test:{model.port}", '-H "x-key: $MODEL_KEY"'
    script = f"""
        curl -sS {key} {own}/header
        curl -sS -H "Authorization: Bearer $MODEL_KEY" {own}/bearer
        curl -sS "{own}/query?key=$MODEL_KEY&alt=sse"
        curl -sS -H "x-echo: $MODEL_KEY" {own}/elsewhere
        curl -sS {key} -X TRACE {own}/trace
        curl -sS {key} -H 'Host: other.test' {own}/fronted
        curl -sS {key} https://other.test:{other.port}/
        curl -sS {key} https://model.test:{other.port}/
        curl -sSL {key} {own}/redirect/https://other.test:{other.port}/
        env; cat /proc/*/environ >everything  # This fails if a process has just ended.
        cat /patchlab-gateway/*.pem /patchlab-gateway/relays >>everything"""
    done = user.closed(project, script, "--allow-private-host=*.test", "--verbose")
    seen = {request.split()[1].partition("https")[0]: request for request in model.seen}
    assert set(seen) == {"/header", "/bearer", "/query?alt=sse", "/elsewhere", "/redirect/"}
    assert f"x-key: {KEY}\n" in seen["/header"]
    assert f"x-key: {KEY}\n" in seen["/query?alt=sse"]
    assert f"Bearer {KEY}\n" in seen["/bearer"]
    assert "x-echo: patchlab-placeholder" in seen["/elsewhere"]
    assert ["x-key: patchlab-placeholder" in request for request in other.seen] == [True] * 3
    assert "Network, refused" not in done.err

    sandbox = user.record(done.id)["sandbox"]
    user.podman("export", "--output", user.folder / "sandbox.tar", sandbox["container"])
    described = user.podman("inspect", sandbox["container"], sandbox["image"])
    logs = [user.podman("logs", name) for name in sandbox["gateway"]["containers"]]
    user.write("said.txt", "".join([done.out, done.err, described, *logs, user.run("patch", done.id).out]))

    def holding(text):
        search = ["grep", "-rlaF", text, user.folder]
        return {
            path.rpartition("/")[2] for path in subprocess.run(search, capture_output=True, text=True).stdout.split()
        }

    assert {"sandbox.tar", "said.txt", "log.txt"} <= holding("patchlab-placeholder")
    assert holding(KEY[:11]) == set()


def test_a_reply_streams_and_a_key_given_by_flag_outlives_resume(user, project, serve):
    model = serve(tls=True)
    keyed_tool(user, model.port)
    del user.environment["MODEL_KEY"]
    fetch = f'curl -sSN -H "x-key: $MODEL_KEY" https://model.test:{model.port}'
    flags = ["--tool=curl", "--allow-private-host=model.test", "-e", f"MODEL_KEY={KEY}", "--detach"]
    lab = user.json("create", project, *flags, "-p", f"{fetch}/stream")["id"]
    wait_until(lambda: user.run("logs", lab).out == "first\n")
    model.go_on.set()
    wait_until(lambda: user.lab(lab)["status"] == "stopped")
    assert user.shell(lab, f"{fetch}/again") == "hello\n"
    assert "patchlab-placeholder" in user.resume(lab, f'{fetch}/resumed; echo "$MODEL_KEY"').err
    assert [f"x-key: {KEY}\n" in request for request in model.seen] == [True] * 3


def test_a_key_goes_to_no_server_that_cannot_prove_its_name(user, project, serve):
    impostor = serve(certificate=certify(user.folder, "impostor"))
    keyed_tool(user, impostor.port)
    script = f'curl -sSk -H "x-key: $MODEL_KEY" https://model.test:{impostor.port}'
    assert "did not trust" in user.closed(project, script, "--allow-private-host=model.test").err
    assert impostor.seen == []


def test_the_users_own_server_takes_the_providers_place(user, project, serve):
    provider, local = serve(tls=True), serve()
    keyed_tool(user, provider.port)
    user.environment |= {"MODEL_URL": f"http://host.patchlab.internal:{local.port}/v1", "SECOND_KEY": SECOND}
    assert user.error("create", project, "--tool=curl", "--network=allowlist")["code"] == "closed_port"
    script = f"""for direct in '*' ''; do curl -s --noproxy "$direct" -H "x-key: $MODEL_KEY" $MODEL_URL; done
        curl -s -H "x-key: $MODEL_KEY" https://model.test:{provider.port}"""
    done = user.closed(project, script, f"--host-port={local.port}", "--allow-private-host=model.test")
    assert [f"x-key: {KEY}\n" in request for request in local.seen + provider.seen] == [True, True, False]
    assert "cannot broker these, so the sandbox holds them: SECOND_KEY" in done.err
    del user.environment["MODEL_URL"]
    assert (
        f"MODEL_URL is no longer set, so MODEL_KEY now goes to model.test:{provider.port}"
        in user.resume(done.id, "true").err
    )


@pytest.mark.slow
def test_a_key_is_brokered_through_a_company_proxy(user, project, serve):
    company, model = serve(), serve(tls=True)
    keyed_tool(user, model.port)
    user.closed(project, "true")  # The images are built without it.
    environment = {"HTTPS_PROXY": f"me:pass@127.0.0.1:{company.port}", "MODEL_URL": f"https://public.test:{model.port}"}
    done = user.closed(project, 'curl -sS -H "x-key: $MODEL_KEY" $MODEL_URL', environment=environment)
    assert "hello" in done.err
    assert KEY in model.seen[0]
    assert company.seen[0].startswith(f"CONNECT public.test:{model.port} ")
    assert "Basic bWU6cGFzcw==" in company.seen[0]


@pytest.mark.parametrize(
    ("variables", "code"),
    [
        ({"MODEL_KEY": "made-up\nx-other: 1"}, "invalid_key"),
        ({"MODEL_URL": "http://localhost:11434"}, "invalid_url"),
        ({"MODEL_URL": "http://me:made-up@a b/"}, "invalid_url"),
        ({"https_proxy": "socks5://me:made-up@127.0.0.1:1"}, "invalid_proxy"),
    ],
)
def test_a_value_that_cannot_be_used_is_named_and_not_shown(user, project, variables, code):
    keyed_tool(user, 443)
    error = user.error("create", project, "--tool=curl", "--network=allowlist", environment=variables)
    assert (error["code"], user.json("list")) == (code, [])
    assert next(iter(variables)) in error["message"]
    assert "made-up" not in str(error)
