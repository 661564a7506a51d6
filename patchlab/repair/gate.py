"""The checks that every edit must pass before it is written."""

import ast
import json
import os
import tomllib
import warnings
from collections.abc import Callable, Sequence

from msgspec import Struct

from patchlab.repair.failures import Failure
from patchlab.repair.retrieval.symbols import has_syntax_error
from patchlab.repair.workspace import FILE_BYTES, Workspace

MAX_EDITS = 10
MAX_LINES = 200
_MAX_CHARACTERS = 40_000
_PARSERS: dict[str, Callable[[bytes], object]] = {
    ".py": lambda content: compile(ast.parse(content), "", "exec", dont_inherit=True),
    ".json": json.loads,
    ".toml": lambda content: tomllib.loads(content.decode()),
}
# These say how the tests run, among much else.
_SETTINGS = ("pyproject.toml", "setup.cfg", "package.json", "Makefile", "composer.json", "Cargo.toml", "pom.xml")


class Edit(Struct, frozen=True):
    path: str
    old: str
    new: str


def admit(workspace: Workspace, edits: Sequence[Edit], command: Sequence[str] = ()) -> dict[str, str]:
    """Return each changed file's new text, or refuse with a message that a model can act on."""
    texts = [text for edit in edits for text in (edit.old, edit.new)]
    if len(edits) > MAX_EDITS:
        raise _refusal(f"There are {len(edits)} edits, and {MAX_EDITS} is the most.")
    lines = sum(max(edit.old.count("\n"), edit.new.count("\n")) + 1 for edit in edits)
    if lines > MAX_LINES or sum(map(len, texts)) > _MAX_CHARACTERS:
        raise _refusal(f"The edits span over {MAX_LINES} lines or {_MAX_CHARACTERS:,} characters.")
    before, after, known = dict[str, str](), dict[str, str](), set(workspace.files())
    for edit in edits:
        path = _editable(workspace, edit.path, known, command)
        if path not in before:
            before[path] = after[path] = workspace.read(path)
        after[path] = _replaced(path, after[path], edit)
    if not (changed := {path: text for path, text in after.items() if text != before[path]}):
        raise _refusal("The edits change nothing.")
    for path, text in changed.items():
        _check_syntax(path, before[path], text)
    return changed


def _refusal(message: str) -> Failure:
    return Failure("edit_refused", message)


def _editable(workspace: Workspace, given: str, known: set[str], command: Sequence[str]) -> str:
    if not given.isprintable() or not (file := (workspace.root / given).resolve()).is_relative_to(workspace.root):
        raise _refusal(f"{given} is outside the workspace.")
    if (path := str(file.relative_to(workspace.root))) not in known:
        raise _refusal(f"{given} is not one of the project's files.")
    if workspace.is_test(path):
        raise _refusal(f"{path} is a test, and tests may not be edited.")
    in_command = path in map(os.path.normpath, command)
    if workspace.is_runner(path) or file.name in _SETTINGS or in_command or ".patchlab" in path:
        raise _refusal(f"{path} has a say in how the tests run, and may not be edited.")
    if file.stat().st_size > FILE_BYTES:
        raise _refusal(f"{path} is over 1 MiB.")
    return path


def _replaced(path: str, text: str, edit: Edit) -> str:
    old, new = edit.old, edit.new
    if "\r" not in old + new and text.count("\r\n") == text.count("\n") > 0:  # Models see, and write, bare newlines.
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    if not old or (start := text.find(old)) < 0:
        raise _refusal(f"{path} does not hold the text to replace. It must match exactly, white space too.")
    if text.find(old, start + 1) >= 0:
        raise _refusal(f"The text to replace is in {path} more than once. Include the lines around it.")
    return text.replace(old, new)


def _check_syntax(path: str, before: str, after: str) -> None:
    if (problem := _problem(path, after)) and not _problem(path, before):
        raise _refusal(f"{path} would no longer parse: {problem}")
    # The project's Python may be newer than this one.
    if has_syntax_error(path, after) and not has_syntax_error(path, before):
        raise _refusal(f"{path} would no longer parse.")


def _problem(path: str, text: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):
            _PARSERS.get(os.path.splitext(path)[1], len)(text.encode(errors="surrogateescape"))  # noqa: PTH122
    except (SyntaxError, ValueError, RecursionError) as error:
        return f"{error}."
    return ""
