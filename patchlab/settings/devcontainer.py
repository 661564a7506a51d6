"""Reading devcontainer.json, and the parts of it that features and images carry."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import json5
import msgspec

from patchlab.settings.documents import invalid
from patchlab.settings.own_recipe import Contribution, Feature, OwnRecipe, read_recipe_file
from patchlab.settings.substitution import Substitution
from patchlab.settings.values import check_variable_name

Model = TypeVar("Model")
Scalar = str | bool | int | float | None
Words = str | list[str]
Commands = Words | dict[str, Words] | None
Features = dict[str, dict[str, Any] | Scalar]

# These concern an editor, or say what a sandbox does anyway.
_WITHOUT_EFFECT = """
    $schema name customizations settings extensions portsAttributes otherPortsAttributes hostRequirements waitFor
    shutdownAction overrideCommand updateRemoteUserUID userEnvProbe init
"""


class _Part(msgspec.Struct, rename="camel"):
    """The properties that the file, a feature and an image's label have in common."""

    container_env: dict[str, Scalar] = {}
    remote_env: dict[str, Scalar] = {}
    container_user: str | None = None
    remote_user: str | None = None
    on_create_command: Commands = None
    update_content_command: Commands = None
    post_create_command: Commands = None

    def __post_init__(self) -> None:
        for name in (*self.container_env, *self.remote_env):
            check_variable_name(name)

    @property
    def contribution(self) -> Contribution:
        stages = (self.on_create_command, self.update_content_command, self.post_create_command)
        grouped = (stage.values() if isinstance(stage, dict) else [stage] for stage in stages)
        words = [[["sh", "-c", one] if isinstance(one, str) else one for one in group if one] for group in grouped]
        user = self.remote_user or self.container_user
        return Contribution(user, as_texts(self.container_env), as_texts(self.remote_env), words)


class _Option(msgspec.Struct):
    default: Scalar = None


class FeatureFile(_Part):
    """devcontainer-feature.json."""

    options: dict[str, _Option] = {}
    depends_on: Features = {}
    installs_after: list[str] = []
    privileged: bool = False


class _Build(msgspec.Struct):
    dockerfile: str | None = None
    context: str | None = None
    args: dict[str, Scalar] = {}
    target: str | None = None


class _Devcontainer(_Part):
    image: str | None = None
    build: _Build = msgspec.field(default_factory=_Build)
    docker_file: str | None = None
    context: str | None = None
    docker_compose_file: Words = []
    service: str | None = None
    run_services: list[str] | None = None
    features: Features = {}
    override_feature_install_order: list[str] = []
    workspace_folder: str | None = None
    workspace_mount: str | None = None


def parse_json5(text: str, model: type[Model]) -> Model:
    """Raises ValueError."""
    try:
        # json5 leaves the two halves of an escaped emoji apart, and json joins them.
        data = json.dumps(json5.loads(text if text.strip() else "{}"))
        if re.search(r"(?<!\\)\\u0000", data):
            raise ValueError("it has a NUL character")
        return msgspec.json.decode(data, type=model)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


def as_texts(values: Mapping[str, Any]) -> dict[str, str]:
    return {name: one if isinstance(one, str) else json.dumps(one) for name, one in values.items() if one is not None}


def features_of(features: Features) -> list[Feature]:
    return [
        Feature(reference, as_texts(one if isinstance(one, dict) else {} if one is True else {"version": one}))
        for reference, one in features.items()
        if one is not False
    ]


def parts_of_label(label: str) -> list[Contribution]:
    """Raises ValueError."""
    parts = msgspec.json.decode(label if label.lstrip().startswith("[") else f"[{label}]", type=list[_Part])
    return [one.contribution for one in parts]


def load_devcontainer(folder: Path, path: Path, others: list[str]) -> OwnRecipe:
    text = read_recipe_file(folder, path)
    try:
        data = {name: one for name, one in parse_json5(text, dict[str, Any]).items() if one is not None}
        file = msgspec.convert(data, _Devcontainer)
    except ValueError as error:
        raise invalid(path, str(error).replace("<string>:", "line ")) from error

    def place(name: str) -> Path:
        if not (found := (path.parent / Substitution(str(folder), folder.name)(name)).resolve()).is_relative_to(folder):
            raise invalid(path, f"'{name}' leads outside {folder}")
        return found

    dockerfile, composed = file.build.dockerfile or file.docker_file, file.docker_compose_file
    containerfile = read_recipe_file(folder, place(dockerfile)) if dockerfile else None
    if composed and not file.service:
        raise invalid(path, "it has a dockerComposeFile, but names no service")
    known = {*(one.encode_name for one in msgspec.structs.fields(_Devcontainer)), *_WITHOUT_EFFECT.split()}
    unsupported = [name for name in data.keys() - known if data[name]]
    unsupported += [f"build.{name}" for name in data.get("build", {}).keys() - {*_Build.__struct_fields__, "cacheFrom"}]
    mount = re.search(r"(?:^|,)\s*(?:target|dst|destination)=([^,]+)", file.workspace_mount or "")
    # Consent that was given without seeing the features does not cover them.
    content = f"{text}\0{containerfile}" + "\0features" * bool(file.features)
    recipe = OwnRecipe(
        path=path,
        content=content.encode(),
        context=place(file.build.context or file.context or "."),
        image=file.image,
        containerfile=containerfile,
        arguments=[f"{name}={value}" for name, value in as_texts(file.build.args).items()],
        target=file.build.target,
        features=features_of(file.features),
        feature_order=file.override_feature_install_order,
        contribution=file.contribution,
        mount_points=[mount[1]] if mount else [],
        workspace_folder=file.workspace_folder,
        unsupported=sorted(unsupported),
        others=others,
        compose_files=[place(name) for name in ([composed] if isinstance(composed, str) else composed)],
        compose_service=file.service,
        run_services=file.run_services,
    )
    return _with_compose_service(folder, recipe) if composed else recipe


def _with_compose_service(folder: Path, recipe: OwnRecipe) -> OwnRecipe:
    """Take the image from the service that is the sandbox. No env file has a say in that."""
    from patchlab.settings.compose.reader import read_compose

    contents = [recipe.content]

    def read(path: Path) -> bytes:
        contents.append(read_recipe_file(folder, path).encode())
        return contents[-1]

    name = recipe.compose_service or ""
    service = read_compose(recipe.compose_files, read, {}, lambda _path: None).services.get(name)
    if not service or service.problem:
        raise invalid(recipe.path, f"its service '{name}': {service.problem if service else 'there is none'}")
    # People mount the project, or the folder that it is in.
    mounts = [
        one.target if one.path == folder else f"{one.target}/${{localWorkspaceFolderBasename}}"
        for one in service.volumes
        if one.path in (folder, folder.parent)
    ]
    contribution = replace(recipe.contribution, user=recipe.contribution.user or service.user)
    recipe = replace(recipe, image=service.image, mount_points=mounts, contribution=contribution)
    if build := service.build:
        if not build.context.resolve().is_relative_to(folder):
            raise invalid(service.file, f"the build context of '{service.name}' leads outside {folder}")
        recipe = replace(
            recipe,
            image=None,
            context=build.context.resolve(),
            containerfile=build.inline or read(build.dockerfile).decode(),
            arguments=[f"{key}={value}" for key, value in build.arguments.items()],
            target=build.target,
        )
    return replace(recipe, content=b"\0".join(contents))
