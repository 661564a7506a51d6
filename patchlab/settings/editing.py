"""Saving a choice in the user's configuration.yaml, with its comments and layout kept."""

import io
from collections.abc import Sequence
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
        place = document
        for key in keys[:-1]:
            name = _existing_key(context, place, key)
            # A copy, since an alias may share the mapping with another project.
            place[name] = place[name].copy() if place.get(name) else CommentedMap()
            place = place[name]
        place[keys[-1]] = list(dict.fromkeys([*(place.get(keys[-1]) or ()), *values]))
        yaml.dump(document, output)
        content = output.getvalue().encode()
        parse(path, content, Configuration)
        _write(path, content)
    return path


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
