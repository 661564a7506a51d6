"""The first `create` of two tools in one project, on a Podman that has only the Debian base."""

import re
import shlex
import subprocess
import sys
import time
import tomllib
from pathlib import Path

from scripts.benchmarks.setting import Setting, new_podman
from scripts.benchmarks.timing import peak_mebibytes
from tests.support.user import MEASURED, User

_KEYS = {"ANTHROPIC_API_KEY": "made-up-key", "OPENAI_API_KEY": "made-up-key"}


def first_run(setting: Setting) -> None:
    """It downloads for minutes, so it runs `--slow-runs` times. No tool is started, except for its version."""
    if not setting.repository:
        sys.exit("Name a Python project whose package has its name, as in first-run=../click.")
    print(f"\n{'first run':12}{'tool':8}{'seconds':>9}{'disk MiB':>10}{'peak MiB':>10}  built")
    for _ in range(setting.slow_runs):
        for earlier in (True, False):
            with new_podman() as podman, setting.user(earlier=earlier, podman=podman) as user:
                subprocess.run(["git", "clone", "--quiet", setting.repository, user.folder / "project"], check=True)
                user.configure("ca_certificates: [/etc/ssl/certs/ca-certificates.crt]\n")
                before = _mebibytes(user, podman / "storage")
                for tool in ("claude", "codex"):
                    seconds, built = _create(user, tool)
                    disk = _mebibytes(user, podman / "storage") - before
                    code = setting.against if earlier else "today"
                    figures = f"{seconds:9.1f}{disk:10}{peak_mebibytes(user):10.0f}"
                    print(f"{code:12}{tool:8}{figures}  {', '.join(built)}", flush=True)


def _create(user: User, tool: str) -> tuple[float, list[str]]:
    project, start = user.folder / "project", time.perf_counter()
    arguments = ("create", project, f"--tool={tool}", f"--name={tool}", "--no-interactive")
    process = user.start(*arguments, environment=_KEYS, command=[sys.executable, "-c", MEASURED])
    lines = [(time.perf_counter() - start, line.decode()) for line in process.stderr]
    process.communicate()
    seconds, said = time.perf_counter() - start, "".join(line for _, line in lines)
    steps = (f"{moment:26.1f}  {line[:80].rstrip()}" for moment, line in lines if not line.startswith(" "))
    print(*steps, sep="\n", file=sys.stderr)
    assert process.returncode == 0 and "Going on without." not in said, said
    package = tomllib.loads((project / "pyproject.toml").read_text())["project"]["name"].replace("-", "_")
    user.shell(tool, f"{tool} --version; python -c {shlex.quote(f'import {package}')}")
    user.run("destroy", tool, "--force")
    return seconds, re.findall(r"(?m)^(?:Building image \S+/|Installing )([\w-]+)", said)


def _mebibytes(user: User, folder: Path) -> int:
    """Of images and volumes, once the lab has gone."""
    command = ["du", "-smx", str(folder)]
    said = user.podman("unshare", *command) if folder.stat().st_uid else subprocess.check_output(command, text=True)
    return int(said.split()[0])
