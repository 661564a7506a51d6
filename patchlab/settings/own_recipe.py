"""A project's own definition of its environment: devcontainer.json, or a Containerfile."""

import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from patchlab.settings.documents import invalid, read_settings_file
from patchlab.settings.substitution import local_names

FILE_NAMES = (".devcontainer/devcontainer.json", ".devcontainer.json", "Containerfile")
_USUAL_NAMES = ("default", "dev", "development", "base", "cpu")


@dataclass(frozen=True)
class Feature:
    reference: str  # In an OCI registry, at a URL, or a folder beside the devcontainer.json.
    options: dict[str, str] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """Without its version."""
        folder, slash, name = self.reference.lower().rstrip("/").rpartition("/")
        return folder + slash + name.partition("@")[0].partition(":")[0]

    @property
    def name(self) -> str:
        return self.id.rpartition("/")[2].removeprefix("devcontainer-feature-").removesuffix(".tgz")


@dataclass(frozen=True)
class Contribution:
    """What a devcontainer.json, a feature or an image's label adds to a container."""

    user: str | None = None
    container_variables: Mapping[str, str] = field(default_factory=dict)
    remote_variables: Mapping[str, str] = field(default_factory=dict)
    stages: Sequence[Sequence[Sequence[str]]] = ((), (), ())  # For each stage of the set-up, its commands' words.


@dataclass(frozen=True)
class OwnRecipe:
    """Its texts still have their ${variables}."""

    path: Path
    content: bytes  # Of every file that went into it, for trust.
    context: Path
    image: str | None = None
    containerfile: str | None = None
    arguments: list[str] = field(default_factory=list)
    target: str | None = None
    features: list[Feature] = field(default_factory=list)
    feature_order: list[str] = field(default_factory=list)
    contribution: Contribution = field(default_factory=Contribution)
    mount_points: list[str] = field(default_factory=list)  # Where its authors mount the project's folder.
    workspace_folder: str | None = None  # Where their commands run.
    unsupported: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # The named configurations that were not chosen.
    compose_files: list[Path] = field(default_factory=list)
    compose_service: str | None = None  # The one that describes the sandbox itself.
    run_services: list[str] | None = None  # None for all of them.

    @property
    def has_image(self) -> bool:
        return bool(self.image or self.containerfile)

    @property
    def local_names(self) -> list[str]:
        """The user's variables that it asks for."""
        options = [text for one in self.features for text in (one.reference, *one.options.values())]
        texts = [self.image or "", self.target or "", *self.arguments, *options, *self.variables.values()]
        return [*dict.fromkeys(local_names("\n".join([*texts, *self.commands])))]

    @property
    def variables(self) -> dict[str, str]:
        return {**self.contribution.container_variables, **self.contribution.remote_variables}

    @property
    def commands(self) -> list[str]:
        """For people to read."""
        commands = (words for stage in self.contribution.stages for words in stage)
        return [words[-1] if words[:-1] == ["sh", "-c"] else shlex.join(words) for words in commands]

    def describe(self) -> Iterator[str]:
        if self.image:
            yield f"image: {self.image}"
        steps = (line.strip() for line in (self.containerfile or "").splitlines())
        yield from (f"builds: {line}" for line in steps if line and not line.startswith("#"))
        yield from (f"builds with: {argument}" for argument in self.arguments)
        yield from (f"installs the feature, as root: {feature.reference}" for feature in self.features)
        yield from (f"sets: {name}={value}" for name, value in self.variables.items())
        yield from (f"runs before the tool: {command}" for command in self.commands)


def load_own_recipe(folder: Path, name: str | None = None) -> OwnRecipe | None:
    """`name` chooses .devcontainer/NAME/devcontainer.json."""
    named = {path.parent.name: path for path in sorted(folder.glob(".devcontainer/*/devcontainer.json"))}
    if name and name not in named:
        raise invalid(folder / ".devcontainer", f"it has no configuration '{name}', only {[*named]}")
    paths = [named[name]] if name else [folder / one for one in FILE_NAMES]
    paths += [*(named[one] for one in _USUAL_NAMES if one in named), *named.values()]
    if not (path := next((one for one in paths if one.exists()), None)):
        return None
    if path.name == "Containerfile":
        text = read_recipe_file(folder, path)
        return OwnRecipe(path, text.encode(), folder, containerfile=text)
    from patchlab.settings.devcontainer import load_devcontainer  # Its JSON5 parser is slow to import.

    return load_devcontainer(folder, path, [] if name else [one for one in named if named[one] != path])


def read_recipe_file(folder: Path, path: Path) -> str:
    if not Path(os.path.realpath(path)).is_relative_to(folder):
        raise invalid(path, f"it leads outside {folder}")
    try:
        return read_settings_file(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise invalid(path, "it is not UTF-8 text") from error
