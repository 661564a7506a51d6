"""A forge's REST API, called through `gh` or `glab`, which hold the user's credentials."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.forges.forge import Kind, Project, named_kind
from patchlab.forges.text import plain

T = TypeVar("T")

PROGRAMS: dict[Kind, str] = {"github": "gh", "gitlab": "glab"}
_SECONDS = 120
_QUIET = {
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "GLAB_CHECK_UPDATE": "false",
    "NO_COLOR": "1",
    "CLICOLOR_FORCE": "0",
    "GH_FORCE_TTY": "",
}


@dataclass(frozen=True)
class Forge:
    context: Context
    kind: Kind
    project: Project

    @property
    def program(self) -> str:
        return PROGRAMS[self.kind]

    @property
    def installed(self) -> bool:
        return _installed(self.context, self.program)

    def call(self, method: str, path: str, answer: type[T], body: dict[str, object] | None = None) -> T:
        """`path` is below the project. The body goes as JSON on stdin, so no text is ever taken for a flag or file."""
        server = self.project.server
        words = ["api", "--method", method, f"{self.project.api_path(self.kind)}{path}"]
        if body is not None:
            words += ["--header", "Content-Type: application/json", "--input", "-"]
        # Their --hostname refuses a port.
        variables = {"GH_HOST" if self.kind == "github" else "GITLAB_HOST": server}
        done = _run(self.context, [self.program, *words], variables, msgspec.json.encode(body) if body else b"")
        hint = f"Check the address, and that `{self.program} auth status` shows you signed in to {server}."
        if done.returncode:
            reason = " ".join(plain((done.stderr[:500] + b" " + done.stdout[:500]).decode(errors="replace")).split())
            raise PatchlabError("forge", f"{self.program} failed for {self.project.url}{path}: {reason}", hint)
        try:
            return msgspec.json.decode(done.stdout, type=answer)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise PatchlabError("forge", f"{server} gave an answer that is not understood: {error}.", hint) from error


def find_forge(context: Context, project: Project) -> Forge | None:
    """Only a server that the user has named or signed in to counts: both programs would send a token to any other."""
    if kind := named_kind(context, project.server):
        return Forge(context, kind, project)
    for kind, program in PROGRAMS.items():
        asking = [program, "config", "get", "user", "--host", project.server]
        if _installed(context, program) and _run(context, asking, {"USER": ""}).stdout.strip():
            return Forge(context, kind, project)
    return None


def _installed(context: Context, program: str) -> bool:
    return shutil.which(program, path=context.environment.get("PATH", "")) is not None


def _run(
    context: Context, words: list[str], variables: dict[str, str], stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    environment = {**context.environment, **_QUIET, **variables}
    # In a repository, they would take the server from its remotes.
    with tempfile.TemporaryDirectory(prefix="patchlab-") as empty:
        try:
            return subprocess.run(words, input=stdin, capture_output=True, cwd=empty, env=environment, timeout=_SECONDS)
        except subprocess.TimeoutExpired as error:
            message = f"{words[0]} gave no answer in {_SECONDS} seconds."
            raise PatchlabError("forge", message, "Check the network, and try again.") from error
