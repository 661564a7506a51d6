"""Asking for consent to the images, packages, services and variables that foreign tasks need."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from patchlab.bench import recipes
from patchlab.bench.task import Recipe, Setup, digest
from patchlab.context import Context
from patchlab.settings.project import Requirements
from patchlab.tools import trust
from patchlab.tools.trust import confirm


@dataclass(frozen=True)
class TasksRequest(trust.TrustRequest):
    """Each need is granted by itself, so that a folder which gains tasks is asked only about what is new."""

    needs: frozenset[str] = frozenset()

    @property
    def status(self) -> str:
        return "trusted" if all(_marker_file(self.context, need).exists() for need in self.needs) else "new"

    @property
    def remedy(self) -> str:
        return "Run this at a terminal"

    def grant(self) -> None:
        grant(self.context, self.needs)


def describe_needs(image: str | None, requirements: Requirements, recipe: Recipe | None) -> Iterator[str]:
    if recipe:
        yield "\n".join(recipes.describe(recipe))
    if image:
        yield f"image: {image}"
    yield from (f"installs the package: {package}" for package in requirements.system_packages)
    yield from (f"starts the service: {kind}" for kind in requirements.services)
    yield from (f"sets: {name}={value}" for name, value in requirements.environment_variables.items())


def describe_setup(setup: Setup) -> Iterator[str]:
    return describe_needs(setup.image, setup.requirements, setup.recipe)


def require(context: Context, folder: Path, needs: Iterable[str]) -> None:
    """Raises ConsentRequired, unless all have been granted."""
    if new := sorted({need for need in needs if not _marker_file(context, need).exists()}):
        summary = [f"    {line}" for need in new for line in need.splitlines()]
        confirm(TasksRequest(context, folder, digest(ascii(new).encode()), summary, False, frozenset(new)))


def grant(context: Context, needs: Iterable[str]) -> None:
    for need in needs:
        _marker_file(context, need).touch()


def _marker_file(context: Context, need: str) -> Path:
    return context.state_subfolder("trust") / f"task-{digest(ascii(need).encode())}"
