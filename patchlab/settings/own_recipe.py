"""A project's own definition of its environment: devcontainer.json, or a Containerfile."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from patchlab.settings.configuration import check_image_name
from patchlab.settings.documents import invalid, read_settings_file
from patchlab.settings.values import check_variable_name

WORKSPACE_VARIABLE = "${containerWorkspaceFolder}"

_DEVCONTAINERS = (".devcontainer/devcontainer.json", ".devcontainer.json")
_WITHOUT_EFFECT = {"name", "customizations", "$schema"}

Words = str | list[str]
Commands = Words | dict[str, Words] | None


class _Build(msgspec.Struct):
    dockerfile: str | None = None
    context: str = "."
    args: dict[str, str] = {}
    target: str | None = None


class _Devcontainer(msgspec.Struct, rename="camel"):
    image: str | None = None
    build: _Build = msgspec.field(default_factory=_Build)
    container_env: dict[str, str] = {}
    remote_env: dict[str, str | None] = {}
    on_create_command: Commands = None
    update_content_command: Commands = None
    post_create_command: Commands = None


@dataclass(frozen=True)
class OwnRecipe:
    path: Path
    content: bytes  # Of every file that went into it, for trust.
    context: Path
    image: str | None = None
    containerfile: str | None = None
    arguments: list[str] = field(default_factory=list)
    target: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    commands: list[str] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)
    compose_files: list[Path] = field(default_factory=list)
    compose_service: str | None = None  # The one that describes the sandbox itself.
    run_services: list[str] | None = None  # None for all of them.


def load_own_recipe(folder: Path) -> OwnRecipe | None:
    for path in (folder / name for name in _DEVCONTAINERS):
        if path.exists():
            return _from_devcontainer(folder, path)
    if (path := folder / "Containerfile").exists():
        text = _read(folder, path)
        return OwnRecipe(path, text.encode(), folder, containerfile=text)
    return None


def _read(folder: Path, path: Path) -> str:
    if not path.resolve().is_relative_to(folder):
        raise invalid(path, f"it leads outside {folder}")
    try:
        return read_settings_file(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise invalid(path, "it is not UTF-8 text") from error


def _from_devcontainer(folder: Path, path: Path) -> OwnRecipe:
    import json5  # It may have comments and trailing commas.

    text = _read(folder, path)
    try:
        # json5 leaves the two halves of an escaped emoji apart, and json joins them.
        data: Any = json.loads(json.dumps(json5.loads(text if text.strip() else "{}")))
        file = msgspec.convert(data, _Devcontainer)
        given = {
            check_variable_name(name): v for name, v in (file.container_env | file.remote_env).items() if v is not None
        }
        image = file.image and check_image_name(file.image)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise invalid(path, str(error)) from error
    context = (path.parent / file.build.context).resolve()
    if not context.is_relative_to(folder):
        raise invalid(path, f"its build context leads outside {folder}")
    containerfile = _read(folder, path.parent / file.build.dockerfile) if file.build.dockerfile else None

    # Other substitutions would read the host's variables, or the image's.
    variables = {name: value for name, value in given.items() if "${" not in value.replace(WORKSPACE_VARIABLE, "")}
    known = {one.encode_name for one in msgspec.structs.fields(_Devcontainer)} | _WITHOUT_EFFECT
    unsupported = [*(data.keys() - known), *(f"the value of {name}" for name in given.keys() - variables.keys())]
    unsupported += [f"build.{name}" for name in data.get("build", {}).keys() - set(_Build.__struct_fields__)]
    stages = (file.on_create_command, file.update_content_command, file.post_create_command)
    commands = [one for stage in stages if stage for one in (stage.values() if isinstance(stage, dict) else [stage])]
    return OwnRecipe(
        path=path,
        content=f"{text}\0{containerfile}".encode(),
        context=context,
        image=image,
        containerfile=containerfile,
        arguments=[f"{name}={value}" for name, value in file.build.args.items()],
        target=file.build.target,
        variables=variables,
        commands=[one if isinstance(one, str) else shlex.join(one) for one in commands],
        unsupported=sorted(unsupported),
    )
