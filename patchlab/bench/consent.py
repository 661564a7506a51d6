"""Consent to what somebody else's tasks ask for: the same things that need it in a repository."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from patchlab.bench.task import Setup, digest
from patchlab.records.folders import state_subfolder
from patchlab.settings.project import Requirements
from patchlab.tools import trust


@dataclass(frozen=True)
class TasksRequest(trust.Request):
    """Each wish is granted by itself, so that a folder which gains tasks is asked only about what is new."""

    wishes: frozenset[str] = frozenset()

    @property
    def status(self) -> str:
        return "trusted" if all(_mark(wish).exists() for wish in self.wishes) else "new"

    @property
    def remedy(self) -> str:
        return "Run this at a terminal"

    def grant(self) -> None:
        grant(self.wishes)


def wishes_of(image: str | None, requirements: Requirements) -> Iterator[str]:
    if image:
        yield f"image: {image}"
    yield from (f"installs the package: {package}" for package in requirements.system_packages)
    yield from (f"starts the service: {kind}" for kind in requirements.services)
    yield from (f"sets: {name}={value}" for name, value in requirements.environment_variables.items())


def wishes_in(setup: Setup) -> Iterator[str]:
    return wishes_of(setup.image, setup.requirements)


def request_for(folder: Path, wishes: Iterable[str]) -> TasksRequest | None:
    """None if all have been granted."""
    if not (new := sorted({wish for wish in wishes if not _mark(wish).exists()})):
        return None
    summary = [f"    {line}" for wish in new for line in wish.splitlines()]
    return TasksRequest(folder, digest(ascii(new).encode()), summary, False, frozenset(new))


def grant(wishes: Iterable[str]) -> None:
    for wish in wishes:
        _mark(wish).touch()


def _mark(wish: str) -> Path:
    return state_subfolder("trust") / f"task-{digest(ascii(wish).encode())}"
