"""A run's folder: its manifest, its trace, and the evidence of each attempt."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from patchlab import __version__
from patchlab.bench.agents import Agent
from patchlab.bench.results import AGENT_LOG, ARTIFACTS, PATCH, TEST_LOG, Outcome, Result
from patchlab.bench.suite import Suite
from patchlab.bench.task import FORMAT, TASK_ID, digest, read_limited
from patchlab.errors import PatchlabError, name_some
from patchlab.records.lab import now
from patchlab.records.storage import read_record, replacing, write_record

MANIFEST_FORMAT = 2

Slot = tuple[str, int]  # A task, and the number of an attempt at it.


class Entry(Struct, frozen=True):
    seal: str
    attempts: list[int]


class Run(Struct, kw_only=True):
    """`manifest.json`."""

    id: str = field(default_factory=lambda: os.urandom(4).hex())
    name: str
    agent: Agent
    tasks: dict[Annotated[str, Meta(pattern=rf"\A{TASK_ID}\Z")], Entry]
    replay_of: str | None = None
    version: str = __version__
    created: str = field(default_factory=now)
    finished: str | None = None
    hashes: dict[str, str] = {}  # Of each result.json, once the run has finished.

    @property
    def slots(self) -> list[Slot]:
        """All first attempts come before any second, so that a partial run is a fair sample."""
        slots = [(task, number) for task, entry in self.tasks.items() for number in entry.attempts]
        return sorted(slots, key=lambda slot: slot[1])


@dataclass(frozen=True)
class RunFolder:
    suite: Suite
    run: Run

    @property
    def path(self) -> Path:
        return self.suite.folder / "runs" / self.run.id

    def place(self, slot: Slot) -> Path:
        return self.path / "attempts" / slot[0] / str(slot[1])

    def save(self) -> None:
        write_record(self.path / "manifest.json", self.run, MANIFEST_FORMAT)

    def trace(self, events: Iterable[dict[str, Any]]) -> None:
        # In one write, so that a kill leaves no part of a line.
        with (self.path / "trace.jsonl").open("ab", buffering=0) as file:
            file.write("".join(json.dumps({"format": FORMAT, **one}) + "\n" for one in events).encode())

    def record(self, outcome: Outcome) -> None:
        """The result is written last, and makes the attempt count."""
        result = outcome.result
        place = self.place((result.task, result.attempt))
        place.mkdir(parents=True, exist_ok=True)
        for name in {PATCH, AGENT_LOG, TEST_LOG, ARTIFACTS} - outcome.files.keys():
            (place / name).unlink(missing_ok=True)  # From an attempt that this one repeats.
        for name, content in outcome.files.items():
            with replacing(place / name) as file:
                file.write(content)
        result.hashes = {name: digest(content) for name, content in outcome.files.items()}
        self.trace(one | {"task": result.task, "attempt": result.attempt} for one in outcome.events)
        write_record(place / "result.json", result, FORMAT)

    def finish(self) -> None:
        paths = (self.place(slot) / "result.json" for slot in self.run.slots)
        self.run.hashes = {str(path.relative_to(self.path)): digest(path.read_bytes()) for path in paths}
        self.run.finished = now()
        self.save()

    def results(self) -> Iterator[Result]:
        for path in (self.place(slot) / "result.json" for slot in sorted(self.run.slots)):
            if self.run.finished:
                self._checked(path, self.run.hashes.get(str(path.relative_to(self.path))))
            if path.exists():
                yield read_record(path, Result, FORMAT)

    def file(self, result: Result, name: str) -> bytes | None:
        place = self.place((result.task, result.attempt))
        return self._checked(place / name, result.hashes[name]) if name in result.hashes else None

    def patches(self) -> Iterator[tuple[Result, bytes]]:
        return ((result, patch) for result in self.results() if (patch := self.file(result, PATCH)) is not None)

    def require_unaltered(self) -> None:
        for result in self.results():
            for name in result.hashes:
                self.file(result, name)

    def _checked(self, path: Path, wanted: str | None) -> bytes:
        if not path.exists() or digest(content := read_limited(path)) != wanted:
            raise PatchlabError(
                "altered_run",
                f"Run {self.run.id} has been altered: {path.relative_to(self.path)} is not as it was recorded.",
                f"Restore that file, or delete {self.path}.",
            )
        return content


def runs_of(suite: Suite) -> list[RunFolder]:
    """The readable runs, oldest first."""
    found = []
    for path in suite.folder.glob("runs/*/manifest.json"):
        try:
            run = read_record(path, Run, MANIFEST_FORMAT)
        except PatchlabError as error:
            suite.context.warn("run_skipped", f"Skipping a run. {error.message}")
            continue
        if run.id == path.parent.name and re.fullmatch("[0-9a-f]{8}", run.id):
            found.append(RunFolder(suite, run))
    return sorted(found, key=lambda one: one.run.created)


def find_run(suite: Suite, reference: str | None) -> RunFolder:
    """Find a run by id, id prefix or name. The latest run is the default, and wins among those of one name."""
    runs = runs_of(suite)
    named = [one for one in runs if not one.run.replay_of and reference in (None, one.run.name)][-1:]
    matches = named or [one for one in runs if reference and one.run.id.startswith(reference)]
    if len(matches) != 1:
        problem = f"There is no run '{reference}'" if reference else "Nothing has been run on these tasks"
        problem = f"'{reference}' could be any of {name_some([one.run.id for one in matches])}" if matches else problem
        raise PatchlabError("unknown_run", f"{problem}.", "`patchlab bench list DIR --runs` lists the runs.")
    return matches[0]


def latest_runs(suite: Suite) -> list[RunFolder]:
    """The latest run of each name."""
    return list({one.run.name: one for one in runs_of(suite) if not one.run.replay_of}.values())
