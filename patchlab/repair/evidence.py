"""A run's folder. The trace is written as things happen, so it outlasts a kill."""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from patchlab.evidence.pages import write_page
from patchlab.evidence.redaction import redactor
from patchlab.records.storage import read_record, write_record
from patchlab.repair.budget import Usage
from patchlab.repair.context import Excerpt
from patchlab.repair.job import Job

FORMAT = 1
DIFF = "final.diff"

_TEMPLATES = Path(__file__).with_name("templates")


class Trial(Struct, kw_only=True):
    """One proposal, and what became of it."""

    reason: str
    diff: str = ""
    failure_class: str | None = None
    detail: str = ""
    log: str | None = None


class Fallback(Struct, kw_only=True):
    failed: str
    model: str  # The one that took over.
    reason: str  # A failure class of the model's, or no_key.
    detail: str

    def __str__(self) -> str:
        return f"{self.model} took over from {self.failed} ({self.reason}). {self.detail}"


class Report(Struct, kw_only=True):
    id: str
    issue: str
    settings: Job
    repaired: bool = False
    failure_class: str | None = None
    layer: str | None = None
    detail: str = ""
    hint: str = ""
    failing: list[str] = []
    context: list[str] = []
    instructions: list[str] = []
    screened: int = 0  # Candidates that the runtime tried by itself.
    fallbacks: list[Fallback] = []
    trials: list[Trial] = []
    files: list[str] = []
    diff: str = ""
    usage: Usage = msgspec.field(default_factory=Usage)
    seconds: dict[str, float] = {}


def new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"


def without_secrets(value: object) -> Any:
    """The value as JSON's types."""
    return _each_text(msgspec.to_builtins(value), redactor(os.environ.items()))


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _each_text(one, change) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(one, change) for one in value]
    return change(value) if isinstance(value, str) else value


def append_event(path: Path, kind: str, facts: dict[str, object]) -> dict[str, Any]:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    event = {"format": FORMAT, "time": now, "kind": kind, **without_secrets(facts)}
    with path.open("a") as file:
        file.write(json.dumps(event) + "\n")
    return event


def read_report(folder: Path) -> Report:
    return read_record(folder / "report.json", Report, FORMAT)


class Evidence:
    def __init__(self, home: Path, issue: str, job: Job) -> None:
        self.report = Report(id=new_id(), issue=issue, settings=job)
        self.folder = home / "runs" / self.report.id
        (self.folder / "logs").mkdir(parents=True)

    def note(self, kind: str, /, **facts: object) -> None:
        append_event(self.folder / "trace.jsonl", kind, facts)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        started, seconds = time.monotonic(), self.report.seconds
        try:
            yield
        finally:
            seconds[stage] = round(seconds.get(stage, 0) + time.monotonic() - started, 2)

    def log(self, name: str, output: str) -> str:
        (self.folder / "logs" / f"{name}.log").write_text(without_secrets(output))
        return f"logs/{name}.log"

    def keep_context(self, excerpts: list[Excerpt]) -> None:
        self.report.context = [f"{one.path}:{one.first}-{one.last} ({one.reason})" for one in excerpts]
        write_record(self.folder / "context.json", {"excerpts": without_secrets(excerpts)}, FORMAT)

    def close(self) -> Report:
        """The diff's own file is exact. Everything else has secrets taken out."""
        (self.folder / DIFF).write_bytes(os.fsencode(self.report.diff))
        report = msgspec.convert(without_secrets(self.report), Report)
        write_record(self.folder / "report.json", report, FORMAT)
        for name in ("report.html", "report.md"):
            write_page(self.folder / name, _TEMPLATES, report=report)
        return report
