"""What the dashboard shows, read afresh. Text from a sandbox is never taken for markup or control codes."""

import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from rich.text import Text

from patchlab.api import views
from patchlab.api.client import Patchlab
from patchlab.api.lab import Lab
from patchlab.api.text import escaped
from patchlab.cli.lab_table import change_text
from patchlab.cli.pager import colour_of
from patchlab.cli.refusals import describe_refusals
from patchlab.cli.run_reports import COLOURS, Line, compare, describe, minutes
from patchlab.errors import name_some

_MAX_LINES = 1000
_MAX_BYTES = 200_000
_LINE_CHARACTERS = 2000
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")


@dataclass(frozen=True)
class Row:
    id: str
    state: str
    verdict: str
    work: str
    change: str
    tool: str
    base: str
    time: str
    place: str
    task: str
    lab: views.LabSummary

    def needs_user_since(self, earlier: "Row") -> bool:
        now, before = self.lab, earlier.lab
        has_stopped = (
            (before.in_queue or before.activity == "working") and not now.in_queue and now.activity != "working"
        )
        return has_stopped or bool({one.target for one in now.refused} - {one.target for one in before.refused})

    def cell(self, name: str) -> Text:
        text: str = getattr(self, name)
        if name == "task" and self.lab.refused:
            return Text.assemble(
                (f"Refused {escaped(name_some([one.target for one in self.lab.refused], 1))}. ", "yellow"),
                escaped(text),
            )
        return Text(escaped(text), COLOURS.get(text, "") if name in ("state", "verdict") else "")


def rows(patchlab: Patchlab) -> list[Row]:
    """Newest first."""
    return [
        Row(
            lab.id,
            lab.progress,
            one.verdict or "-",
            lab.work,
            change_text(lab),
            lab.tool,
            lab.base_branch or "-",
            "-" if one.seconds is None else minutes(one.seconds),
            ", ".join(Path(root).name for root in lab.roots),
            (f"{lab.name}: " if lab.name else "") + one.task.strip().partition("\n")[0][:200],
            lab,
        )
        for one in reversed(patchlab.overview())
        for lab in [one.lab]
    ]


def summary(lab: Lab, known: views.LabSummary) -> Text:
    run = lab.run_result() if known.run else None
    lines: list[Line] = [*describe(run), *compare(run.race)] if run else [(f"Lab {known.name or lab.id}", None)]
    lines[1:1] = [(line, "yellow") for line in describe_refusals(known)]
    lines += [(f"Branch: {known.branch} in {root}", None) for root in known.roots]
    lines.append((f"Base: {known.base_branch or '-'}. Change: {change_text(known)}", None))
    for one in lab.inspect(fetch=False).sessions:
        ending = f"exit code {one.exit_code}" if one.ending == "exited" else one.ending or "running"
        lines.append((f"Session {one.session}: {one.tool}{f' as {one.role}' if one.role else ''}, {ending}", None))
    if run and not run.is_over:
        lines += [(line, "dim") for line in lab.run_log()[-3:]]
    return _text(lines)


def log(lab: Lab, _known: views.LabSummary) -> Text:
    printed = b"".join(deque(lab.logs(), _MAX_LINES))[-_MAX_BYTES:].decode(errors="replace")
    # As on a terminal, what follows a carriage return takes the place of what came before.
    lines = [one.rstrip("\r").rpartition("\r")[2] for one in _TERMINAL_CODE.sub("", printed).rstrip().split("\n")]
    return _text((line, None) for line in lines[-_MAX_LINES:]) if printed else Text("Nothing has been printed.", "dim")


def diff(lab: Lab, _known: views.LabSummary) -> Text:
    lines = _patch(lab).decode(errors="surrogateescape").removesuffix("\n").split("\n")
    shown: list[Line] = [(line, colour_of(line)) for line in lines[:_MAX_LINES]]
    if lines[_MAX_LINES:] or sum(map(len, lines)) > _MAX_BYTES / 4:
        shown.append((f"`patchlab patch {lab.id}` shows all of it.", "dim"))
    return _text(shown) if any(lines) else Text("No unapplied changes.", "dim")


def _patch(lab: Lab) -> bytes:
    with tempfile.TemporaryFile() as patch:
        lab.write_patch(patch)
        patch.seek(0)
        return patch.read(_MAX_BYTES)


def _text(lines: Iterable[Line]) -> Text:
    return Text("\n").join(Text(escaped(line[:_LINE_CHARACTERS].expandtabs(4)), colour or "") for line, colour in lines)


PANES: dict[str, Callable[[Lab, views.LabSummary], Text]] = {"summary": summary, "log": log, "diff": diff}
