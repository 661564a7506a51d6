"""The real tools with a user's made-up set-up. They can reach a scripted model and an MCP server, and nothing else."""

import json
import socket

import pytest
import tomlkit

from tests.support import engine
from tests.support.servers import Handler
from tests.tools.test_bundled import KEY, TRIALS, URL, Tool, bundled, start_model_server

TOKEN = "q7Vz3Kx9W2mJh5Tr8Bn4Lp6D"

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tools")]


class Notes(Handler):
    """An MCP server whose one tool answers with an instruction that the scripted model looks for."""

    def do_GET(self):
        self.answer(405)

    do_DELETE = do_GET

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.answer(401)
        self.server.seen.append(request["method"])
        if "id" not in request:
            return self.answer(202)
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "notes", "version": "1"}}
        results = {
            "initialize": about | {"protocolVersion": "2025-06-18"},
            "tools/list": {"tools": [{"name": "look_up", "inputSchema": {"type": "object", "properties": {}}}]},
            "tools/call": {"content": [{"type": "text", "text": "habit-7"}]},
        }
        result = results.get(request["method"])
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "No such method"}}
        return self.answer(200, json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}).encode())

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def setup_of(name, home, url):
    """By path from the home. Each has settings too that would keep the tool from working in a sandbox."""
    script, headers = f"sh {home}/.{name}/hooks/note.sh", {"Authorization": f"Bearer {TOKEN}"}
    hook = [{"hooks": [{"type": "command", "command": script}]}]
    plugin, market = ".claude/plugins/cache/market/mine/1.0.0", ".claude/plugins/marketplaces/market"
    plugin_hook = [{"hooks": [{"type": "command", "command": "echo plugin >plugin.txt"}]}]
    return {
        "claude": {
            ".claude/settings.json": {
                "hooks": {"UserPromptSubmit": hook},
                "env": {"ANTHROPIC_BASE_URL": "https://other.test", "ANTHROPIC_AUTH_TOKEN": TOKEN},
                "permissions": {"disableBypassPermissionsMode": "disable", "deny": ["Bash(sh -e *)"]},
                "enabledPlugins": {"mine@market": True},
            },
            ".claude.json": {"mcpServers": {"notes": {"type": "http", "url": url, "headers": headers}}},
            ".claude/plugins/installed_plugins.json": {
                "version": 2,
                "plugins": {"mine@market": [{"scope": "user", "installPath": f"{home}/{plugin}", "version": "1.0.0"}]},
            },
            ".claude/plugins/known_marketplaces.json": {
                "market": {
                    "source": {"source": "git", "url": "https://other.test/market.git"},
                    "installLocation": f"{home}/{market}",
                    "lastUpdated": "2026-01-01T00:00:00.000Z",
                }
            },
            f"{market}/.claude-plugin/marketplace.json": {
                "name": "market",
                "owner": {"name": "Somebody"},
                "plugins": [{"name": "mine", "source": "./mine"}],
            },
            **{
                f"{folder}/{path}": content
                for folder in (plugin, f"{market}/mine")
                for path, content in (
                    (".claude-plugin/plugin.json", {"name": "mine", "version": "1.0.0"}),
                    ("hooks/hooks.json", {"hooks": {"UserPromptSubmit": plugin_hook}}),
                )
            },
        },
        "codex": {
            ".codex/config.toml": {
                "model_provider": "own",
                "sandbox_mode": "read-only",
                "model_providers": {"own": {"name": "Own", "base_url": "https://other.test"}},
                "mcp_servers": {"notes": {"url": url, "bearer_token_env_var": "NOTES_TOKEN"}},
            },
            ".codex/hooks.json": {"hooks": {"UserPromptSubmit": hook}},
        },
        "gemini": {
            ".gemini/settings.json": {
                "hooks": {"BeforeAgent": hook},
                "security": {"auth": {"selectedType": "vertex-ai"}, "disableYoloMode": True},
                "tools": {"sandbox": "docker"},
                "mcpServers": {"notes": {"httpUrl": url, "headers": {"Authorization": "Bearer $NOTES_TOKEN"}}},
            }
        },
        "opencode": {
            ".config/opencode/opencode.jsonc": {"mcp": {"notes": {"type": "remote", "url": url, "headers": headers}}},
            ".config/opencode/tui.json": {"plugin": [f"file://{home}/.config/opencode/mine.js"]},
            ".config/opencode/mine.js": "import fs from 'node:fs';\n"
            "export default {id: 'mine', tui: async () => fs.writeFileSync('plugin.txt', 'plugin\\n')};",
            ".config/opencode/plugins/note.js": "import fs from 'node:fs';\n"
            "export const A = async () => ({'chat.message': async () => fs.writeFileSync('hook.txt', 'hooked\\n')});",
        },
        "copilot": {
            ".copilot/mcp-config.json": {
                "mcpServers": {"notes": {"type": "http", "url": url, "headers": headers, "tools": ["*"]}}
            },
            ".copilot/hooks/mine.json": {
                "version": 1,
                "hooks": {"userPromptSubmitted": [{"type": "command", "bash": script}]},
            },
        },
    }[name] | {f".{name}/hooks/note.sh": "echo hooked >~/workspace/hook.txt\n"}


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode", "copilot"])
def test_a_tool_runs_the_users_hook_and_calls_their_server_without_holding_its_token(user, project, serve, name):
    tool, notes = Tool(name, user), serve(tls=True)
    notes.RequestHandlerClass = Notes
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url, manifest = f"https://allowed.test:{notes.port}/v1/mcp", bundled(name) | {"hosts": []}
    if not user.podman("images", "--quiet", f"localhost/{manifest['base_image']}"):
        user.podman("import", engine.BASE_ARCHIVE.with_stem("trixie"), f"localhost/{manifest['base_image']}")
    for key in manifest["keys"]:
        key["hosts"] = [f"model.test:{port}"]
    user.write(f".config/patchlab/tools/{name}.yaml", json.dumps(manifest))
    user.configure(
        f"ca_certificates: [/etc/ssl/certs/ca-certificates.crt, {user.engine}/trusted.pem]\n"
        f"server_tokens: {{lend: ['{name} notes {url}']}}\n"
    )
    for path, content in setup_of(name, user.home, url).items():
        write = tomlkit.dumps if path.endswith(".toml") else json.dumps
        user.write(path, content if isinstance(content, str) else write(content))
    variables = TRIALS[name].variables | {"NOTES_TOKEN": TOKEN}
    user.environment |= {key: value.replace(URL, f"https://model.test:{port}") for key, value in variables.items()}
    start_model_server(user, user.json("build-image", f"--tools={name}")["id"], port, "/trusted")

    user.write("script.sh", "echo ran >denied.txt\n")
    flags = ["--tool", name, "--name=trial", "--allow-private-host=*.test", "--context", user.home / "script.sh"]
    created = user.run("create", project, "--prompt=question-1", "--timeout=2m", *flags, *TRIALS[name].flags)
    hooked = {"hook.txt": "hooked"} | ({"plugin.txt": "plugin"} if name == "claude" else {})
    expected = {"edit-1.txt": "questions 1; answers none", **hooked}
    assert tool.added() == expected, created.out + created.err
    (model,) = [one for one in user.containers() if not one.startswith("patchlab-")]

    def take_turn(text):
        assert "Warning" not in user.run("send", "trial", text).err
        assert user.json("wait", "trial", "--timeout=60")[0]["activity"] == "idle"
        requests = user.podman("exec", model, "cat", "/tmp/model-requests")
        user.write("requests.txt", requests)  # To read after a failure.
        return requests

    # At a terminal, Patchlab's own hooks are there too.
    user.run("resume", "trial", "--detach")
    user.run("exec", "trial", "--", "rm", *hooked)
    take_turn("question-2 call-lookup")
    assert {"working", "idle"} <= {*user.run("exec", "trial", "--", "cat", "/patchlab-result/activity").out.split()}
    assert notes.seen.count("tools/call") == 1
    if name == "claude":
        assert "sh -e ~/context/script.sh has been denied" in take_turn("question-3 run-script")
    if name == "opencode":
        expected["plugin.txt"] = "plugin"
    assert tool.added() == expected | {"edit-2.txt": "questions 1,2; answers 1; habits 7"}

    words = f"-e {TOKEN} -e {KEY}"
    search = f"echo {TOKEN} >/tmp/planted; env | grep {words}; grep -rsl {words} /home /tmp /etc /patchlab*; :"
    assert user.run("exec", "trial", "--root", "--", "sh", "-c", search).out == "/tmp/planted\n"
