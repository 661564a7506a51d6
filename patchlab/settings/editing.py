"""Saving a choice in the user's configuration.yaml, with its comments and layout kept."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from patchlab.context import Context
from patchlab.errors import PatchlabError
from patchlab.records.storage import replacing
from patchlab.settings.configuration import Configuration, configuration_file, load_configuration, project_folder
from patchlab.settings.documents import parse


def remember(context: Context, keys: Sequence[str | Path], values: Sequence[str]) -> Path:
    """Add values to the list that the keys lead to, and return the file. A Path is a key under `projects`."""
    with _editing(context) as (path, document):
        place = _mapping_at(context, document, keys[:-1])
        place[keys[-1]] = list(dict.fromkeys([*(place.get(keys[-1]) or ()), *values]))
    return path


def change_settings(context: Context, values: Mapping[str, object]) -> Path:
    """The names are dotted. None leaves a setting empty, since deleting it would take the comments after it along."""
    with _editing(context) as (path, document):
        for name, value in values.items():
            *parents, key = name.split(".")
            _mapping_at(context, document, parents)[key] = value
    return path


def written_settings(context: Context) -> dict[str, object]:
    """What the file sets at its first two levels, as it is written there, by dotted name."""
    load_configuration(context)
    path = configuration_file(context)
    found = dict(YAML(typ="safe").load(path.read_text("utf-8-sig")) or {}) if path else {}
    inner = {name: one for name, one in found.items() if isinstance(one, dict)}
    return found | {f"{name}.{key}": value for name, one in inner.items() for key, value in one.items()}


@contextmanager
def _editing(context: Context) -> Iterator[tuple[Path, CommentedMap]]:
    with context.lock("configuration", "changing configuration.yaml"):
        load_configuration(context)  # A faulty file gets its usual error, and stays as it is.
        path = configuration_file(context) or _new_file(context)
        yaml = YAML()
        yaml.preserve_quotes, yaml.width = True, 4096
        text = path.read_text("utf-8-sig") if path.exists() else ""
        output = io.StringIO()
        if (document := yaml.load(text)) is None:
            document = CommentedMap()
            output.write(text.rstrip() + "\n" if text.strip() else "")  # It holds only comments.
        yield path, document
        yaml.dump(document, output)
        content = output.getvalue().encode()
        parse(path, content, Configuration)
        _write(path, content)


def _mapping_at(context: Context, place: CommentedMap, keys: Sequence[str | Path]) -> CommentedMap:
    for key in keys:
        name = _existing_key(context, place, key)
        # A copy, since an alias may share the mapping with another project.
        place[name] = place[name].copy() if place.get(name) else CommentedMap()
        place = place[name]
    return place


def _new_file(context: Context) -> Path:
    """Beside the user's tools, if they have any."""
    folders = context.configuration_folders
    return next((one for one in folders if (one / "tools").is_dir()), folders[-1]) / "configuration.yaml"


def _existing_key(context: Context, mapping: CommentedMap, key: str | Path) -> str:
    if isinstance(key, str):
        return key
    return next((name for name in reversed(mapping) if project_folder(context, name) == key), str(key))


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path.resolve()) as file:  # Dotfile managers make it a link.
            file.write(content)
    except OSError as error:
        raise PatchlabError(
            "invalid_settings",
            f"{path} cannot be written: {error.strerror}.",
            "Add the setting to it yourself, or leave out --remember.",
        ) from error
