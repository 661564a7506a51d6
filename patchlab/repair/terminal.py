"""Printing. What a model, a test or a repository wrote never reaches the terminal as control codes."""

import json
import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from patchlab.errors import PatchlabError, counted
from patchlab.evidence.printable import escaped
from patchlab.repair.evidence import Report
from patchlab.repair.preflight import Check
from patchlab.repair.workspace import in_sandbox


def say(*lines: str) -> None:
    print(escaped("\n".join(lines).replace("\r\n", "\n"), keep="\n\t"), flush=True)


def say_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value), indent=2))


def say_error(error: PatchlabError) -> None:
    print(escaped(f"Error: {error.message} {error.hint}".strip()), file=sys.stderr)


def say_checks(checks: Sequence[Check]) -> None:
    say(*(f"{'ok  ' if one.passed else 'FAIL'}  {one.name}: {one.detail}" for one in checks))


def dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}"


def summary_of(report: Report, home: Path) -> Iterator[str]:
    """The outcome comes last, since callers quote a failed tool's last line."""
    usage, spent = report.usage, counted(report.screened, "candidate")
    if report.settings.model or report.fallbacks:
        spent = f"{counted(usage.responses, 'response')}, {counted(usage.tokens, 'token')}"
    yield f"{report.seconds['total']:.1f} s, {spent}, cost: {dollars(usage.cost)}"
    yield from (f"Fallback: {one}" for one in report.fallbacks)
    yield f"Evidence: {home / 'runs' / report.id}"
    if in_sandbox() and home == Path.home() / ".repair":
        yield f"On the host, that is artifacts/repair/runs/{report.id} in the session's folder (`patchlab inspect`)."
    outcome = "Repaired." if report.repaired else f"Not repaired: {report.failure_class} ({report.layer})."
    yield f"{outcome} {report.detail} {report.hint}".strip()


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(escaped(record.getMessage()), file=sys.stderr)


def start_logging() -> None:
    logging.getLogger("patchlab").setLevel(logging.INFO)
    logging.getLogger("patchlab").addHandler(_Progress())
    logging.getLogger("langchain_core").setLevel(logging.ERROR)  # It logs a spent budget as a fault of its own.
