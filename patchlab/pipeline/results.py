"""Where a role's result goes, reading it from its finished session, and whose fault it is if there is none."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import structs

from patchlab.errors import PatchlabError
from patchlab.evidence.redaction import redactor
from patchlab.labs.lab import Lab
from patchlab.pipeline import prompts
from patchlab.planning.fallbacks import missing_keys
from patchlab.planning.plan import Plan
from patchlab.records.lab import Role
from patchlab.records.runs import ExecutorResult, PlannerResult, ReviewerResult, Run
from patchlab.settings.values import format_size
from patchlab.tools.discovery import Tool
from patchlab.tools.faults import INTERRUPTED, Fault, explained, last_line, provider_fault
from patchlab.tools.manifest import Manifest

Result = TypeVar("Result", PlannerResult, ExecutorResult, ReviewerResult)

KINDS: dict[Role, Any] = {"planner": PlannerResult, "executor": ExecutorResult, "reviewer": ReviewerResult}
FILE = "patchlab-result.json"
MAX_BYTES = 100_000


class ToolFault(PatchlabError):
    """A failure of the tool or of its provider, after which a fallback may take over."""

    def __init__(self, error: PatchlabError, fault: Fault, printed: Fault | None) -> None:
        said = f" It printed: {printed.detail}" if printed and printed.detail[:100] not in error.message else ""
        super().__init__(error.code, error.message + said, error.hint)
        self.fault = fault


def place_of(manifest: Manifest) -> str:
    return str(Path(manifest.home, FILE))


def with_role_variables(plan: Plan, role: Role, attempt: int = 1, token_budget: int | None = None) -> Plan:
    added = {
        "PATCHLAB_ROLE": role,
        "PATCHLAB_ATTEMPT": str(attempt),
        "PATCHLAB_RESULT": place_of(plan.tool.manifest),
        **({"PATCHLAB_TOKEN_BUDGET": str(token_budget)} if token_budget else {}),
    }
    return replace(
        plan,
        request=replace(plan.request, variables={**plan.request.variables, **added}),
        options=structs.replace(plan.options, variables=(*plan.options.variables, *added)),
    )


def result_of(
    run: Run, lab: Lab, role: Role, kind: type[Result], find_tool: Callable[[], Tool], given: Mapping[str, str]
) -> Result:
    """`given` has the values for -e."""
    session = lab.sessions[-1]
    folder, who = lab.session_folder(session.number), f"The {role}, {run.tools_left(role)[0].tool},"
    hint = f"`patchlab logs {lab.id} --session {session.number}` shows what it printed."
    endings = {
        "out_of_memory": f"{who} ran out of memory ({format_size(session.limits.memory or 0)}).",
        "stopped": f"{who} was stopped.",
        "killed": f"The {role}'s container was killed.",
        "missing": f"The {role}'s container was removed.",
    }
    if session.ending in endings:
        raise PatchlabError(session.ending, endings[session.ending], hint)
    output, redact = _end_of(folder / "log.txt"), redactor([*lab.context.environment.items(), *given.items()])
    try:
        result = read_result(who, folder / "artifacts" / FILE, output, run.tag, kind, hint)
    except PatchlabError as problem:
        result, error = None, PatchlabError(problem.code, redact(problem.message), hint)
    if session.ending == "timeout":
        error = PatchlabError("timeout", f"{who} was ended at its timeout of {run.parts[role].timeout:g} s.", hint)
    elif session.exit_code:
        message = f"{who} exited with code {session.exit_code}. {last_line(output, redact)}"
        error = PatchlabError("tool_failed", message.strip(), hint)
    elif result:
        return result

    tool = find_tool()
    printed = provider_fault(tool.manifest, output, prompts.last_documents(lab.folder / "context"), redact)
    if result or error.code == "timeout":  # Tests that fail or hang end a session in these ways too.
        if not (printed and printed.is_certain):
            raise error
        if result and _is_refusal(result):  # Or a fallback could overrule it.
            return result
        raise ToolFault(error, printed, printed)
    if session.exit_code in INTERRUPTED:
        raise error
    own = Fault("tool_failed" if session.exit_code else "no_result", error.message.replace(who, "It", 1))
    raise ToolFault(error, explained(own, printed, missing_keys(lab.context, tool, given)), printed)


def read_result(who: str, path: Path, output: str, tag: str, kind: type[Result], hint: str) -> Result:
    """From the file, or else from between the tags in the output."""
    if path.is_file():
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    elif found := re.findall(rf"<{tag}>\s*(\{{.*?\}})\s*</{tag}>", output, re.DOTALL):
        content = found[-1].encode()
    else:
        raise PatchlabError("missing_result", f"{who} ended without writing ~/{FILE}.", hint)
    try:
        if len(content) > MAX_BYTES:
            raise ValueError(f"It is over {MAX_BYTES:,} bytes")
        return msgspec.json.decode(content.decode("utf-8-sig"), type=kind)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise PatchlabError("invalid_result", f"{who} gave an invalid result. {str(error)[:300]}.", hint) from error


def _is_refusal(result: object) -> bool:
    rejects = isinstance(result, ReviewerResult) and result.decision == "reject"
    return rejects or (isinstance(result, ExecutorResult) and result.status == "blocked")


def _end_of(log: Path) -> str:
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2 * MAX_BYTES))
        return file.read().decode(errors="replace")
