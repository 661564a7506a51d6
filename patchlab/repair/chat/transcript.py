"""A chat's append-only JSONL file. Replaying its events gives the chat's state."""

import json
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from patchlab.errors import PatchlabError, UsageError
from patchlab.evidence.pages import write_page
from patchlab.repair.budget import Usage
from patchlab.repair.evidence import FORMAT, append_event, new_id
from patchlab.repair.workspace import read_text

Event = dict[str, Any]
Status = Literal["pending", "in_progress", "completed", "blocked", "skipped"]

_MAX_BYTES = 2**28


class Step(Struct):
    text: str
    status: Status = "pending"


class Candidate(Struct, kw_only=True):
    """The last run with a diff (or else the last run), and the state of its review."""

    run: str
    has_diff: bool
    risk: str | None = None  # Once it has been reviewed.
    checked: bool = False
    decision: Literal["approved", "rejected"] | None = None
    applied: bool = False

    @property
    def is_waiting(self) -> bool:
        return self.has_diff and not self.applied and self.decision != "rejected"


class State(Struct, kw_only=True):
    mode: Literal["act", "plan"] = "act"
    pending: str | None = None
    pending_settings: dict[str, Any] = {}
    settings: dict[str, Any] = {}  # They overrule the flags.
    profile: str | None = None
    plan: list[Step] = []
    feedback: list[str] = []
    history: list[str] = []
    auto_apply: bool = False
    allow_dirty: bool = False
    candidate: Candidate | None = None


class _Shape(Struct):
    """The fields that are read back from an event."""

    format: int
    time: str
    kind: str
    changes: dict[str, Any] = {}
    usage: Usage | None = None
    repaired: bool = False


class Transcript:
    def __init__(self, path: Path) -> None:
        self.path, self.id, self.events, self.state = path, path.stem, list[Event](), State()
        *lines, torn = read_text(path, _MAX_BYTES).split("\n")
        self._torn = bool(torn)
        for number, line in enumerate([*lines, torn], 1):
            try:
                self._add(json.loads(line)) if line.strip() else None
            except (ValueError, RecursionError, msgspec.ValidationError) as error:
                # A kill can cut a line short. The next session says so in its first event.
                cut = number > len(lines) or '"kind": "mended"' in [*lines, torn][number]
                if not (cut and line.startswith("{")):
                    message = f"{path} is damaged at line {number}: {error}."
                    raise PatchlabError("damaged_record", message, "Correct or remove that line.") from error

    @staticmethod
    def paths(home: Path) -> list[Path]:
        return sorted(home.glob("chats/*.jsonl"))

    @classmethod
    def new(cls, home: Path) -> "Transcript":
        (home / "chats").mkdir(parents=True, exist_ok=True)
        (path := home / "chats" / f"{new_id()}.jsonl").touch()
        return cls(path)

    @classmethod
    def find(cls, home: Path, name: str | None) -> "Transcript":
        """By any part of its id, or else the one that was last used."""
        found = [cls(path) for path in cls.paths(home) if (name or "") in path.stem]
        if not found or (name and found[1:]):
            raise UsageError(
                f"{home} has {len(found) or 'no'} such chats.", "`patchlab-repair transcript --list` lists them."
            )
        return max(found, key=lambda one: one.events[-1]["time"] if one.events else "")

    def _add(self, event: Event) -> None:
        shape = msgspec.convert(event, _Shape)
        if shape.format > FORMAT:
            raise PatchlabError("newer_format", f"{self.path} has format {shape.format}.", "Upgrade Patchlab.")
        if shape.changes:
            self.state = msgspec.convert(msgspec.to_builtins(self.state) | shape.changes, State)
        self.events.append(event)

    def note(self, kind: str, /, **facts: object) -> None:
        """The fact `changes` sets fields of the state."""
        if self._torn:
            with self.path.open("a") as file:
                file.write("\n")
            self._torn = False
            self.note("mended")
        self._add(append_event(self.path, kind, facts))

    def of_kind(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["kind"] == kind]

    def timeline(self) -> list[tuple[str, str, str]]:
        rows = []
        for event in self.events:
            facts = {name: v for name, v in event.items() if name not in ("format", "time", "kind", "usage", "state")}
            shown = {name: v for name, v in facts.items() if name != "changes" and v not in (None, "")}
            shown = shown or facts.get("changes", {})
            rows.append((event["time"][11:19], event["kind"], ", ".join(f"{k}: {v}" for k, v in shown.items())[:200]))
        return rows

    def export(self, path: Path, metrics: dict[str, Any]) -> None:
        templates = Path(__file__).parent.with_name("templates")
        write_page(path, templates, "chat.md", id=self.id, metrics=metrics, timeline=self.timeline(), state=self.state)
