"""Reading a role's result from its finished session."""

import os
import re
from typing import TypeVar

import msgspec

from patchlab.errors import PatchlabError
from patchlab.evidence.redaction import redactor
from patchlab.labs.lab import Lab
from patchlab.records.lab import Role
from patchlab.records.runs import ExecutorResult, PlannerResult, ReviewerResult, Run
from patchlab.settings.values import format_size

Result = TypeVar("Result", PlannerResult, ExecutorResult, ReviewerResult)

FILE = "patchlab-result.json"
_MAX_BYTES = 100_000


def result_of(run: Run, lab: Lab, role: Role, kind: type[Result]) -> Result:
    session, settings = lab.sessions[-1], run.parts[role]
    folder, who = lab.session_folder(session.number), f"The {role}, {settings.tool},"
    hint = f"`patchlab logs {lab.id} --session {session.number}` shows what it printed."
    endings = {
        "timeout": f"{who} was ended at its timeout of {settings.timeout:g} s.",
        "out_of_memory": f"{who} ran out of memory ({format_size(session.limits.memory or 0)}).",
        "stopped": f"{who} was stopped.",
        "killed": f"The {role}'s container was killed.",
        "missing": f"The {role}'s container was removed.",
    }
    if session.ending in endings:
        raise PatchlabError(session.ending, endings[session.ending], hint)
    printed = b""
    if (folder / "log.txt").exists():
        with (folder / "log.txt").open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - 2 * _MAX_BYTES))
            printed = log.read()
    if session.exit_code:
        redacted = redactor(lab.context.environment.items())(printed.decode(errors="replace"))
        last = redacted.strip().rpartition("\n")[2][:200]
        raise PatchlabError("tool_failed", f"{who} exited with code {session.exit_code}. {last}".strip(), hint)

    tag = run.tag.encode()
    if (path := folder / "artifacts" / FILE).is_file():
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
    elif found := re.findall(rb"<%s>\s*(\{.*?\})\s*</%s>" % (tag, tag), printed, re.DOTALL):
        content = found[-1]
    else:
        raise PatchlabError("missing_result", f"{who} ended without writing ~/{FILE}.", hint)
    try:
        if len(content) > _MAX_BYTES:
            raise ValueError(f"It is over {_MAX_BYTES:,} bytes")
        return msgspec.json.decode(content.decode("utf-8-sig"), type=kind)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise PatchlabError("invalid_result", f"{who} gave an invalid result. {str(error)[:300]}.", hint) from error
