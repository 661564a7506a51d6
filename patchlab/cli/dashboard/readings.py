"""What the dashboard shows, read afresh. Text from a sandbox is never taken for markup or control codes."""

import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rich.text import Text

from patchlab.cli.arguments import recovered_labs
from patchlab.cli.pager import colour_of
from patchlab.cli.refusals import describe_refusals, open_refusals
from patchlab.cli.run_reports import COLOURS, Line, compare, describe, race_of, time_taken
from patchlab.errors import PatchlabError, name_some
from patchlab.evidence import shelf
from patchlab.evidence.printable import escaped
from patchlab.labs.proof import subjects_of
from patchlab.labs.review import current, spans, write_patches
from patchlab.labs.session import logs
from patchlab.labs.status import statuses, work
from patchlab.records import catalogue, runs
from patchlab.records.lab import Lab

_MOST_LINES = 1000
_MOST_BYTES = 200_000
_LINE_CHARACTERS = 2000
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")


@dataclass(frozen=True)
class Row:
    id: str
    state: str
    verdict: str
    work: str
    tool: str
    time: str
    place: str
    task: str
    refused: tuple[str, ...]

    def cell(self, name: str) -> Text:
        text: str = getattr(self, name)
        if name == "task" and self.refused:
            return Text.assemble((f"Refused {escaped(name_some(self.refused, 1))}. ", "yellow"), escaped(text))
        return Text(escaped(text), COLOURS.get(text, "") if name in ("state", "verdict") else "")


def rows() -> list[Row]:
    """Newest first."""
    labs = recovered_labs()
    status, reports = statuses(labs), shelf.summaries()
    found = []
    for lab in reversed(labs):
        run = None
        with suppress(PatchlabError):
            run = runs.find(lab.id)
        verdict = next(
            (one.verdict for one in reports if (one.lab, one.repositories) == (lab.id, subjects_of(lab))), None
        )
        prompt = run.task if run else next((one.prompt for one in lab.sessions if one.prompt), "")
        found.append(
            Row(
                lab.id,
                run.state if run and not (run.is_over and status[lab.id] == "running") else status[lab.id],
                verdict or (run.evidence.verdict if run and run.evidence and lab.sessions[-1].role else "-"),
                work(lab),
                lab.options.tool,
                time_taken(run) if run else "-",
                ", ".join(Path(one.root).name for one in lab.tops),
                (f"{lab.name}: " if lab.name else "") + prompt.strip().partition("\n")[0][:200],
                tuple(one.target for one in open_refusals(lab)),
            )
        )
    return found


def summary(lab_id: str) -> Text:
    lab, run = catalogue.load(lab_id), runs.find(lab_id)
    lines: list[Line] = [*describe(run), *compare(race_of(run))] if run else [(f"Lab {lab.name or lab.id}", None)]
    lines[1:1] = [(line, "yellow") for line in describe_refusals(lab, open_refusals(lab))]
    lines += [(f"Branch: {lab.branch} in {one.root}", None) for one in lab.tops]
    for one in lab.sessions:
        ending = f"exit code {one.exit_code}" if one.ending == "exited" else one.ending or "running"
        lines.append((f"Session {one.number}: {one.tool}{f' as {one.role}' if one.role else ''}, {ending}", None))
    if run and not run.is_over:
        lines += [(line, "dim") for line in run.log.read_text(errors="replace").splitlines()[-3:]]
    return _text(lines)


def log(lab_id: str) -> Text:
    lab = catalogue.load(lab_id)
    printed = b"".join(deque(logs(lab, None, follow=False), _MOST_LINES))[-_MOST_BYTES:].decode(errors="replace")
    # As on a terminal, what follows a carriage return takes the place of what came before.
    lines = [one.rstrip("\r").rpartition("\r")[2] for one in _TERMINAL_CODE.sub("", printed).rstrip().split("\n")]
    return _text((line, None) for line in lines[-_MOST_LINES:]) if printed else Text("Nothing has been printed.", "dim")


def diff(lab_id: str) -> Text:
    lab = current(lab_id)
    lines = _patch(lab).decode(errors="surrogateescape").removesuffix("\n").split("\n")
    shown: list[Line] = [(line, colour_of(line)) for line in lines[:_MOST_LINES]]
    if lines[_MOST_LINES:] or sum(map(len, lines)) > _MOST_BYTES / 4:
        shown.append((f"`patchlab patch {lab_id}` shows all of it.", "dim"))
    return _text(shown) if any(lines) else Text("No unapplied changes.", "dim")


def _patch(lab: Lab) -> bytes:
    with tempfile.TemporaryFile(dir=lab.folder) as patch:
        write_patches(lab, spans(lab), None, patch)
        patch.seek(0)
        return patch.read(_MOST_BYTES)


def _text(lines: Iterable[Line]) -> Text:
    return Text("\n").join(Text(escaped(line[:_LINE_CHARACTERS].expandtabs(4)), colour or "") for line, colour in lines)


PANES: dict[str, Callable[[str], Text]] = {"summary": summary, "log": log, "diff": diff}
