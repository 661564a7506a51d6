"""Reading a YAML or JSON settings file into a model, with errors that name the line."""

import difflib
import json
import re
import stat
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from patchlab.errors import PatchlabError
from patchlab.settings.values import Parsed

Model = TypeVar("Model")
Location = list[str | int]

MAXIMUM_BYTES = 1024 * 1024


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of every model that users write by hand."""


def read_settings_file(path: Path) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise invalid(path, "it is not a regular file")
        with path.open("rb") as file:
            content = file.read(MAXIMUM_BYTES + 1)
    except OSError as error:
        raise invalid(path, f"it cannot be read ({error.strerror})") from error
    if len(content) > MAXIMUM_BYTES:
        raise invalid(path, "it is over 1 MiB, the limit for a settings file")
    return content


def parse(path: Path, content: bytes, model: type[Model]) -> Model:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise invalid(path, "it is not UTF-8 text", content.count(b"\n", 0, error.start) + 1) from error
    try:
        data = _load_json(path, text) if path.suffix == ".json" else _load_yaml(path, text)
        return msgspec.convert(_without_nulls(data), model, dec_hook=_parse_value)
    except RecursionError:
        raise invalid(path, "it is nested too deeply, or an alias contains itself") from None
    except msgspec.ValidationError as error:
        problem, location = _explain(str(error), model)
        raise invalid(path, problem, _line(text, location)) from error


def invalid(path: Path, problem: str, line: int | None = None) -> PatchlabError:
    place = f"{path}:{line}" if line else path
    return PatchlabError("invalid_settings", f"{place}: {problem.rstrip('.')}.", "Correct the file.")


def _load_json(path: Path, text: str) -> object:
    def unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
        fields: dict[str, object] = {}
        for name, value in pairs:
            if name in fields:
                raise invalid(path, f"`{name}` is given twice")
            fields[name] = value
        return fields

    try:
        return json.loads(text if text.strip() else "{}", object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise invalid(path, f"invalid JSON: {error.msg}", error.lineno) from error
    except ValueError as error:
        raise invalid(path, f"invalid JSON: {error}") from error


def _load_yaml(path: Path, text: str) -> object:
    yaml = YAML(typ="safe", pure=True)
    yaml.composer.warn_double_anchors = False
    try:
        if (root := yaml.compose(text)) is None:
            return {}
        if _expanded_size(root, {}) > MAXIMUM_BYTES:
            raise invalid(path, "its aliases expand to over 1 MiB, the limit for a settings file")
        data = yaml.constructor.construct_document(root)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise invalid(path, f"invalid YAML: {error.problem or error.context}", mark.line + 1) from error
    except (YAMLError, ValueError, TypeError) as error:
        raise invalid(path, f"invalid YAML: {' '.join(str(error).split())}") from error
    return {} if data is None else data


def _expanded_size(node: Node, known: dict[int, int]) -> int:
    if id(node) not in known:
        if isinstance(node, ScalarNode):
            known[id(node)] = len(node.value) + 1
        else:
            children = [n for pair in node.value for n in pair] if isinstance(node, MappingNode) else node.value
            known[id(node)] = 1 + sum(_expanded_size(child, known) for child in children)
    return known[id(node)]


def _without_nulls(data: object) -> object:
    """A field left empty, as when its entries are commented out, is a field not given."""
    if isinstance(data, dict):
        return {key: _without_nulls(value) for key, value in data.items() if value is not None}
    return [_without_nulls(item) for item in data] if isinstance(data, list) else data


def _parse_value(kind: type[Parsed], value: object) -> Parsed:
    return kind.parse(value)


def _explain(error: str, model: type) -> tuple[str, Location]:
    """Turn msgspec's "problem - at `$.a[0]`" into words for users, and the place as a list of steps."""
    problem, _, where = error.partition(" - at `")
    where = where.rpartition("$")[2].strip(".`")
    location: Location = [name or int(index) for name, index in re.findall(r"(\w+)|\[(\d+)\]", where)]
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        names = [field.encode_name for field in _fields(model)]
        nearest = difflib.get_close_matches(unknown[1], names, n=1, cutoff=0)
        return f"unknown field `{unknown[1]}`; the nearest known one is `{nearest[0]}`", [*location, unknown[1]]
    if problem.startswith("Invalid enum value "):
        name = [step for step in location if isinstance(step, str)][-1]
        kinds = [kind for field in _fields(model) if field.encode_name == name for kind in _nested_types(field.type)]
        choices = dict.fromkeys(choice for kind in kinds for choice in getattr(kind, "values", ()))
        problem = f"{problem.removeprefix('Invalid enum value ')} is not one of {', '.join(choices)}"
    problem = problem.replace("Object missing", "missing").replace("`object`", "a mapping")
    problem = problem.replace("`array`", "a list").replace("`str`", "text")
    return (f"`{where}`: " if where else "") + problem[0].lower() + problem[1:], location


def _fields(model: type) -> list[Any]:
    return [field for kind in _nested_types(msgspec.inspect.type_info(model)) for field in getattr(kind, "fields", ())]


def _nested_types(kind: Any) -> list[Any]:
    """A type, and all that it is made of."""
    inner = [field.type for field in getattr(kind, "fields", ())] + list(getattr(kind, "types", ()))
    inner += [getattr(kind, name) for name in ("item_type", "value_type", "type") if hasattr(kind, name)]
    return [kind, *(part for one in inner for part in _nested_types(one))]


def _line(text: str, location: Location) -> int | None:
    try:
        # JSON is YAML too, once its tabs are gone.
        node = YAML(typ="safe", pure=True).compose(text.replace("\t", " "))
    except YAMLError:
        return None
    line = node.start_mark.line if node else 0
    for step in location:
        if isinstance(node, MappingNode):
            pair = next((pair for pair in node.value if pair[0].value == step), None)
            if pair is None:
                break
            line, node = pair[0].start_mark.line, pair[1]
        elif isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line
    return line + 1
