"""Real Claude Code as the client, in a container with no network."""

import json
import socketserver
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from patchlab.mcp.tools import TOOLS
from tests.support import engine

KEY, PORT, NODE = "made-up-key-q7vz3kx9w2mjh5tr8bn4", 8642, "/opt/patchlab/node/bin/node"
RELAY = "const s = net.connect('/server.sock'); process.stdin.pipe(s).pipe(process.stdout)"


@pytest.mark.slow
def test_claude_lists_the_servers_tools(user, project):
    class Serve(socketserver.BaseRequestHandler):
        def handle(self):
            command = [*user.command, "mcp", str(project)]
            subprocess.run(command, stdin=self.request, stdout=self.request, env=user.environment)

    user.configure("ca_certificates: [/etc/ssl/certs/ca-certificates.crt]\n")
    image = user.json("build-image", "--tools=claude")["id"]
    servers = json.dumps({"mcpServers": {"patchlab": {"command": NODE, "args": ["-e", RELAY]}}})
    script = f'{NODE} /model.js {PORT} {KEY} && claude --print question-1 --verbose --output-format=stream-json "$@"'
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,  # A socket's path must be short.
        socketserver.ThreadingUnixStreamServer(f"{folder}/server.sock", Serve) as server,
    ):
        Path(folder, "server.sock").chmod(0o666)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        output = user.podman(
            *("run", "--rm", "--network=none", "--timeout=120", "--ulimit=nofile=4096", "--ulimit=nproc=4096"),
            f"--volume={folder}/server.sock:/server.sock",
            f"--volume={engine.PROJECT}/tests/support/model_server.js:/model.js:ro",
            *(f"--env=ANTHROPIC_API_KEY={KEY}", f"--env=ANTHROPIC_BASE_URL=http://127.0.0.1:{PORT}"),
            *(image, "sh", "-c", script, "sh", f"--mcp-config={servers}"),
        )
        server.shutdown()
    messages = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    start = next(one for one in messages if one.get("subtype") == "init")
    assert {name for name in start["tools"] if name.startswith("mcp__")} == {f"mcp__patchlab__{n}" for n in TOOLS}
