"""The real tools, built from their bundled manifests, against a scripted model, in sandboxes with no route out.

One tool runs by default. PATCHLAB_TEST_TOOLS names others, or is `all`; scripts/try-tools sets it.
"""

import json
import os
import re
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, field

import pexpect
import pytest
from ruamel.yaml import YAML

from patchlab.tools.discovery import discover
from tests.support import engine, suites
from tests.support.crew import Crew
from tests.support.user import here, wait_until

KEY = "made-up-key-q7vz3kx9w2mjh5tr8bn4"
PORT = "8642"
URL = f"http://127.0.0.1:{PORT}"
SERVER = engine.PROJECT / "tests" / "support" / "model_server.js"
BRIEFED = "`~/workspace` is the repository"
COMMANDS = ("launch_command", "prompt_command", "continue_command", "continue_prompt_command")


@dataclass(frozen=True)
class Trial:
    variables: dict[str, str]  # In the user's own environment, so the manifest has to pass them on.
    ready: str  # On the screen once the tool takes a prompt.
    flags: list[str] = field(default_factory=list)
    submit: str = "\r"


OPENAI = {"OPENAI_API_KEY": KEY, "OPENAI_API_BASE": f"{URL}/v1"}
LOCAL_PRICES = ["-e", "LITELLM_LOCAL_MODEL_COST_MAP=True"]
OPENCODE = {"model": "anthropic/claude-sonnet-4-5", "provider": {"anthropic": {"options": {"baseURL": f"{URL}/v1"}}}}
TRIALS = {
    "claude": Trial({"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": URL}, "bypass"),
    # Codex offers its plain shell tool to a model that it does not know.
    "codex": Trial({"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{URL}/v1"}, "mock", ["--", "--model=mock"]),
    "gemini": Trial(
        {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": URL}, "Type your message", ["--", "--model=gemini-2.5-pro"]
    ),
    "opencode": Trial({"ANTHROPIC_API_KEY": KEY, "OPENCODE_CONFIG_CONTENT": json.dumps(OPENCODE)}, "Sonnet"),
    "copilot": Trial(
        {
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_PROVIDER_BASE_URL": f"{URL}/v1",
            "COPILOT_MODEL": "gpt-4.1",
            "COPILOT_OFFLINE": "true",
        },
        "commands",
    ),
    "qwen": Trial({"DASHSCOPE_API_KEY": KEY, "DASHSCOPE_BASE_URL": f"{URL}/v1"}, "Type your message"),
    "pi": Trial({"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": URL}, "claude-"),
    "kimi": Trial(
        {"KIMI_MODEL_API_KEY": KEY, "KIMI_MODEL_BASE_URL": f"{URL}/v1", "KIMI_MODEL_NAME": "mock"}, "context"
    ),
    "vibe": Trial({"MISTRAL_API_KEY": KEY, "MISTRAL_BASE_URL": f"{URL}/v1"}, "/help"),
    "aider": Trial(OPENAI, r"\n\S*> ", LOCAL_PRICES),
    "mini-swe-agent": Trial(OPENAI, "What do you want", LOCAL_PRICES, submit="\x1b\r"),
}
# These tools would retry in silence for minutes.
FEW_RETRIES = [
    "--env=CLAUDE_CODE_MAX_RETRIES=1",
    "--env=KIMI_LOOP_MAX_ATTEMPTS_PER_STEP=2",
    "--env=VIBE_API_RETRY_MAX_ELAPSED_TIME=2",
]
CHOSEN = os.environ.get("PATCHLAB_TEST_TOOLS", "gemini").replace("all", " ".join(TRIALS)).split()

pytestmark = pytest.mark.xdist_group("tools")


def bundled(name):
    return YAML(typ="safe").load(engine.PROJECT / "tool_manifests" / f"{name}.yaml")


def with_model_server(manifest):
    """The same tool, with the server started before each of its commands."""
    node = "/opt/patchlab/node/bin/node"
    if "npm" not in manifest["dockerfile"]:
        node = "node"
        manifest["dockerfile"]["install"] = ["sh /opt/patchlab/prepare.sh packages nodejs"]
    wrapper = ["sh", "-c", f'{node} ~/context/{SERVER.name} {PORT} {KEY} && exec "$@"', "sh"]
    return manifest | {name: wrapper + manifest[name] for name in COMMANDS if name in manifest}


class Tool:
    def __init__(self, name, user):
        self.name, self.user, self.trial, self.manifest = name, user, TRIALS[name], bundled(name)
        self.continues = "continue_command" in self.manifest
        self.flags = ["--tool", name, "--name=trial", "--network=none", "--timeout=2m", "--context", SERVER]
        self.flags += self.trial.flags

    def converse(self, *arguments, question=None):
        """Run patchlab at a terminal, and type one prompt. A dialog would swallow it."""
        terminal = self.user.at_terminal(*arguments)
        terminal.expect(self.trial.ready, timeout=300)
        if question:
            watch(terminal, 3)
            terminal.send(f"question-{question}")
            watch(terminal, 1)  # An Enter that comes with the text is taken for part of a paste.
            terminal.send(self.trial.submit)
            # Not read off the screen, since some tools redraw only the cells that change.
            edited = ("exec", "trial", "--", "test", "-s", f"edit-{question}.txt")
            wait_until(lambda: watch(terminal, 0.5) or self.user.run(*edited, code=None).returncode == 0)
        watch(terminal, 3)
        stopping = self.user.start("stop", "trial")
        terminal.expect(pexpect.EOF)
        terminal.close()
        stopping.communicate(timeout=60)

    def added(self):
        """The patch, which must only add files of one line."""
        patch = self.user.run("patch", "trial").out
        added = dict(re.findall(r"^\+\+\+ b/(.*)\n@@ -0,0 \+1 @@\n\+(.*)", patch, re.MULTILINE))
        assert len(added) == patch.count("diff --git"), patch
        return added


def watch(terminal, seconds):
    """Wait without letting the terminal fill up."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(pexpect.TIMEOUT):
            terminal.read_nonblocking(2**16, 0.1)


def start_model_server(user, image, port, certificate=""):
    """In a container of its own, from an image with Node."""
    files = [SERVER, user.engine / "trusted.pem", user.engine / "trusted.key"]
    user.podman(
        *("run", "--detach", "--user=0", "--network=host", "--ulimit=nofile=4096", "--ulimit=nproc=4096"),
        *(f"--label=patchlab.state={user.state}", *(f"--volume={path}:/{path.name}:ro" for path in files)),
        *(image, "sh", "-c"),
        f"PATH=/opt/patchlab/node/bin:$PATH node /{SERVER.name} {port} {KEY} {certificate} && echo up && sleep 600",
    )
    wait_until(lambda: user.podman("logs", *user.containers()) == "up")


def places_of_the_key(user):
    search = f"echo {KEY} > /tmp/planted; env | grep {KEY[-20:]}; grep -rsl {KEY[-20:]} /home /tmp /patchlab*; :"
    return user.run("exec", "trial", "--root", "--", "sh", "-c", search).out


@pytest.fixture(params=CHOSEN)
def tool(request, user):
    tool = Tool(request.param, user)
    base = tool.manifest["base_image"]
    if not user.podman("images", "--quiet", f"localhost/{base}"):
        release = base.removeprefix("debian:").removesuffix("-slim")
        user.podman("import", engine.BASE_ARCHIVE.with_stem(release), f"localhost/{base}")
    user.configure(f"ca_certificates: [/etc/ssl/certs/ca-certificates.crt, {user.engine}/trusted.pem]\n")
    user.write(f".config/patchlab/tools/{tool.name}.yaml", json.dumps(with_model_server(bundled(tool.name))))
    user.environment |= tool.trial.variables
    return tool


def test_every_bundled_tool_loads_and_has_a_trial():
    names = {path.stem for path in (engine.PROJECT / "tool_manifests").iterdir()}
    assert names == {*TRIALS, "shell", "repair"}
    assert {discover(here()).choose(name).scope for name in names} == {"bundled"}


@pytest.mark.slow
def test_a_tool_edits_and_then_continues_its_conversation(user, project, tool):
    created = user.run("create", project, '--prompt=--question-1 isn\'t $a "flag"', *tool.flags)
    assert "may not be logged in" not in created.err
    expected = {"edit-1.txt": "questions 1; answers none"}
    assert tool.added() == expected, created.out + created.err
    if tool.name in ("qwen", "kimi", "vibe", "pi"):
        assert BRIEFED in user.shell("trial", "cat /tmp/model-requests")

    resumed = user.run("resume", "trial", "--prompt=question-2")
    expected["edit-2.txt"] = "questions 1,2; answers 1" if tool.continues else "questions 2; answers none"
    assert tool.added() == expected, resumed.out + resumed.err

    tool.converse("resume", "trial", question=3)
    expected["edit-3.txt"] = "questions 1,2,3; answers 1,2" if tool.continues else "questions 3; answers none"
    assert tool.added() == expected


@pytest.mark.slow
def test_a_tool_has_no_dialog_reads_personal_files_and_resumes_an_empty_session(user, project, tool):
    personal = [one["host"][2:] for one in tool.manifest.get("personal_files", []) if one["host"].startswith("~/")]
    for path in personal:
        user.write(*((path, "Keep habit-1.\n") if path.endswith(".md") else (f"{path}/.keep", "")))
    tool.converse("create", project, *tool.flags)
    tool.converse("resume", "trial", question=1)
    assert tool.added() == {"edit-1.txt": "questions 1; answers none" + ("; habits 1" if personal else "")}


@pytest.mark.slow
def test_a_tool_edits_through_the_gateway_without_holding_its_key(user, project, tool):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"https://model.test:{port}"
    # The server is all that it may reach.
    manifest = with_model_server(bundled(tool.name)) | {name: tool.manifest.get(name) for name in COMMANDS}
    manifest["hosts"] = []
    for key in manifest["keys"]:
        key["hosts"] = [f"model.test:{port}"]
    user.write(f".config/patchlab/tools/{tool.name}.yaml", json.dumps(manifest))
    user.environment |= {name: value.replace(URL, url) for name, value in tool.trial.variables.items()}
    start_model_server(user, user.json("build-image", f"--tools={tool.name}")["id"], port, "/trusted")

    flags = ["--tool", tool.name, "--name=trial", "--allow-private-host=model.test", "--timeout=2m", *tool.trial.flags]
    created = user.run("create", project, "--prompt=question-1", *flags)
    assert tool.added() == {"edit-1.txt": "questions 1; answers none"}, created.out + created.err
    assert "cannot broker" not in created.err
    assert places_of_the_key(user) == "/tmp/planted\n"


@pytest.mark.slow
def test_a_tool_solves_a_benchmark_task_and_its_cost_is_read(user, tool):
    project = suites.wrong_words(user)
    project.commit({"edit-1.txt": "answer\n", "tests/edit": "test -s edit-1.txt\n"}, "Answer question-1")
    user.bench("mine", project, "--out=tasks", suites.TEST)
    flags = ["--env=MODELS=gpt-5.2", *(flag for flag in tool.flags if flag != "--name=trial")]  # It has a price.
    flags += ["--", "--output-format=json"] if tool.name == "claude" else []
    (result,) = user.bench("run", "tasks", *flags)["results"]
    assert (result["failure_class"], result["cost"] is not None) == (None, "cost_pattern" in tool.manifest), result
    assert bool(result["tokens"]) == ("tokens_pattern" in tool.manifest), result


@pytest.mark.slow
def test_a_tool_plays_every_role_of_a_run(user, project, tool):
    flags = ["--wait", "--test=test -s edit-1.txt", *tool.flags]
    run = user.json("run", "question-1", *flags, cwd=project)
    assert (run["state"], run["verdict"], run["plan"]["steps"]) == ("succeeded", "verified", ["Write it."])
    assert tool.added() == {"edit-1.txt": "questions 1; answers none"}


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "reason"), [("401", "auth"), ("429", "rate_limit"), ("cut", "outage")])
def test_a_fallback_takes_over_from_a_tool_whose_provider_fails(user, tool, fault, reason):
    flags = ["--wait", suites.TEST, "--planner=scripted", "--reviewer=scripted", "--fallback=scripted"]
    flags += [f"--env=FAULT={fault}", *FEW_RETRIES, *tool.flags]
    run = user.json("run", "question-1", *flags, cwd=Crew(user).project)
    if tool.name == "opencode" and fault != "cut":  # It prints only the server's own message, which here says nothing.
        reason = "tool_failed"
    assert (run["verdict"], [one["reason"] for one in run["fallbacks"]]) == ("verified", [reason]), run["fallbacks"]


@pytest.mark.slow
def test_doctor_finds_that_a_tool_plays_every_role_and_that_a_key_is_wrong(user, tool):
    manifest = with_model_server(bundled(tool.name))
    manifest.setdefault("personal_files", []).append({"host": str(SERVER), "container": f"~/context/{SERVER.name}"})
    user.write(f".config/patchlab/tools/{tool.name}.yaml", json.dumps(manifest))
    flags = [f"--tool={tool.name}", "--network=none", *FEW_RETRIES, *tool.trial.flags]
    assert user.json("doctor", *flags)["roles"] == ["planner", "executor", "reviewer", "verifier"]
    (check,) = user.json("doctor", "--env=FAULT=401", *flags, code=1)["checks"]
    blamed = "model" if tool.name == "opencode" else "key"  # It prints only the server's own message.
    assert (check["check"], check["status"]) == (blamed, "problem"), check


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["aider", "mini-swe-agent"], indirect=True)
def test_a_tool_takes_a_default_model_from_the_keys_list_and_its_errors_name_that(user, project, tool):
    def ask(models, *flags, **variables):
        flags = [*tool.flags, "-e", f"MODELS={models}", "--prompt=question-1", *flags]
        done = user.run("create", project, *flags, environment=variables, code=None)
        bodies = re.findall(r"^POST \S+ (.*)", user.shell("trial", "cat /tmp/model-requests"), re.MULTILINE)
        added = tool.added()
        user.run("destroy", "trial", "--force")
        return " ".join((done.out + done.err).split()), [*map(json.loads, bodies)], added

    anthropic = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": URL}
    for newest, other, variables in (("gpt-9-sol", "gpt-9-pro", {}), ("claude-sonnet-9", "claude-opus-9", anthropic)):
        said, requests, added = ask(f"{other} {newest}", **variables)
        assert added == {"edit-1.txt": "questions 1; answers none"}, said
        assert {(one["model"], "temperature" in one) for one in requests} == {(newest, False)}
        assert ("the limit is 100 steps" in said) == (tool.name == "mini-swe-agent")

    said, requests, _ = ask("ours-a ours-b")
    assert ("OPENAI_API_KEY can use: ours-a, ours-b." in said, requests) == (True, []), said
    said, requests, _ = ask("ours-a ours-b", "--", "--model=openai/retired")
    assert ("OPENAI_API_KEY can use: ours-a, ours-b." in said, requests[0]["model"]) == (True, "retired"), said


def install_packages_with_no_flags(user, project):
    """Real claude, from its bundled manifest as it is. The project denies the provider's own hosts."""
    user.configure("ca_certificates: [/etc/ssl/certs/ca-certificates.crt]\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.commit({".patchlab.json": json.dumps({"network": {"deny_hosts": bundled("claude")["hosts"]}})})
    user.environment |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": f"http://model.test:{port}"}
    lab = user.idle(project, "--no-install", "--allow-untrusted-manifests")  # For the project's Node.
    image = user.json("inspect", lab)["image"]
    user.run("destroy", lab)
    start_model_server(user, image, port)
    user.write(
        "script.sh",
        """pip install -q cowsay; npm install --no-save is-odd
        python -c 'import cowsay'; node -e 'require("is-odd")'
        mkdir -p ~/.claude/plans; echo A plan >~/.claude/plans/next.md
        tr '\\0' '\\n' </proc/$PPID/environ | grep ^ANTHROPIC_API_KEY= >held.txt""",
    )
    flags = ["--tool=claude", "--name=trial", "--context", user.home / "script.sh"]
    created = user._session("create", project, *flags, "--prompt=question-1 run-script")
    held = "ANTHROPIC_API_KEY=patchlab-placeholder-for-ANTHROPIC_API_KEY"
    assert Tool("claude", user).added() == {"held.txt": held}, created.err
    assert (created.folder / "saved/home~/.claude/plans/next.md").read_text() == "A plan\n"
    # Nothing else that claude, pip or npm leave behind would make `destroy` ask.
    assert [one["path"] for one in created.report["leftovers"] if one["only_copy"]] == ["~/.claude/plans/next.md"]
    assert places_of_the_key(user) == "/tmp/planted\n"
    (server,) = [name for name in user.containers() if not name.startswith("patchlab-")]
    assert BRIEFED in user.podman("exec", server, "cat", "/tmp/model-requests")
    return created


@pytest.mark.thorough
@pytest.mark.xdist_group("projects")
def test_claude_installs_packages_with_no_flags_and_holds_only_a_placeholder(user):
    install_packages_with_no_flags(user, user.repository(files={"requirements.txt": "", "package.json": "{}"}))
