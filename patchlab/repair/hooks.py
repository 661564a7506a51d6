"""A project's own commands, which are told of each step and can block some."""

import json
import logging
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from patchlab.errors import PatchlabError
from patchlab.repair.failures import Failure
from patchlab.repair.processes import end_of, exit_code, running
from patchlab.repair.workspace import OWN_FOLDER, Workspace, read_text

log = logging.getLogger(__name__)

HookEvent = Literal[
    "SessionStart",
    "SessionEnd",
    "UserPromptSubmit",
    "UserPromptExpansion",
    "PreRun",
    "PostRun",
    "PreApply",
    "PostApply",
]
_CANNOT_BLOCK = ("SessionEnd", "PostRun", "PostApply")


class Hook(Struct, forbid_unknown_fields=True):
    command: Annotated[str, Meta(pattern=r"^[^\0]+$")]
    name: str = ""
    matcher: str = ""  # Searched for in the task.
    timeout_seconds: Annotated[float, Meta(gt=0, le=3600)] = 30

    def __post_init__(self) -> None:
        try:
            re.compile(self.matcher)
        except re.error as error:
            raise ValueError(f"the matcher is not a regular expression: {error}") from error


class _File(Struct, forbid_unknown_fields=True):
    hooks: dict[HookEvent, list[Hook]]


def read_hooks(workspace: Workspace) -> dict[HookEvent, list[Hook]]:
    path = workspace.root / OWN_FOLDER / "hooks.json"
    if not path.exists():
        return {}
    try:
        return msgspec.convert(json.loads(read_text(path), object_pairs_hook=_unique), _File).hooks
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        hint = f"The moments are {', '.join(get_args(HookEvent))}." if "enum" in str(error) else "Correct that file."
        raise PatchlabError("invalid_file", f"{path} cannot be read: {error}.", hint) from error


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if repeated := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
        raise ValueError(f"{repeated[0]} is given twice")
    return dict(pairs)


def fire(workspace: Workspace, moment: HookEvent, note: Callable[..., None], task: str = "", **facts: object) -> None:
    """A hook blocks by failing, by taking too long, or by printing that decision."""
    for hook in read_hooks(workspace).get(moment, []):
        if re.search(hook.matcher, task):
            name = hook.name or hook.command
            objection = _run_hook(workspace, hook, {"event": moment, "task": task, **facts})
            note("hook", moment=moment, name=name, objection=objection)
            if objection and moment in _CANNOT_BLOCK:
                log.warning("The %s hook '%s' failed: %s", moment, name, objection)
            elif objection:
                raise Failure("blocked_by_hook", f"The {moment} hook '{name}' says no: {objection}")


def _run_hook(workspace: Workspace, hook: Hook, payload: dict[str, object]) -> str:
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as output:
        stdin.write(json.dumps(payload).encode())
        stdin.seek(0)
        with running(["sh", "-c", hook.command], workspace.root, {}, output, stdin) as process:
            code = exit_code(process, hook.timeout_seconds)
        printed = end_of(output).strip()
    for piece in (printed, *printed.splitlines()):
        with suppress(ValueError, AttributeError):
            if (answer := json.loads(piece)).get("decision") == "block":
                return str(answer.get("reason") or "it gave no reason")
    if code is None:
        return f"it took over {hook.timeout_seconds:g} s"
    return f"exit code {code}. {printed[-500:]}".strip() if code else ""
