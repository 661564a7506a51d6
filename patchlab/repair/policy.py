"""Which commands may be run: test runners and the project's own scripts, with no shell between."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from patchlab.errors import PatchlabError
from patchlab.repair.workspace import Workspace

_RUNNERS = """
    pytest, py.test, python -m pytest, python -m unittest, python -m doctest, tox, nox, node --test, jest, vitest,
    mocha, npm test, npm run, pnpm test, pnpm run, yarn test, yarn run, bun test, go test, cargo test, make test,
    make check, mvn test, mvn verify, gradle test, rspec, rake test, phpunit, composer test, dotnet test
"""
_WRAPPERS = (["uv", "run"], ["poetry", "run"], ["bundle", "exec"], ["npx"])
_INTERPRETERS = ("python", "node", "sh", "bash", "ruby", "php")
_DEFAULTS = {
    "go.mod": "go test ./...",
    "Cargo.toml": "cargo test",
    "pyproject.toml": "python -m pytest",
    "package.json": "npm test",
}


@dataclass(frozen=True)
class Command:
    text: str
    words: list[str]
    variables: dict[str, str]


def default_command(workspace: Workspace) -> str:
    return next((text for name, text in _DEFAULTS.items() if (workspace.root / name).exists()), "python -m pytest")


def permit(text: str, workspace: Workspace, allowed: Sequence[str]) -> Command:
    try:
        words, prefixes = shlex.split(text), [shlex.split(one) for one in (*_RUNNERS.split(","), *allowed)]
    except ValueError as error:
        raise _refusal(text, str(error).lower(), "Correct its quotes.") from error
    if "\0" in text or re.search(r"[;&|<>`$\n]", re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "", text.strip())):
        raise _refusal(text, "it needs a shell", "Put it in a script in the repository, and name that.")
    variables = {}
    while words and (setting := re.fullmatch(r"(\w+)=(.*)", words[0], re.DOTALL)):
        variables[setting[1]], words = setting[2], words[1:]
    inner = next((words[len(one) :] for one in _WRAPPERS if words[: len(one)] == one), words)
    if not inner:
        raise _refusal(text, "it names no program", "Correct --test-command.")
    plain = [re.sub(r"^python[\d.]*$", "python", posixpath.basename(inner[0])), *inner[1:]]
    script = inner[1] if plain[0] in _INTERPRETERS and inner[1:] else inner[0] if "/" in inner[0] else ""
    listed = any(form[: len(prefix)] == prefix for prefix in prefixes if prefix for form in (plain, words))
    if not (listed or posixpath.normpath(script) in workspace.files()):
        raise _refusal(text, "it is not a known test runner, nor a script of the project's", "Pass --allow-command.")
    return Command(text, words, variables)


def _refusal(text: str, reason: str, hint: str) -> PatchlabError:
    return PatchlabError("command_refused", f"The command `{text}` is refused: {reason}.", hint)
